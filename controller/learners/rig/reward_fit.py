"""Fits the reward to the kept steps, and stands something in for it where it says nothing of the state."""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.model import regression
from controller.learners.model.regression import Regression, make_regression
from controller.learners.rig.experience import Experience
from controller.learners.rig.layout import Layout
from controller.learners.rig.outcomes import FAILURE, GOAL, Outcomes
from controller.learners.rig.taps import CENTRE_AND_SPREAD, SQUARED, make_scales
from controller.numerics.batch import batches
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH

NEGLIGIBLE = 0.02
"""A part of the reward under this share of the reward's spread is left out."""
FEW_REWARDS = 100
"""With fewer, and most steps unpaid, as after a log with none, the last fit of the reward stands."""
UNTOLD_AFTER = 32
"""If so many rewards don't depend on the state, none is expected to."""
ERROR_RIDGE, OTHER_RIDGE = 1e-4, 1e-1
"""While a setpoint has been seen from one side only, its error and the level explain a reward alike."""

_SUMS = columns(count=float, total=float, squares=float)


class RewardFit(NamedTuple):
    scales: Array  # [tap]
    regression: Regression
    sums: Record  # Of the rewards.
    x: Array  # The taps of the batch of rows that is being summed, ...
    phi: Array  # ... and of one of them, ...
    target: Array  # ... with its reward.


def make_reward_fit(reserve: Reserve, plant: Layout, taps: Array) -> RewardFit:
    terms, errors = -(-len(taps) // WIDTH) * WIDTH, len(plant.follows)
    ridges = [ERROR_RIDGE] * errors + [OTHER_RIDGE] * (terms - errors)
    fit = make_regression(reserve, np.arange(terms), 1, ridges)
    work = batches(reserve, len(taps)), reserve.array(terms), reserve.array(1)
    return RewardFit(make_scales(reserve, taps), fit, reserve.record(_SUMS), *work)


@inlined
def forget(f: RewardFit) -> None:
    regression.forget(f.regression, len(f.phi))
    f.sums.count = f.sums.total = f.sums.squares = 0.0


@compiled
def include(f: RewardFit, lane: int, reward: float, weight: float) -> None:
    for i in range(len(f.x)):
        f.phi[i] = f.x[i, lane]
    f.target[0] = reward
    regression.include(f.regression, len(f.phi), 0, f.phi, f.target, weight)
    f.sums.count += weight
    f.sums.total += weight * reward
    f.sums.squares += weight * reward * reward


@inlined
def _publish_endings(e: Experience, o: Outcomes) -> None:
    for kind in range(FAILURE, GOAL + 1):
        paid, summed = 0, 0.0
        for row in e.endings:
            step = e.log.steps[row]
            if row and (step.reward > o.state.par) == (kind == GOAL):
                o.endings[kind].seen = 1.0
                paid, summed = paid + step.paid, summed + step.reward
        if paid:
            o.endings[kind].reward = summed / paid


@inlined
def _lost(e: Experience, par: float) -> bool:
    """Whether no ending shows the way: there is none, or the last was a goal that is now overdue."""
    row = e.endings[(e.counts.endings - 1) % len(e.endings)]
    overdue = row > 0 and e.log.steps[row].reward > par and e.counts.rows - row > 2 * e.log.steps[row].age
    return bool(overdue or not e.counts.endings)


@inlined
def _stand_in(e: Experience, o: Outcomes, taps: Array, k: Any) -> None:
    """With no ending to go by, it pays to be far from the usual. With only failures, it pays to stay near."""
    o.state.searching = _lost(e, o.state.par)
    at_stake = (o.state.par - o.endings[FAILURE].reward) * (1 - k.discount)
    for i in range(len(taps)):
        distance = taps[i].shape == SQUARED and taps[i].learned == CENTRE_AND_SPREAD
        if o.state.searching:
            o.weights[i] = distance
        elif distance and not o.endings[GOAL].seen:
            o.weights[i] -= k.straying_price * at_stake


@compiled
def publish(f: RewardFit, rows: int, e: Experience, o: Outcomes, taps: Array, plant: Layout, k: Any) -> None:
    """After a round over so many `rows`."""
    r, count = f.regression, max(f.sums.count, 1.0)
    if count < FEW_REWARDS < rows // 2:
        _publish_endings(e, o)
        return
    mean = f.sums.total / count
    spread = math.sqrt(max(f.sums.squares / count - mean * mean, (1e-4 * mean) ** 2))
    r.squares[0] += (0.01 * spread) ** 2  # So that it is never fitted exactly.
    for row in range(len(r.kinds)):
        regression.solve_row(r, 0, row)
    regression.reestimate(r, 0, len(r.kinds))
    residual, of_state, varies = math.sqrt(r.noise[0]), 0.0, spread > 2e-4 * abs(mean)
    for i in range(len(taps)):
        o.scales[i], o.weights[i] = f.scales[i], r.weights[0, i]
        of_state += abs(r.weights[0, i]) * (taps[i].near < plant.sent)
    o.state.residual = residual if varies and residual > NEGLIGIBLE * spread else 0.0
    o.state.par, o.state.searching = mean / (1 - k.discount), 0
    _publish_endings(e, o)
    told = o.state.residual > 0.0 or (varies and of_state > NEGLIGIBLE * spread)
    if count >= UNTOLD_AFTER and not told and not len(plant.follows):
        _stand_in(e, o, taps, k)
