"""Taps: the features that the policy and the models read from a tape.

A tap is the difference of two places on the tape, brought to a standard scale and given a shape:

    x = shape(boost * (tape[t + near] - tape[t + far] - centre) / spread)

So a level, a speed, an error and a mean drive are all taps. The centre and the spread follow the data,
which is what frees the learner of the plant's units.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from controller.numerics.batch import (
    LANES,
    Batch,
    add_to,
    clip,
    load,
    nearest,
    sine,
    splat,
    store,
    total,
    whole_blocks,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve, columns

LINEAR, SQUASHED, ABSOLUTE, SQUARED, SINE = range(5)
GIVEN, SPREAD, CENTRE_AND_SPREAD = range(3)  # What the data decide of a tap's scale.
FURTHEST = 30.0
"""A tap is cut off at this many spreads from its centre."""
WINSOR = 10.0
"""In measuring a spread, a value counts as no more than this many, so one wild reading moves it little."""
RESOLUTION = 1e-5
"""A spread under this share of its centre is rounding, and the tap is taken to be constant."""
KINK = 2e-3
"""The half-width, in spreads, over which an absolute value's slope turns."""


class Tap(NamedTuple):
    near: int
    """A channel, ..."""
    near_time: int
    """... and its time from the present."""
    far: int
    far_time: int
    shape: int = LINEAR
    learned: int = SPREAD
    boost: float = 1.0
    period: float = 0.0
    """If it is not 0, the difference is taken the short way round."""
    centre: float = 0.0
    """With `spread`, the scale at the start. A spread of 0 makes the tap 0."""
    spread: float = 0.0


TAP = np.dtype([(name, "i4" if kind is int else "f4") for name, kind in Tap.__annotations__.items()])
SCALE = columns(centre="f4", spread="f4")


def padded(taps: Sequence[Tap]) -> list[Tap]:
    """To whole blocks, with taps that are always 0."""
    return [*taps, *[Tap(0, 0, 0, 0, learned=GIVEN)] * (whole_blocks(len(taps)) - len(taps))]


def make_taps(reserve: Reserve, taps: Sequence[Tap]) -> Array:
    table = np.array(padded(taps), TAP)
    return reserve.array(len(table), table, TAP)


def make_scales(reserve: Reserve, taps: Array) -> Array:
    scales = reserve.array(len(taps), 0, SCALE)
    scales["centre"], scales["spread"] = taps["centre"], taps["spread"]
    return scales


@inlined
def activation(x: Batch) -> Batch:
    """Like tanh, but a parabola on each side: it has slope 1 at 0, and is ±1 from ±2 on."""
    x = clip(x, 2.0)
    return x - 0.25 * x * abs(x)


@inlined
def activation_slope(x: Batch) -> Batch:
    return 1 - 0.5 * abs(clip(x, 2.0))


@inlined
def difference(tap: Any, tape: Array, t: int) -> Batch:
    gap = load(tape, t + tap.near_time, tap.near) - load(tape, t + tap.far_time, tap.far)
    return gap - tap.period * nearest(gap / tap.period) if tap.period else gap


@inlined
def _gain(tap: Any, scale: Any) -> float:
    return float(tap.boost / scale.spread) if scale.spread > RESOLUTION * abs(scale.centre) else 0.0


@compiled
def read_taps(taps: Array, scales: Array, tape: Array, t: int, x: Array) -> None:
    for k in range(len(taps)):
        tap, scale = taps[k], scales[k]
        value = (difference(tap, tape, t) - scale.centre) * _gain(tap, scale)
        value = sine(value) if tap.shape == SINE else clip(value, FURTHEST)
        if tap.shape == SQUASHED:
            value = activation(value)
        elif tap.shape == ABSOLUTE:
            value = abs(value)
        elif tap.shape == SQUARED:
            value = value * value
        store(x, k, value)


@compiled
def pull_back_taps(taps: Array, scales: Array, tape: Array, t: int, dx: Array, dtape: Array) -> None:
    """Given the gradient `dx` at the taps, add what it makes of the tape's to `dtape`."""
    for k in range(len(taps)):
        tap, scale = taps[k], scales[k]
        gain, slope = _gain(tap, scale), splat(1.0)
        if tap.shape != LINEAR:
            value = (difference(tap, tape, t) - scale.centre) * gain
            if tap.shape == SINE:
                slope = math.tau * sine(value + 0.25)
            elif tap.shape == SQUASHED:
                slope = activation_slope(value)
            elif tap.shape == ABSOLUTE:
                slope = clip(value * (1 / KINK), 1.0)
            else:
                slope = 2 * clip(value, FURTHEST)
        gradient = load(dx, k) * slope * gain
        add_to(dtape, t + tap.near_time, tap.near, gradient)
        add_to(dtape, t + tap.far_time, tap.far, -gradient)


@compiled
def blend_scale(scale: Any, values: Batch, centred: bool, rate: float) -> None:
    """Pool a batch of values, at a weight of `rate`, with those that made the scale."""
    offsets = values - scale.centre
    if rate < 1.0 and scale.spread > RESOLUTION * abs(scale.centre):
        offsets = clip(offsets, WINSOR * scale.spread)
    shift = total(offsets) / LANES if centred else 0.0
    offsets = offsets - shift
    variance = (1 - rate) * (scale.spread**2 + rate * shift**2) + rate * total(offsets * offsets) / LANES
    if variance < 1e30:
        scale.centre, scale.spread = scale.centre + rate * shift, math.sqrt(variance)


@compiled
def measure_taps(taps: Array, scales: Array, tape: Array, t: int, rate: float) -> None:
    for k in range(len(taps)):
        if taps[k].learned != GIVEN:
            blend_scale(scales[k], difference(taps[k], tape, t), taps[k].learned == CENTRE_AND_SPREAD, rate)
