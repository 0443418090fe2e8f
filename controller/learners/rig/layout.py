"""The plant's spec in the form that compiled code reads, and the channels of a tape.

A tape is [time, channel, lane]: a batch of histories, one a lane. Its channels are the state's dimensions,
with angles unwrapped, and then those that `Layout` names. Drives run from -1 to 1 there, and are held as
running totals, so that the mean drive over any stretch is a difference of two rows, as a speed is.
"""

from typing import NamedTuple

import numpy as np

from controller.learners.limits import WALL, walls_of
from controller.numerics.memory import Array, Reserve, columns
from protocol.spec import Spec

WINDOW = 32
"""How many steps back a history reaches. Row WINDOW of a tape is the present."""

DRIVE = columns(middle=float, half=float, idle=float, low=float, high=float)
FOLLOW = columns(reading=int, setpoint=int, low="f4", high="f4", modelled=int)


class Layout(NamedTuple):
    readings: Array  # The dimensions that are modelled: all but the setpoints.
    periods: Array  # [dimension]; 0 where it doesn't wrap
    drives: Array  # [drive] DRIVE; `idle` is what is taken to have driven before an episode
    follows: Array  # FOLLOW, with the setpoint's declared range, and the reading's place in `readings`
    walls: Array  # WALL
    sent: int  # The first channel of the drives as the policy chose them, ...
    applied: int  # ... and as they reached the plant, after any delay.
    sums: int  # The first channel of the summed errors, one for each of `follows`.
    clock: int  # It counts the episode's steps, so it stands still where a history is only padding.
    zero: int  # The last channel, which is always 0.


def make_layout(reserve: Reserve, spec: Spec) -> Layout:
    def table(rows: list[tuple[float, ...]], dtype: np.dtype[np.void]) -> Array:
        return reserve.array(len(rows), np.array(rows, dtype), dtype)

    n, m, setpoints = spec.dimensions, len(spec.drives), {setpoint for _, setpoint in spec.follows}
    readings = [i for i in range(n) if i not in setpoints]
    periods = [spec.high[i] - spec.low[i] if i in spec.wraps else 0 for i in range(n)]
    drives = [
        ((low + high) / 2, (high - low) / 2, idle, low, high)
        for (low, high), idle in zip(spec.drives, spec.idle_action, strict=True)
    ]
    clock = n + 2 * m + len(spec.follows)
    return Layout(
        readings=reserve.array(len(readings), readings, np.int64),
        periods=reserve.array(n, periods, np.float32),
        drives=table([*drives], DRIVE),
        follows=table(
            [(i, j, spec.low[j], spec.high[j], readings.index(i)) for i, j in spec.follows], FOLLOW
        ),
        walls=table(walls_of(spec), WALL),
        sent=n,
        applied=n + m,
        sums=n + 2 * m,
        clock=clock,
        zero=clock + 1,
    )
