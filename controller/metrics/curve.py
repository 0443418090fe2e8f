"""The learning curve: returns by episode, or by window of steps on a plant with no episodes."""

import struct
import tempfile
from collections import deque
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from protocol.controller_session import UNREAD
from protocol.messages import FIRST, LAST, TERMINATED

WINDOW = 100
"""On a plant with no episodes, ε decays and the learning curve is cut every this many steps."""
_OUTLINE_POINTS = 256
_ENTRY = struct.Struct("<qd?q")


def running_sum(start: float, values: Array) -> float:
    """Adds in order, so the result doesn't depend on how the values were cut into batches."""
    return float(np.concatenate(([start], values)).cumsum()[-1])


def _entry(steps: int, total: float, terminated: bool, lost: int) -> dict[str, Any]:
    return {"steps": steps, "return": total, "terminated": terminated} | ({"lost": lost} if lost else {})


class Curve:
    """Memory holds only an outline of bounded size. The full list spills to a temporary file."""

    def __init__(self, episodic: bool) -> None:
        self.episodic = episodic
        self.count = 0
        self.recent: deque[dict[str, Any]] = deque(maxlen=10)
        self.stride = 1
        """How many entries each point of the outline averages."""
        self._sums: list[float] = []
        self._file = tempfile.SpooledTemporaryFile(1 << 16)  # noqa: SIM115
        self._steps, self._return, self._lost = 0, 0.0, 0

    def add(self, flags: Array, steps: Array, rewards: Array) -> list[dict[str, Any]]:
        """Returns the entries that these rows complete."""
        if self.episodic:
            cuts = np.flatnonzero(flags & (FIRST | LAST))
        else:
            windows = (self._steps + np.cumsum(steps)) // WINDOW
            cuts = np.flatnonzero(np.diff(windows, prepend=0))
        ended, start, read = [], 0, steps * (flags & UNREAD == 0)
        for end in (*(cuts + 1).tolist(), None):
            self._steps += (taken := int(steps[start:end].sum()))
            self._lost += taken - int(np.count_nonzero(read[start:end]))
            self._return = running_sum(self._return, rewards[start:end])
            if end is None:
                break
            if not self.episodic or flags[end - 1] & LAST:
                ended.append(self._append(bool(flags[end - 1] & TERMINATED)))
            self._steps = 0 if self.episodic else self._steps % WINDOW
            self._return, self._lost, start = 0.0, 0, end
        return ended

    def figures(self) -> dict[str, Any]:
        returns = [entry["return"] for entry in self.recent]
        return {"episode": self.count, "recent_return": sum(returns) / len(returns) if returns else None}

    def outline(self) -> list[float]:
        last = self.count - (len(self._sums) - 1) * self.stride
        return [total / self.stride for total in self._sums[:-1]] + [
            total / last for total in self._sums[-1:]
        ]

    def close(self) -> list[dict[str, Any]]:
        """Every entry."""
        with self._file as file:
            file.seek(0)
            return [_entry(*values) for values in _ENTRY.iter_unpack(file.read())]

    def _append(self, terminated: bool) -> dict[str, Any]:
        values = self._steps, self._return, terminated, self._lost
        try:  # noqa: SIM105
            self._file.write(_ENTRY.pack(*values))
        except OSError:
            pass  # A full disk shortens the closing list, which is better than ending the run.
        if self.count % self.stride == 0:
            if len(self._sums) == _OUTLINE_POINTS:
                self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
                self.stride *= 2
            self._sums.append(0.0)
        self._sums[-1] += self._return
        self.count += 1
        self.recent.append(_entry(*values))
        return self.recent[-1]
