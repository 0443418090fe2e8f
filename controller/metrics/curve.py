"""The learning curve: returns by episode, or by window of steps on a plant with no episodes."""

import struct
from collections import deque
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.journal import CUT
from protocol.messages import FIRST, LAST, TERMINATED

WINDOW = 100
"""On a plant with no episodes, ε decays and the learning curve gains a point every this many steps."""
CURVE = np.dtype(
    [("steps", "i8"), ("return", "f8"), ("lost", "i8"), ("cut", "?"), ("in_episode", "?"), ("entries", "i8")]
)
"""The entry that is under way, and how many came before it."""
ENTRY = struct.Struct("<qdq??")
_OUTLINE_POINTS = 256


def running_sum(start: float, values: Array) -> float:
    """Adds in order, so the result doesn't depend on how the values were split into batches."""
    return float(np.concatenate(([start], values)).cumsum()[-1])


def entries_of(packed: bytes | bytearray) -> list[dict[str, Any]]:
    """As the summary lists them."""
    return [
        {"steps": steps, "return": total, "terminated": terminated}
        | ({"lost": lost} if lost else {})
        | ({"cut": True} if cut else {})
        for steps, total, lost, terminated, cut in ENTRY.iter_unpack(packed)
    ]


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
        for end in (*(stops + 1).tolist(), None):
            state["steps"] += steps[start:end].sum()
            state["return"] = running_sum(float(state["return"]), rewards[start:end])
            state["lost"] += lost[start:end].sum()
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
        steps, total, lost, cut, in_episode, entries = self._state.item()
        self._state[...] = (
            0 if self.episodic else steps % WINDOW,
            0.0,
            0,
            False,
            in_episode,
            entries + bool(steps),
        )
        return ENTRY.pack(steps, total, lost, terminated, cut) if steps else b""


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
        return {"episode": self.count, "recent_return": sum(recent) / len(recent) if recent else None}

    def points(self) -> list[float]:
        last = self.count - (len(self._sums) - 1) * self.stride
        return [total / self.stride for total in self._sums[:-1]] + [
            total / last for total in self._sums[-1:]
        ]
