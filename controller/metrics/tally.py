"""From the journal's rows to a run's figures."""

from typing import Any

import numpy as np

from controller.metrics.curve import Curve, running_sum
from controller.metrics.histogram import Histogram
from controller.metrics.policy_maps import Trail
from controller.numerics.memory import Array
from controller.runtime.journal import NOT_CHOSEN
from protocol.controller_session import UNREAD
from protocol.messages import WATCHDOG

TIMES = ("step", "step_cpu", "choose", "round_trip", "jitter")
STALL_US = 100


class Tally:
    def __init__(self, episodic: bool, rate_hz: float | None) -> None:
        self.rate_hz = rate_hz
        self.curve = Curve(episodic)
        self.trail = Trail()
        self.times = {name: Histogram() for name in TIMES}
        self.counts = dict.fromkeys(("ticks", "missed", "lost", "watchdog_stops"), 0)
        self.stalls = {"controller": 0, "plant": 0, "skipped_deadlines": 0}
        self.total_reward = self._last_reward = self.seconds = 0.0

    def add(self, rows: Array) -> list[dict[str, Any]]:
        """Returns the episodes, or windows, that these rows complete."""
        if not len(rows):
            return []
        steps, flags = rows["steps"].astype(np.int64), rows["flags"]
        stepped = steps > 0
        lost = steps - stepped
        rewards = rows["reward"] * stepped.astype(np.float64)
        last_reward, self._last_reward = self._last_reward, float(rewards[-1])
        if lost.any():  # A lost state's reward is taken to be that of the state before it.
            rewards += lost * np.concatenate(([last_reward], rewards[:-1]))
        self.total_reward = running_sum(self.total_reward, rewards)
        self.seconds = float(rows["time"][-1])
        self.counts["ticks"] += int(steps.sum())
        self.counts["lost"] += int(lost.sum() + np.count_nonzero(flags & UNREAD))
        self.counts["missed"] += int(np.maximum(lost, rows["age"] > 1).sum())  # A lost state gets no answer.
        self.counts["watchdog_stops"] += int(np.count_nonzero(flags & WATCHDOG))
        self._add_times(rows, stepped)
        self.trail.add(rows)
        return self.curve.add(flags, steps, rewards)

    def _add_times(self, rows: Array, stepped: Array) -> None:
        answered = rows["chosen"] != NOT_CHOSEN
        wall, cpu, round_trip = rows["step_us"][answered], rows["cpu_us"][answered], rows["round_trip_us"]
        self.times["step"].add(wall)
        self.times["step_cpu"].add(cpu)
        self.times["choose"].add(rows["choose_us"][answered])
        self.times["round_trip"].add(round_trip[round_trip > 0])
        self.stalls["controller"] += int(np.count_nonzero(wall - cpu > STALL_US))
        if self.rate_hz:
            late = rows["late_us"][stepped]
            self.times["jitter"].add(late)
            skipped = np.ceil(late * (self.rate_hz / 1e6) - 0.5)
            self.stalls["plant"] += int(np.count_nonzero(skipped))
            self.stalls["skipped_deadlines"] += int(skipped.sum())

    def figures(self) -> dict[str, Any]:
        """Those of a fixed size."""
        times = {f"{name}_us": histogram.figures() for name, histogram in self.times.items()}
        totals = {
            "rate_hz": self.rate_hz,
            "seconds": round(self.seconds, 3),
            "total_reward": self.total_reward,
        }
        return totals | self.counts | {"stalls": dict(self.stalls)} | times

    def close(self) -> dict[str, Any]:
        """All of them."""
        entries, episodic = self.curve.close(), self.curve.episodic
        return self.figures() | {
            "episodes": entries if episodic else [],
            "windows": None if episodic else entries,
            "trail": self.trail.states(),
            "histograms": {name: histogram.bins() for name, histogram in self.times.items()},
        }
