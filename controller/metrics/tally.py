"""From the journal's rows to a run's figures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from controller.metrics.curve import CURVE, ENTRY, Curve, entries_of, running_sum
from controller.metrics.histogram import HISTOGRAM, Histogram
from controller.metrics.holding import rate_that_would_hold
from controller.metrics.policy_maps import Trail
from controller.numerics.memory import Array
from controller.runtime.journal import BY_BASELINE, STEERED, UNANSWERED, state_rows
from protocol.controller_session import NO_REWARD, PARTIAL
from protocol.messages import WATCHDOG

TIMES = ("step", "step_cpu", "choose", "round_trip", "jitter")
STALL_US = 100
_COUNTS = ("ticks", "missed", "lost", "watchdog_stops", "cut", "slices", "baseline_steps", "commands")
_STALLS = ("controller", "plant", "skipped_deadlines")
TOTALS = np.dtype(
    [
        *((name, "i8") for name in ("rows", *_COUNTS, *_STALLS)),
        ("total_reward", "f8"),
        ("seconds", "f8"),
        ("curve", CURVE),
        *((name, HISTOGRAM) for name in TIMES),
    ],
    align=True,
)


class Tally:
    """Its `totals` and its `entries` are all that another process needs to take over from it.

    `pause` is called between small pieces of the work.
    """

    def __init__(
        self, episodic: bool, rate_hz: float | None, pause: Callable[[], None] = lambda: None
    ) -> None:
        self.rate_hz, self._pause = rate_hz, pause
        self.totals: Array = np.zeros((), TOTALS)
        self.entries = bytearray()
        """Of the learning curve, packed."""
        self.trail = Trail()
        self._curve = Curve(episodic, self.totals["curve"], pause)
        self._times = {name: Histogram(self.totals[name]) for name in TIMES}

    @property
    def whole_entries(self) -> int:
        return int(self.totals["curve"]["entries"] - self.totals["cut"])

    @property
    def whole_episodes(self) -> int:
        return self.whole_entries * self._curve.episodic

    def add(self, rows: Array) -> list[dict[str, Any]]:
        """Returns the episodes, or windows, that these rows complete."""
        totals = self.totals
        totals["rows"] += len(rows)
        totals["slices"] += rows["planned"].sum(dtype=np.int64)
        totals["commands"] += np.count_nonzero(rows["command"])
        if not len(rows := state_rows(rows)):
            return []
        steps, flags = rows["steps"].astype(np.int64), rows["flags"].copy()
        self._pause()
        stepped = steps > 0
        unseen = steps - stepped
        lost = unseen + (flags & np.where(flags & STEERED, PARTIAL & ~NO_REWARD, PARTIAL) > 0)
        self._pause()
        rewards = rows["reward"] * stepped.astype(np.float64)  # One that is not known is 0.
        totals["total_reward"] = running_sum(float(totals["total_reward"]), rewards)
        totals["seconds"] = rows["time"][-1]
        self._pause()
        totals["ticks"] += steps.sum()
        totals["baseline_steps"] += steps[flags & BY_BASELINE > 0].sum()
        totals["lost"] += lost.sum()
        totals["missed"] += np.maximum(unseen, rows["age"] > 1).sum()  # A lost state gets no answer.
        totals["watchdog_stops"] += np.count_nonzero(flags & WATCHDOG)
        self._pause()
        self._add_times(rows, stepped)
        self._pause()
        self.trail.add(rows)
        self._pause()
        return self._keep(self._curve.add(flags, steps, rewards, lost))

    def cut_short(self) -> None:
        """The run has ended with its plant lost or at fault."""
        self._keep(self._curve.cut_short())

    def take_over(self, totals: Array, entries: bytes) -> None:
        self.totals[...] = totals
        self.entries[:] = entries[
            : min(len(entries) // ENTRY.size, int(totals["curve"]["entries"])) * ENTRY.size
        ]

    def _keep(self, packed: bytes) -> list[dict[str, Any]]:
        self.entries += packed
        ended = entries_of(packed)
        self.totals["cut"] += sum("cut" in entry for entry in ended)
        return ended

    def _add_times(self, rows: Array, stepped: Array) -> None:
        totals, answered = self.totals, rows["flags"] & UNANSWERED == 0
        wall, cpu, round_trip = rows["step_us"][answered], rows["cpu_us"][answered], rows["round_trip_us"]
        times = {"step": wall, "step_cpu": cpu, "choose": rows["choose_us"][answered]}
        times["round_trip"] = round_trip[round_trip > 0]
        totals["controller"] += np.count_nonzero(wall > cpu + STALL_US)
        self._pause()
        if self.rate_hz:
            times["jitter"] = late = rows["late_us"][stepped]
            skipped = np.ceil(late * (self.rate_hz / 1e6) - 0.5)
            totals["plant"] += np.count_nonzero(skipped)
            totals["skipped_deadlines"] += int(skipped.sum())
        for name, values in times.items():
            self._pause()
            self._times[name].add(values)

    def figures(self) -> dict[str, Any]:
        """Those of a fixed size."""
        totals = self.totals
        figures: dict[str, Any] = {"rate_hz": self.rate_hz, "seconds": round(float(totals["seconds"]), 3)}
        figures |= {name: totals[name].item() for name in ("total_reward", *_COUNTS)}
        figures["stalls"] = {name: int(totals[name]) for name in _STALLS}
        for name, histogram in self._times.items():
            self._pause()
            figures[f"{name}_us"] = histogram.figures()
        return figures

    def close(self) -> dict[str, Any]:
        """All of them."""
        entries, episodic = entries_of(self.entries), self._curve.episodic
        figures = self.figures() | {
            "episodes": entries if episodic else [],
            "windows": None if episodic else entries,
            "histograms": {name: histogram.bins() for name, histogram in self._times.items()},
        }
        return figures | {"rate_that_would_hold_hz": rate_that_would_hold(figures)}
