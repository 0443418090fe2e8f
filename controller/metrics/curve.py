"""The learning curve: returns by episode, or by window of steps on a plant with no episodes."""

import itertools
import struct
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from controller.numerics.memory import Array, columns
from controller.runtime.journal import BY_BASELINE, CUT, FROZEN, STEERED
from protocol.messages import FIRST, LAST, TERMINATED

WINDOW = 100
"""On a plant with no episodes, ε decays and the learning curve gains a point every this many steps."""
CURVE = columns(
    steps=int,
    total=float,
    lost=int,
    baseline_steps=int,
    flags=int,  # Those of all its rows.
    cut=bool,
    in_episode=bool,
    entries=int,
)
"""The entry that is under way, and how many came before it."""
ENTRY = struct.Struct("<qdqqq??")
_OUTLINE_POINTS = 256


def running_sum(start: float, values: Array) -> float:
    """Adds in order, so the result doesn't depend on how the values were split into batches."""
    return float(np.concatenate(([start], values)).cumsum()[-1])


def entries_of(packed: bytes | bytearray) -> list[dict[str, Any]]:
    """As the summary lists them."""
    return [
        {"steps": steps, "return": total, "terminated": terminated}
        | {key: count for key, count in (("lost", lost), ("baseline_steps", baseline_steps)) if count}
        | {
            key: True
            for key, on in (("cut", cut), ("frozen", flags & FROZEN), ("steered", flags & STEERED))
            if on
        }
        for steps, total, lost, baseline_steps, flags, cut, terminated in ENTRY.iter_unpack(packed)
    ]


def comparable(entry: dict[str, Any]) -> bool:
    """Whether its return belongs in a curve or a mean: it is whole, and is for the plant's own setpoints."""
    return not (entry.get("cut") or entry.get("steered"))


class Curve:
    """Splits rows into entries. All that it remembers is in `state`, a record of the type CURVE."""

    def __init__(self, episodic: bool, state: Array, pause: Callable[[], None] = lambda: None) -> None:
        self.episodic, self._state, self._pause = episodic, state, pause

    def add(self, flags: Array, steps: Array, rewards: Array, lost: Array) -> bytes:
        """Returns the entries that these rows complete, packed."""
        state, entries, last = self._state, [], flags & LAST > 0
        # An episode that begins with no end to the one before: a fault or a lost link cut that one short.
        abrupt = (flags & FIRST > 0) & np.concatenate(([state["in_episode"]], ~last[:-1]))
        if self.episodic:
            stops = np.flatnonzero(abrupt | last)
        else:
            stops = np.flatnonzero(np.diff((state["steps"] + np.cumsum(steps)) // WINDOW, prepend=0))
        self._pause()
        starts, ends = np.append(0, stops[stops < len(flags) - 1] + 1), stops.tolist()
        counts = (np.add.reduceat(part, starts) for part in (steps, lost, steps * (flags & BY_BASELINE > 0)))
        marks = np.bitwise_or.reduceat(flags, starts), np.logical_or.reduceat(abrupt, starts)
        pieces = zip(*(part.tolist() for part in (starts, *counts, *marks)), strict=True)
        for (start, *sums), end in itertools.zip_longest(pieces, ends):
            self._pause()
            self._extend(rewards[start : None if end is None else end + 1], *sums)
            if end is not None:
                entries.append(self._end_entry(bool(flags.item(end) & TERMINATED)))
        state["in_episode"] = not last[-1]
        return b"".join(entries)

    def _extend(
        self, rewards: Array, steps: int, lost: int, by_baseline: int, flags: int, abrupt: bool
    ) -> None:
        steps_before, total, lost_before, by_baseline_before, flags_before, cut, *rest = self._state.item()
        self._state[...] = (
            steps_before + steps, running_sum(total, rewards), lost_before + lost,
            by_baseline_before + by_baseline, flags_before | flags, bool(cut or abrupt or flags & CUT), *rest,
        )  # fmt: skip

    def cut_short(self) -> bytes:
        """End the episode that is under way, if there is one."""
        self._state["cut"] = True
        return self._end_entry(False) if self.episodic else b""

    def _end_entry(self, terminated: bool) -> bytes:
        steps, *counts, in_episode, entries = self._state.item()
        carried = 0 if self.episodic else steps % WINDOW
        self._state[...] = (carried, *[0] * len(counts), in_episode, entries + bool(steps))
        return ENTRY.pack(steps, *counts, terminated) if steps else b""


class Outline:
    """The whole entries so far, in bounded memory, for the live picture."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        """How many entries each point averages."""
        self._recent: deque[float] = deque(maxlen=10)
        self._sums: list[float] = []

    def add(self, total: float) -> None:
        if self.count % self.stride == 0:
            if len(self._sums) == _OUTLINE_POINTS:
                self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
                self.stride *= 2
            self._sums.append(0.0)
        self._sums[-1] += total
        self.count += 1
        self._recent.append(total)

    def figures(self) -> dict[str, Any]:
        recent = self._recent
        return {"recent_return": sum(recent) / len(recent) if recent else None}

    def points(self) -> list[float]:
        last = self.count - (len(self._sums) - 1) * self.stride
        return [total / self.stride for total in self._sums[:-1]] + [
            total / last for total in self._sums[-1:]
        ]
