"""Backpropagation through a batch of rollouts, from the last step to the first."""

from typing import Any

from controller.learners.rig import dynamics, network, outcomes
from controller.learners.rig.dynamics import Dynamics
from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.network import Trainee
from controller.learners.rig.outcomes import FAILURE, GOAL, REWARD, Outcomes
from controller.learners.rig.policy import saturation_slope
from controller.learners.rig.rollouts import (
    HORIZON,
    Rollouts,
    Work,
    ending_value,
    intrusion,
    rounded_size,
    travel,
    travel_price,
)
from controller.learners.rig.taps import pull_back_taps, read_taps
from controller.numerics.batch import (
    LANES,
    Batch,
    add_to,
    clip,
    fill,
    load,
    maximum,
    minimum,
    splat,
    store,
    total,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array

CRITIC_EVERY = 4
"""The critic learns from one step in this many, since neighbouring steps are much alike."""


@compiled
def value(critic: Array, x: Array, k: Any, w: Work) -> Batch:
    network.forward(critic, x, w.trace, w.out[:1], w.net.units)
    return load(w.out, 0) * k.value_scale


@compiled
def pull_back_end(r: Rollouts, scales: Array, critic: Array, taps: Array, k: Any, w: Work) -> None:
    """Start the gradient, with the critic's at the last state."""
    x, dx = r.policy_x[HORIZON], w.dx[: len(taps)]
    for t in range(len(r.dtape)):
        fill(r.dtape[t], 0.0)
    read_taps(taps, scales, r.tape, WINDOW + HORIZON, x)
    store(r.future, 0, value(critic, x, k, w))
    store(w.dout, 0, load(r.weights, HORIZON) * k.value_scale)
    network.backward(critic, w.trace, w.dout[:1], dx, w.net)
    pull_back_taps(taps, scales, r.tape, WINDOW + HORIZON, dx, r.dtape)


@compiled
def pull_back_outcome(
    r: Rollouts, step: int, o: Outcomes, taps: Array, plant: Layout, k: Any, w: Work
) -> None:
    t, weight, out = WINDOW + step + 1, load(r.weights, step), r.outcome[step]
    going_on = (load(out, REWARD) - r.gauge.centre) * (1 / r.gauge.unit) + k.discount * load(r.future, 0)
    store(w.dout, REWARD, weight * load(r.going, step) * (1 / r.gauge.unit))
    for kind in range(FAILURE, GOAL + 1):
        chance = load(out, kind)
        store(w.dout, kind, weight * chance * (1 - chance) * (ending_value(o, kind, r.gauge, k) - going_on))
    outcomes.pull_back(
        o, taps, r.tape, t, r.outcome_trace[step], w.dout[:3], w.dx[: len(taps)], r.dtape, w.net
    )
    for i in range(len(plant.walls)):
        wall = plant.walls[i]
        depth = minimum(intrusion(wall, r.widths[i], r.tape, t), 1.0)
        add_to(r.dtape, t, wall.dimension, weight * depth * (-2 * k.wall_price * wall.side / r.widths[i]))


@compiled
def pull_back_dynamics(r: Rollouts, step: int, d: Dynamics, taps: Array, plant: Layout, w: Work) -> None:
    t, dchanges = WINDOW + step, w.dout[: len(plant.readings)]
    dynamics.pull_back_circles(d.partners, r.tape, t + 1, r.shrinks[step], r.dtape)
    for i in range(len(plant.follows)):
        add_to(
            r.dtape, t + 1, plant.follows[i].reading, load(r.weights, step) * load(r.bonus_slopes, step, i)
        )
    for i in range(len(dchanges)):
        gradient = load(r.dtape, t + 1, plant.readings[i])
        add_to(r.dtape, t, plant.readings[i], gradient)
        store(dchanges, i, gradient * dynamics.pace(d, i))
    dynamics.input_gradient(d, len(taps), r.dynamics_x[step], dchanges, w.dx)
    pull_back_taps(taps, d.scales, r.tape, t, w.dx, r.dtape)


@compiled
def _shrink(dtape: Array, t: int, factor: Batch) -> None:
    """Scale all of the gradient that has yet to be pulled back from row t."""
    if total(factor) < LANES:
        for row in range(max(t - WINDOW - 1, WINDOW - 1), t + 1):
            for channel in range(dtape.shape[1]):
                store(dtape, row, channel, load(dtape, row, channel) * factor)


@inlined
def _tame(r: Rollouts, t: int, plant: Layout, k: Any) -> None:
    """Cut back each rollout whose gradient at the drives is too steep to be trusted."""
    slope = splat(k.steepest)
    for i in range(len(plant.drives)):
        slope = maximum(abs(load(r.dtape, t, plant.applied + i)), slope)
    _shrink(r.dtape, t, k.steepest / slope)


@compiled
def pull_back_policy(
    r: Rollouts,
    step: int,
    policy: Trainee,
    scales: Array,
    taps: Array,
    plant: Layout,
    k: Any,
    lag: int,
    w: Work,
) -> None:
    """This adds to the policy's gradient."""
    t, dtape, weight = WINDOW + step, r.dtape, load(r.weights, step)
    draw, dx = w.dout[: len(plant.drives)], w.dx[: len(taps)]
    _tame(r, t + 1, plant, k)
    for i in range(len(draw)):
        sent, applied, raw = plant.sent + i, plant.applied + i, load(r.raw, step, i)
        dlanding = load(dtape, t + 1, applied)
        add_to(dtape, t, applied, dlanding)
        add_to(dtape, t + 1 - lag, sent, dlanding)
        add_to(dtape, t - lag, sent, -dlanding)
        move = travel(r.tape, t, sent)
        dtravel = weight * move / rounded_size(move, plant) * -travel_price(r, plant, k)
        ddrive = load(dtape, t + 1, sent) + dtravel
        add_to(dtape, t, sent, ddrive - 2 * dtravel)
        add_to(dtape, t - 1, sent, dtravel)
        too_far = raw - clip(raw, k.saturates_at)
        store(
            draw,
            i,
            ddrive * r.gauge.authority * saturation_slope(raw, k)
            - weight * k.saturation_price * clip(too_far, 1.0),
        )
    network.backward(policy.weights, r.policy_trace[step], draw, dx, w.net)
    network.accumulate(policy.gradient, r.policy_x[step], r.policy_trace[step], draw, w.net)
    for i in range(len(plant.follows)):
        dsum = load(dtape, t + 1, plant.sums + i)
        add_to(dtape, t, plant.sums + i, k.sum_keep * dsum)
        add_to(dx, i, k.sum_rate * dsum)
    pull_back_taps(taps, scales, r.tape, t, dx, dtape)


@compiled
def teach_critic(r: Rollouts, step: int, critic: Trainee, k: Any, w: Work) -> None:
    """Carry the λ-return back a step, and add the gradient of its Huber loss to the critic's.

    G_t = r_t + γ (1 - chance of ending) ((1 - λ) V_t+1 + λ G_t+1)

    λ is 1 at the steps that the critic skips.
    """
    target = load(r.rewards, step) + k.discount * load(r.going, step) * load(r.future, 0)
    if step % CRITIC_EVERY == 0:
        x = r.policy_x[step]
        miss = target - value(critic.weights, x, k, w)
        store(w.dout, 0, load(r.weights, step) * clip(miss * (1 / k.value_scale), 1.0))
        network.backward(critic.weights, w.trace, w.dout[:1], w.dx[: len(x)], w.net)
        network.accumulate(critic.gradient, x, w.trace, w.dout[:1], w.net)
        target -= (1 - k.critic_lambda) * miss
    store(r.future, 0, target)
