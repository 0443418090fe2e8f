"""One fixed-size row for every state that the loop reads, in a ring that is reserved at the start.

Writing a row is all that the loop does for statistics, telemetry and recordings.
"""

import struct
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from protocol.controller_session import Reading

NOT_CHOSEN = -1
_FIELDS = {
    "time": "d",  # Seconds since the loop began.
    "tick": "H",
    "steps": "H",
    "learned": "H",  # Transitions learned from before the next state was read.
    "planned": "H",  # Slices of planning done in that time.
    "action": "B",
    "chosen": "b",
    "flags": "H",
    "age": "I",
    "round_trip_us": "I",
    "late_us": "I",
    "choose_us": "f",
    "step_us": "f",
    "cpu_us": "f",
    "reward": "f",
}


def row_type(dimensions: int) -> np.dtype[Any]:
    return np.dtype(
        [*((name, "<" + code) for name, code in _FIELDS.items()), ("state", "<f4", (dimensions,))]
    )


def reading_of(row: Any) -> Reading:
    """From one item of `rows.tolist()`."""
    _, tick, steps, _, _, action, _, flags, age, round_trip_us, late_us, _, _, _, reward, state = row
    return Reading(tick, tuple(state.tolist()), reward, action, age, flags, round_trip_us, late_us, steps)


class Journal:
    """`buffer` starts with the count of rows ever written, so another process can follow it."""

    def __init__(self, dimensions: int, buffer: Any) -> None:
        view = memoryview(buffer)
        self._written, self._ring = view[:8].cast("q"), view[8:]
        self._rows = np.frombuffer(self._ring, row_type(dimensions))
        self._pack = struct.Struct("<" + "".join(_FIELDS.values()) + "f" * dimensions).pack_into
        self._size, self.capacity = self._rows.itemsize, len(self._rows)
        self.count = 0

    @staticmethod
    def bytes_for(dimensions: int, rows: int) -> int:
        return 8 + rows * row_type(dimensions).itemsize

    @property
    def written(self) -> int:
        return self._written[0]

    def write(
        self, time: float, reading: Reading, chosen: int, learned: int, planned: int,
        choose: float, step: float, cpu: float,
    ) -> None:  # fmt: skip
        """The last three are in seconds."""
        tick, state, reward, action, age, flags, round_trip_us, late_us, steps = reading
        self._pack(
            self._ring, self.count % self.capacity * self._size, time, tick, steps, learned, planned, action,
            chosen, flags, age, round_trip_us, late_us, choose * 1e6, step * 1e6, cpu * 1e6, reward, *state,
        )  # fmt: skip
        self._written[0] = self.count = self.count + 1

    def rows(self, start: int, end: int) -> Array:
        """Rows from `start` on: those up to `end`, or up to the ring's edge if that comes first."""
        first = start % self.capacity
        return self._rows[first : first + end - start]
