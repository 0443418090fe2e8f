"""What a step brings: its reward, and the chance that the episode ends there.

The reward is a regression on the usual terms of a cost, which gets an absolute error's kink exactly. What
that leaves unexplained is learned by a network, which also tells endings that pay from those that don't.
"""

from typing import Any, NamedTuple

import numpy as np

from controller.learners.rig import network
from controller.learners.rig.experience import Experience
from controller.learners.rig.history import Timing, load_history
from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.network import Scratch, Trainee
from controller.learners.rig.taps import make_scales, pull_back_taps, read_taps
from controller.numerics.batch import LANES, Batch, add_to, clip, combine, exp, fill, load, store
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below, uniform

REWARD, FAILURE, GOAL = range(3)
"""The rows of an outcome, and the network's outputs. A goal is an ending that pays more than par."""
UNLIKELY = 4.0
"""Taken off the logit of each ending, so that an untrained network seldom ends a rollout."""
LARGEST_MISS = 3.0
"""Of a reward, in deviations, as far as the network's gradient goes."""

STATE = columns(
    residual=float,  # The deviation of what the regression leaves; 0 where that is negligible.
    par=float,  # What going on at the mean reward is worth.
    searching=int,  # Whether no state has yet paid better than another.
)
ENDING = columns(seen=float, reward=float)


class Outcomes(NamedTuple):
    scales: Array  # [tap]
    weights: Array  # [tap] in the plant's units of reward
    net: Trainee
    endings: Array  # [REWARD..GOAL] ENDING, of which the first is not used; `seen` is 0 or 1
    state: Record


def make_outcomes(reserve: Reserve, taps: Array, random: np.random.Generator) -> Outcomes:
    return Outcomes(
        scales=make_scales(reserve, taps),
        weights=reserve.array(len(taps), 0, np.float32),
        net=network.make_trainee(reserve, len(taps), 3, random),
        endings=reserve.array(3, 0, ENDING),
        state=reserve.record(STATE),
    )


@inlined
def needs_network(o: Outcomes) -> bool:
    return bool(o.state.residual or o.endings[FAILURE].seen or o.endings[GOAL].seen)


@inlined
def _chance(logit: Batch) -> Batch:
    return 1 / (1 + exp(UNLIKELY - logit))


@compiled
def predict(
    o: Outcomes, taps: Array, tape: Array, t: int, x: Array, trace: Array, out: Array, units: Array
) -> None:
    """Write the reward for arriving at row t, and the chance of each kind of ending, to `out`."""
    read_taps(taps, o.scales, tape, t, x)
    if needs_network(o):
        network.forward(o.net.weights, x, trace, out, units)
    else:
        fill(out, 0.0)
    store(out, REWARD, combine(o.weights, x) + o.state.residual * load(out, REWARD))
    for kind in range(FAILURE, GOAL + 1):
        store(out, kind, o.endings[kind].seen * _chance(load(out, kind)))


@compiled
def pull_back(
    o: Outcomes,
    taps: Array,
    tape: Array,
    t: int,
    trace: Array,
    dout: Array,
    dx: Array,
    dtape: Array,
    s: Scratch,
) -> None:
    """`dout` is the gradient at the reward and at the endings' logits. It is spoiled."""
    dreward = load(dout, REWARD)
    if needs_network(o):
        store(dout, REWARD, dreward * o.state.residual)
        network.backward(o.net.weights, trace, dout, dx, s)
    else:
        fill(dx, 0.0)
    for i in range(len(dx)):
        add_to(dx, i, o.weights[i] * dreward)
    pull_back_taps(taps, o.scales, tape, t, dx, dtape)


@compiled
def train(
    o: Outcomes, e: Experience, taps: Array, plant: Layout, timing: Timing, k: Any, rng: Array,
    tape: Array, x: Array, trace: Array, out: Array, dout: Array, dx: Array, s: Scratch,
) -> None:  # fmt: skip
    """One step of the network on kept rows. Endings come up far more often than they did on the plant,
    which leaves a margin around failures."""
    endings, rows = min(e.counts.endings, len(e.endings)), dout[REWARD]
    for lane in range(LANES):
        row = e.endings[below(rng, endings)] if endings and uniform(rng) < k.ending_share else 0
        rows[lane] = row = row or below(rng, e.counts.rows)
        load_history(e.log, row, timing, plant, tape, lane)
    predict(o, taps, tape, WINDOW, x, trace, out, s.units)
    for lane in range(LANES):
        step = e.log.steps[int(rows[lane])]
        miss = step.reward - out[REWARD, lane] if step.paid and not step.ended else 0.0
        dout[REWARD, lane] = miss / o.state.residual if o.state.residual else 0.0
        for kind in range(FAILURE, GOAL + 1):
            happened = step.ended and (step.reward > o.state.par) == (kind == GOAL)
            dout[kind, lane] = o.endings[kind].seen * (happened - out[kind, lane])
    store(dout, REWARD, clip(load(dout, REWARD), LARGEST_MISS))
    network.backward(o.net.weights, trace, dout, dx, s)
    network.accumulate(o.net.gradient, x, trace, dout, s)
    network.ascend(o.net, k.outcome_rate)
