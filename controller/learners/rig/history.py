"""A log of readings and drives, and the histories that are read from it."""

from typing import NamedTuple

import numpy as np

from controller.learners.rig.layout import WINDOW, Layout
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve, columns

STEP = columns(
    reward="f4",
    age="i4",  # How many rows before this one belong to its episode, with no break.
    clear="i4",  # How many ticks have passed since a state was lost, wild or at a limit.
    paid="u1",  # Whether the reward is known.
    ended="u1",  # Whether the episode terminated here.
    seen="u1",  # Whether the state was read, and not filled in.
    by_baseline="u1",  # Whether a baseline chose the drives.
)


class Log(NamedTuple):
    """A row is a state, with the drives and the reward that led to it, all in the plant's units."""

    states: Array  # [row, dimension]
    drives: Array  # [row, drive]
    steps: Array  # [row] STEP


class Timing(NamedTuple):
    stride: int  # How many ticks make one step of a tape.
    delay: int  # How many ticks a drive takes to land.
    newest: int  # The last row that is written.
    mask: int  # Applied to each row's number: -1, or one less than the length of a log that is a ring.


def make_log(reserve: Reserve, rows: int, dimensions: int, drives: int) -> Log:
    return Log(
        reserve.array((rows, dimensions), 0, np.float32),
        reserve.array((rows, drives), 0, np.float32),
        reserve.array(rows, 0, STEP),
    )


@inlined
def shortest(change: float, period: float) -> float:
    """A change, taken the short way round if it has a period."""
    return float(change - period * np.rint(change / period)) if period else change


@compiled
def copy_row(source: Log, row: int, target: Log, to: int) -> None:
    for i in range(source.states.shape[1]):
        target.states[to, i] = source.states[row, i]
    for i in range(source.drives.shape[1]):
        target.drives[to, i] = source.drives[row, i]
    target.steps[to] = source.steps[row]


@compiled
def load_history(log: Log, row: int, timing: Timing, plant: Layout, tape: Array, lane: int) -> None:
    """Write the history that ends at `row` to one lane of a tape's first WINDOW + 1 rows.

    Before its episode began, the plant is taken to have stood still. What was sent at a tick is what
    was applied `delay` ticks later.
    """
    stride, delay, newest, mask = timing.stride, timing.delay, timing.newest, timing.mask
    age = log.steps[row & mask].age
    first, last = row - age, min(row + delay, newest)
    while log.steps[last & mask].age != age + last - row:
        last -= 1
    for i in range(len(plant.periods)):
        level = later = log.states[row & mask, i]
        for back in range(WINDOW + 1):
            earlier = log.states[max(row - back * stride, first) & mask, i]
            level = level - shortest(later - earlier, plant.periods[i]) if plant.periods[i] else earlier
            tape[WINDOW - back, i, lane], later = level, earlier
    for i in range(len(plant.drives)):
        drive = plant.drives[i]
        scale = 1.0 / (drive.half * stride)
        for channel, end in ((plant.applied + i, row), (plant.sent + i, row + delay)):
            behind = 0.0
            for back in range(WINDOW + 1):
                tape[WINDOW - back, channel, lane] = behind
                for tick in range(end - (back + 1) * stride + 1, end - back * stride + 1):
                    level = log.drives[min(tick, last) & mask, i] if min(tick, last) > first else drive.idle
                    behind -= (level - drive.middle) * scale
    steps = age / stride
    for back in range(WINDOW + 1):
        tape[WINDOW - back, plant.clock, lane] = -min(back, steps)
    for i in range(len(plant.follows)):
        tape[WINDOW, plant.sums + i, lane] = 0.0
    tape[WINDOW, plant.zero, lane] = 0.0
