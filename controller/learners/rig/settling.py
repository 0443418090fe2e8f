"""Settling on a setpoint, to less than the sensor's noise.

A reward hardly tells one small error from another: the noise blurs them, and large errors outweigh them.
So rollouts earn a bonus near each setpoint. On the plant, a slow integrator then trims the setpoint that the
policy sees, which takes out what the model got wrong, and any load that it has never met.
"""

import math
from typing import Any

from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.outcomes import Outcomes
from controller.numerics.batch import Batch, clip
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, columns

KINK = 0.05
"""The share of the bonus's width over which its slope turns."""
PATIENCE = WINDOW
"""An error has stalled once it has kept its sign for this many steps, and has not halved or doubled."""

TRIM = columns(
    shift="f4",  # Of the setpoint.
    anchor="f4",  # The error's size, with its sign, as it began to stall, ...
    stalled=int,  # ... and the steps since then.
)


@inlined
def error_price(o: Outcomes, taps: Array, plant: Layout, follow: int, noise: float) -> float:
    """The reward that a unit of error costs, or 0 unless the reward plainly peaks at the setpoint.

    So its terms in the error must outweigh those in levels and drives, and noise must explain the rest.
    """
    n, weights, spread = len(plant.follows), o.weights, o.scales[follow].spread
    price = -weights[follow] - weights[n + follow] - abs(weights[2 * n + follow])
    for i in range(3 * n, len(taps)):
        price -= abs(weights[i]) * (taps[i].near != plant.zero)
    return float(price / spread) if spread > 0.0 and price * noise > o.state.residual * spread else 0.0


@inlined
def bonus(error: Batch, width: float, steepness: float) -> tuple[Batch, Batch]:
    """With its slope. It is steepness * width² / (|error| + width)."""
    share = width / (abs(error) + width)
    return steepness * width * share, -steepness * share * share * clip(error * (1 / (KINK * width)), 1.0)


@compiled
def integrate(trim: Any, error: float, noise: float, most: float, saturated: bool, k: Any) -> None:
    """It takes in errors that are small, or that have stalled. So a step does not wind it up."""
    band = k.trim_band * noise
    size, sign = abs(error) + band, math.copysign(1.0, error)
    anchor = sign * trim.anchor
    if saturated or size > 2 * anchor:
        trim.anchor, trim.stalled = sign * size, 0
    elif size < anchor / 2:
        trim.anchor, trim.stalled = sign * size, trim.stalled * (trim.stalled == PATIENCE)
    trim.stalled = min(trim.stalled + 1, PATIENCE)
    if trim.stalled < PATIENCE:
        error = sign * min(abs(error), noise) * (abs(error) < band)
    trim.shift = min(max(trim.shift + k.trim_rate * error, -most), most)
