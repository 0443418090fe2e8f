"""The policy: from a history to the drives. The plant and the rollouts both run this one step."""

from typing import Any, NamedTuple

import numpy as np

from controller.learners.rig import network
from controller.learners.rig.layout import Layout
from controller.learners.rig.taps import make_scales, read_taps
from controller.numerics.batch import Batch, batches, clip, load, sqrt, store
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns

LONGEST_STRIDE = 16

STYLE = columns(
    stride=int,  # It chooses once in this many ticks.
    authority=float,  # The share of each drive's range that it may use.
    dither=float,  # The deviation of the noise that explores, as a share of half a drive's range.
)
TRUST = columns(
    earned=int,  # Whether it may take over from a baseline.
    passes=int,  # How many audits in a row it has passed.
    floor=float,  # A running reward below this is clearly worse than the baseline's.
)


class Policy(NamedTuple):
    weights: Array
    scales: Array  # [tap]
    leaps: Array  # [dimension] a reading that moves further than this in a tick is wild; 0 if none is
    noises: Array  # [follow] the deviation of its reading's noise, or 0 for no trim
    style: Record
    trust: Record


def make_policy(reserve: Reserve, taps: Array, weights: Array, plant: Layout) -> Policy:
    own = batches(reserve, len(weights))
    own[:] = weights
    leaps, noises = (reserve.array(len(each), 0, np.float32) for each in (plant.periods, plant.follows))
    style, trust = reserve.record(STYLE, stride=1), reserve.record(TRUST)
    return Policy(own, make_scales(reserve, taps), leaps, noises, style, trust)


@inlined
def saturate(raw: Batch, k: Any) -> Batch:
    """It reaches ±1, as tanh never does: a full drive is what a quick move takes."""
    return clip(k.overdrive * raw / sqrt(1 + raw * raw), 1.0)


@inlined
def within_authority(drive: Batch, span: Any, authority: float) -> Batch:
    """With no authority, it is the idle drive."""
    return authority * drive + (1 - authority) * (span.idle - span.middle) / span.half


@inlined
def saturation_slope(raw: Batch, k: Any) -> Batch:
    """The last clip is left out, so that a saturated drive can still learn to let go."""
    square = 1 + raw * raw
    return k.overdrive / (square * sqrt(square))


@compiled
def decide(
    weights: Array, scales: Array, taps: Array, plant: Layout, k: Any,
    tape: Array, t: int, x: Array, trace: Array, raw: Array, units: Array,
) -> None:  # fmt: skip
    """Write the drives before their saturation to `raw`, and the summed errors to the tape's next row."""
    read_taps(taps, scales, tape, t, x)
    network.forward(weights, x, trace, raw, units)
    for i in range(len(plant.follows)):
        store(
            tape, t + 1, plant.sums + i, k.sum_keep * load(tape, t, plant.sums + i) + k.sum_rate * load(x, i)
        )
