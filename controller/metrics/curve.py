"""The learning curve: returns by episode, or by window of steps on a plant with no episodes."""

import struct
from collections import deque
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

    def __init__(self, episodic: bool, state: Array) -> None:
        self.episodic, self._state = episodic, state

    def add(self, flags: Array, steps: Array, rewards: Array, lost: Array) -> bytes:
        """Returns the entries that these rows complete, packed."""
        state, entries = self._state, []
        # An episode that begins with no end to the one before: a fault or a lost link cut that one short.
        abrupt = (flags & FIRST > 0) & np.concatenate(([state["in_episode"]], flags[:-1] & LAST == 0))
        if self.episodic:
            stops = np.flatnonzero(abrupt | (flags & LAST > 0))
        else:
            stops = np.flatnonzero(np.diff((state["steps"] + np.cumsum(steps)) // WINDOW, prepend=0))
        start, cut = 0, abrupt | (flags & CUT > 0)
        by_baseline = steps * (flags & BY_BASELINE > 0)
        for end in (*(stops + 1).tolist(), None):
            state["steps"] += steps[start:end].sum()
            state["total"] = running_sum(float(state["total"]), rewards[start:end])
            state["lost"] += lost[start:end].sum()
            state["baseline_steps"] += by_baseline[start:end].sum()
            state["flags"] |= np.bitwise_or.reduce(flags[start:end])
            state["cut"] |= cut[start:end].any()
            if end is not None:
                entries.append(self._end_entry(bool(flags[end - 1] & TERMINATED)))
                start = end
        state["in_episode"] = not flags[-1] & LAST
        return b"".join(entries)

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
