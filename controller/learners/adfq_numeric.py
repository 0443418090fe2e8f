"""ADFQ-Numeric (Jeong and Lee): the mean and variance of the true posterior, by integration.

The integral is over y, the best of the targets. Component b is its Gaussian times the chance Φ that
every other target lies below y. Their widths can differ a thousandfold, so each component has a grid
of its own, with a fixed count of points. The value is y plus noise, which all targets share: noise
drawn for each would raise their maximum, and so every value, at each step.
"""

import math
from typing import Any

from controller.learners import adfq
from controller.learners.adfq import Mixture, average, believe, component, write_targets
from controller.learners.base import Memory
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer
from controller.learners.settings import Setting
from controller.learners.state_rows import claim_row
from controller.learners.tabular import has_prior
from controller.numerics.compiling import compiled, inlined

REACH = 7.0
"""How many standard deviations a grid covers on each side."""
_TAIL = -35.0  # Below this, erfc nears underflow, and log Φ comes from its asymptotic series.


@inlined
def _log_cdf(z: float) -> float:
    if z > REACH:
        return 0.0
    if z > _TAIL:
        return math.log(0.5 * math.erfc(-z / math.sqrt(2.0)))
    return -0.5 * z * z - math.log(-z * math.sqrt(2.0 * math.pi)) - 1.0 / (z * z)


@inlined
def _peak(s: Mixture, count: int, b: int, mean: float, variance: float) -> float:
    """Near component b's mode: its inverse-variance average with the targets that lie above the result."""
    peak = mean
    for _ in range(count - 1):
        precision, pull = 1.0 / variance, (mean - peak) / variance
        for other in range(count):
            if other != b and s.target[other] > peak:
                precision += 1.0 / s.target_variance[other]
                pull += (s.target[other] - peak) / s.target_variance[other]
        peak += pull / precision
    return peak


@compiled
def _lay_grid(s: Mixture, prior_variance: float, count: int, b: int, points: int) -> None:
    """Write component b as weighted points.

    A narrow Φ cuts the component off from below, so fine detail lies only near the grid's lower
    end. The points are spaced as sinh, closest there.
    """
    log_weight, mean, variance = component(s, b, prior_variance)
    peak, finest = _peak(s, count, b, mean, variance), math.sqrt(variance)
    low, high = -REACH * finest, (REACH + 1.0) * finest  # From the peak.
    for other in range(count):
        if other != b:
            deviation = math.sqrt(s.target_variance[other])
            low = max(low, min(s.target[other] - peak, 0.0) - REACH * deviation)
            finest = min(finest, deviation)
    scale = REACH * finest
    stride = math.asinh((high - low) / scale) / (points - 1)
    log_weight += math.log(scale * stride / math.sqrt(variance))
    for i in range(points):
        growth = math.exp(i * stride)
        y = peak + (low + scale * 0.5 * (growth - 1.0 / growth))
        density = math.log(growth + 1.0 / growth) - 0.5 * (y - mean) ** 2 / variance
        for other in range(count):
            if other != b:
                density += _log_cdf((y - s.target[other]) / math.sqrt(s.target_variance[other]))
        s.mean[b * points + i], s.log_weight[b * points + i] = y, log_weight + density


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    if not has_prior(m.policy, t.reward):
        return
    s, row = m.workspace.scratch, claim_row(m.policy.rows, t.state)
    count, points = write_targets(m, ex, t, row, 0.0), len(s.mean) // len(s.target)
    prior_variance, noise = m.experience.variances[row, t.action], m.parameters.noise
    spread = prior_variance + noise
    for b in range(count):
        _lay_grid(s, spread, count, b, points)
    mean = average(s.log_weight, count * points, s.mean)
    for i in range(count * points):
        s.variance[i] = (s.mean[i] - mean) ** 2
    share, variance = prior_variance / spread, average(s.log_weight, count * points, s.variance)
    believe(m, ex, row, t.action, share * mean, share * noise + share**2 * variance)


class AdfqNumeric(adfq.Adfq):
    name = "adfq-numeric"
    # The mean of a maximum lies about a deviation above its parts, so broad beliefs inflate every value.
    SETTINGS = adfq.belief_settings(prior=1e-4, noise=1e-6, floor=1e-6) | {
        "points": Setting(64, "the size of the grid, for each next action", int, 16, 4096, live=True),
    }

    def compiled_parts(self) -> dict[str, Any]:
        return super().compiled_parts() | {"update": update}
