"""One fixed-size row for every state that the loop reads, in a ring that is reserved at the start.

Writing a row is all that the loop does for statistics, telemetry and recordings.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.commands.command import Command, Verb
from protocol.controller_session import Reading
from protocol.messages import FAULTED, WATCHDOG
from protocol.spec import Spec

# A row's flags are those of its reading, and these.
UNANSWERED = 0x2000
"""Nothing was chosen for this state, since a newer one was waiting or it was not valid."""
AFTER_DAMAGE = 0x4000
"""In a recording, rows before this one could not be read."""
STATELESS = 0x8000
"""The row holds a command, or else counts the slices of training that were done while waiting for a state."""
BY_BASELINE, FROZEN = 0x10000, 0x20000
"""The baseline chose the action that led to this state; a command had frozen the learner by then."""
STEERED = 0x40000
"""The state holds a setpoint that a command gave. A reward of the plant's is then flagged as not valid."""
CUT = WATCHDOG | FAULTED | AFTER_DAMAGE
"""An episode with any of these is not whole, so its return says nothing of the policy."""
MOST_TRAINING_SLICES = 5000
"""In one row."""
BACKLOG = 256
"""The most transitions that wait to be learned from, and so the most that one row counts."""

_COLUMNS = {
    "time": "d",  # Seconds since the loop began.
    "tick": "H",
    "steps": "H",
    "learned": "H",  # Transitions learned from before the next row.
    "planned": "H",  # Slices of planning done in that time.
    "flags": "I",
    "command": "B",  # A Verb, or 0. Its dimension is then in `tick`, and its value in `reward`.
    "age": "I",
    "round_trip_us": "I",
    "late_us": "I",
    "choose_us": "f",
    "step_us": "f",
    "cpu_us": "f",
    "reward": "f",
}


def _columns(spec: Spec) -> list[tuple[str, str, tuple[int, ...]]]:
    """The name, `struct` code and shape of each. Chosen drives are kept unrounded, as the agent has them."""
    drives = (len(spec.drives),) if spec.drives else ()
    return [
        *((name, code, ()) for name, code in _COLUMNS.items()),
        ("state", "f", (spec.dimensions,)),
        ("action", "f" if drives else "B", drives),
        ("chosen", "d" if drives else "B", drives),
        ("baseline", "f" if drives else "B", drives),
    ]


def row_type(spec: Spec) -> np.dtype[Any]:
    return np.dtype([(name, "<" + code, shape) for name, code, shape in _columns(spec)])


def state_rows(rows: Array) -> Array:
    stateless = rows["flags"] & STATELESS
    return rows.compress(stateless == 0) if stateless.any() else rows  # Far quicker than a mask.


def column(rows: Array, name: str) -> Iterable[Any]:
    """As Python's numbers, or tuples of them."""
    return map(tuple, rows[name].tolist()) if rows[name].ndim > 1 else list(rows[name].tolist())


def command_of(verb: int, reading: Reading) -> Command:
    return Command(Verb(verb), reading.tick, reading.reward)


def commands_in(rows: Array, spec: Spec) -> Iterator[tuple[float, str]]:
    """The time and the text of each."""
    rows = rows[rows["command"] > 0]
    for time, verb, (reading, *_) in zip(
        column(rows, "time"), column(rows, "command"), unpack(rows), strict=True
    ):
        yield time, command_of(verb, reading).text(spec)


def unpack(rows: Array) -> Iterator[tuple[Reading, Any, int, int]]:
    """Each row's reading, what was chosen or else None, and how much was then learned and planned."""
    readings = map(Reading, *(column(rows, name) for name in Reading._fields))
    others = (column(rows, name) for name in ("chosen", "learned", "planned"))
    for reading, chosen, learned, planned in zip(readings, *others, strict=True):
        yield reading, None if reading.flags & UNANSWERED else chosen, learned, planned


class Journal:
    """`buffer` starts with the count of rows ever written, so another process can follow it."""

    def __init__(self, spec: Spec, buffer: Any) -> None:
        view = memoryview(buffer)
        self._written, self._ring = view[:8].cast("q"), view[8:]
        self._rows = np.frombuffer(self._ring, row_type(spec))
        codes = (code * (shape[0] if shape else 1) for _, code, shape in _columns(spec))
        self._pack = struct.Struct("<" + "".join(codes)).pack_into
        self._size, self.capacity = self._rows.itemsize, len(self._rows)
        self._drives, self._idle = bool(spec.drives), spec.idle_action
        self._no_reading = Reading(0, (0.0,) * spec.dimensions, 0.0, self._idle, 0, STATELESS, 0, 0, 0)
        self.count = 0

    @staticmethod
    def bytes_for(spec: Spec, rows: int) -> int:
        return 8 + rows * row_type(spec).itemsize

    @property
    def written(self) -> int:
        return self._written[0]

    def write(
        self, time: float, reading: Reading, chosen: Any, learned: int = 0, planned: int = 0,
        choose: float = 0.0, step: float = 0.0, cpu: float = 0.0,
        marks: int = 0, baseline: Any = None, command: int = 0,
    ) -> None:  # fmt: skip
        """`chosen` is None if the state was not answered. `marks` are more flags. Times are in seconds."""
        tick, state, reward, action, age, flags, round_trip_us, late_us, steps = reading
        if chosen is None:
            chosen, flags = self._idle, flags | UNANSWERED
        baseline = baseline or self._idle
        self._pack(
            self._ring, self.count % self.capacity * self._size, time, tick, steps, learned, planned,
            flags | marks, command, age, round_trip_us, late_us, choose * 1e6, step * 1e6, cpu * 1e6, reward,
            *state, *((*action, *chosen, *baseline) if self._drives else (action, chosen, baseline)),
        )  # fmt: skip
        self._written[0] = self.count = self.count + 1

    def write_training(self, time: float, slices: int) -> None:
        self.write(time, self._no_reading, None, 0, slices)

    def write_command(self, time: float, command: Command) -> None:
        reading = self._no_reading._replace(tick=command.dimension, reward=command.value)
        self.write(time, reading, None, command=command.verb)

    def batches(self, start: int, end: int, most: int = 2048) -> Iterator[Array]:
        """The rows from `start` up to `end`. `most` in a batch bounds the working arrays of their reader."""
        while start < end:
            first = start % self.capacity
            yield (rows := self._rows[first : first + min(end - start, most)])
            start += len(rows)
