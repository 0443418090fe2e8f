"""Tells when a reading heads for a limit that the plant has declared."""

import math
from collections import deque

from protocol.controller_session import Reading
from protocol.spec import Spec

_LOOK_AHEAD = 5  # Ticks.
_LEAST_ROOM = 0.02  # Of the range, so that noise does not stop a plant that starts at a limit.


class Clearance:
    """A reading may go half of the way from where its episode began to each limit."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._room: dict[int, tuple[float, float]] = {}
        self._recent: deque[tuple[float, ...]] = deque(maxlen=_LOOK_AHEAD + 1)
        self.breached: int | None = None
        """The dimension that was last leaving its room, if one was."""

    def is_clear(self, reading: Reading) -> bool:
        """After a breach the room stays as it was, so that a plant with no homing cannot creep on."""
        state = reading.state
        if not reading.steps:
            self._recent.clear()
            for i, low, high in self._spec.limits:
                if i != self.breached:
                    self._room[i] = self._around(i, state[i], low, high)
        self._recent.append(state)
        self.breached = None
        for i, (low, high) in self._room.items():
            if not low <= 2 * state[i] - self._recent[0][i] <= high:
                self.breached = i
        return self.breached is None

    def _around(self, index: int, start: float, low: float, high: float) -> tuple[float, float]:
        span = min(high - low, self._spec.high[index] - self._spec.low[index])
        least = _LEAST_ROOM * span if math.isfinite(span) else 0.0
        return start - max((start - low) / 2, least), start + max((high - start) / 2, least)
