"""Rollouts of the policy in the model, and the return that training raises.

As in SHAC (Xu et al. 2022), they are short, and a critic values where they end:

    J = Σ_t w_t (r_t - penalties_t) + w_H V(history_H),  w_0 = 1,  w_t+1 = γ (1 - chance of ending) w_t

Rewards here are measured from their mean, in units of their spread.
"""

from typing import Any, NamedTuple

import numpy as np

from controller.learners.rig import dynamics, network, outcomes, settling
from controller.learners.rig.dynamics import Dynamics
from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.network import Scratch
from controller.learners.rig.outcomes import FAILURE, GOAL, REWARD, Outcomes
from controller.learners.rig.policy import decide, saturate, within_authority
from controller.learners.rig.taps import FURTHEST, SCALE, difference
from controller.numerics.batch import (
    LANES,
    Batch,
    batches,
    clip,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below

HORIZON = 32
"""The steps in a rollout."""
SMALL_TRAVEL, SMALL_SETTLED_TRAVEL = 0.01, 0.002
"""The price on travel is rounded off below a move of this size, and of this where there are setpoints."""
LEAST_WEIGHT, LEAST_WIDTH = 1e-6, 1e-20

GAUGE = columns(
    centre="f4",  # The mean of the imagined rewards.
    unit="f4",  # Their deviation, or what an ending is worth a step if it is more.
    authority="f4",  # The policy's, as this batch of rollouts began.
    smoothing="f4",  # What the price on travel is multiplied by; see `rival`.
    batches=int,  # How many the rewards were measured over.
)


class Taps(NamedTuple):
    policy: Array
    dynamics: Array
    outcomes: Array


class Rollouts(NamedTuple):
    """All but the tape are by step."""

    tape: Array
    weights: Array  # w
    rewards: Array  # With penalties and endings.
    going: Array  # The chance that the episode goes on.
    policy_x: Array
    policy_trace: Array
    raw: Array  # [step, drive]
    dynamics_x: Array
    shrinks: Array  # [step, dimension] what put it back on its circle
    outcome_trace: Array
    outcome: Array  # [step, REWARD..GOAL]
    error_prices: Array  # [follow]; see `settling`
    bonus_slopes: Array  # [step, follow]
    offsets: Array  # [drive] a disturbance that each lane's plant adds to the drive
    widths: Array  # [wall] how far from it the price starts
    roughness: Array  # [1] scales each lane's disturbances
    drive_scales: Array  # [drive] in the kept steps
    reward_scale: Array  # [1]
    gauge: Record
    dtape: Array  # The gradient at the tape.
    future: Array  # [1] the λ-return from the step after the one being pulled back


class Work(NamedTuple):
    """Room that holds nothing from one step to the next."""

    drives: Array  # Those chosen for the step that is being played.
    outcome_x: Array
    dx: Array
    out: Array
    dout: Array
    trace: Array
    net: Scratch


def make_rollouts(reserve: Reserve, plant: Layout, taps: Taps, points: int) -> Rollouts:
    tape, drives = (WINDOW + HORIZON + 1, plant.zero + 1), len(plant.drives)
    return Rollouts(
        tape=batches(reserve, *tape),
        weights=batches(reserve, HORIZON + 1),
        rewards=batches(reserve, HORIZON),
        going=batches(reserve, HORIZON),
        policy_x=batches(reserve, HORIZON + 1, len(taps.policy)),
        policy_trace=batches(reserve, HORIZON, network.TRACE),
        raw=batches(reserve, HORIZON, drives),
        dynamics_x=batches(reserve, HORIZON, len(taps.dynamics) + points),
        shrinks=batches(reserve, HORIZON, len(plant.periods)),
        outcome_trace=batches(reserve, HORIZON, network.TRACE),
        outcome=batches(reserve, HORIZON, 3),
        error_prices=reserve.array(len(plant.follows), 0, np.float32),
        bonus_slopes=batches(reserve, HORIZON, len(plant.follows)),
        offsets=batches(reserve, drives),
        widths=reserve.array(len(plant.walls), plant.walls["width"], np.float32),
        reward_scale=reserve.rows(1, SCALE),
        gauge=reserve.record(GAUGE, unit=1.0, smoothing=1.0),
        dtape=batches(reserve, *tape),
        future=batches(reserve, 1),
        drive_scales=reserve.rows(drives, SCALE),
        roughness=batches(reserve, 1),
    )


def make_work(reserve: Reserve, plant: Layout, taps: Taps, points: int) -> Work:
    outputs = max(3, len(plant.drives), len(plant.readings))
    return Work(
        drives=batches(reserve, len(plant.drives)),
        outcome_x=batches(reserve, len(taps.outcomes)),
        dx=batches(reserve, max(len(taps.policy), len(taps.outcomes), len(taps.dynamics) + points)),
        out=batches(reserve, outputs),
        dout=batches(reserve, outputs),
        trace=batches(reserve, network.TRACE),
        net=network.make_scratch(reserve),
    )


@inlined
def normals(table: Array, rng: Array) -> Batch:
    """A batch of standard normal draws, from a random place in a table of them."""
    return load(table[below(rng, len(table) - LANES) :])


@inlined
def travel(tape: Array, t: int, channel: int) -> Batch:
    """How far the drive sent at row t is from the one before."""
    return load(tape, t + 1, channel) - 2 * load(tape, t, channel) + load(tape, t - 1, channel)


@inlined
def rounded_size(move: Batch, plant: Layout) -> Batch:
    return sqrt(move * move + (SMALL_SETTLED_TRAVEL if len(plant.follows) else SMALL_TRAVEL) ** 2)


@inlined
def travel_price(r: Rollouts, plant: Layout, k: Any) -> float:
    """For each unit that one drive moves."""
    factor = k.settling_travel * r.gauge.smoothing if len(plant.follows) else 1.0
    return float(0.5 * k.travel_price * factor / len(plant.drives))


@inlined
def intrusion(wall: Any, width: float, tape: Array, t: int) -> Batch:
    """0 where a limit's price starts, and 1 at the limit."""
    return maximum(1 + (load(tape, t, wall.dimension) - wall.limit) * (wall.side / width), 0.0)


@inlined
def ending_value(o: Outcomes, kind: int, gauge: Any, k: Any) -> float:
    """Its reward, less the mean reward of all the steps that it forgoes."""
    return float((o.endings[kind].reward - gauge.centre / (1 - k.discount)) / gauge.unit)


@compiled
def choose(
    r: Rollouts, step: int, weights: Array, scales: Array, taps: Array, plant: Layout, k: Any, w: Work
) -> None:
    """Write to `w.drives` what the policy with these `weights` and `scales` does."""
    x, trace, raw = r.policy_x[step], r.policy_trace[step], r.raw[step]
    decide(weights, scales, taps, plant, k, r.tape, WINDOW + step, x, trace, raw, w.net.units)
    for i in range(len(raw)):
        store(w.drives, i, within_authority(saturate(load(raw, i), k), plant.drives[i], r.gauge.authority))


@compiled
def play_step(
    r: Rollouts, step: int, d: Dynamics, o: Outcomes,
    taps: Taps, plant: Layout, k: Any, lag: int, noise: Array, rng: Array, w: Work,
) -> None:  # fmt: skip
    """Send `w.drives`, which land `lag` steps later."""
    tape, t, penalty = r.tape, WINDOW + step, splat(0.0)
    for i in range(len(w.drives)):
        sent, applied = plant.sent + i, plant.applied + i
        store(tape, t + 1, sent, load(tape, t, sent) + load(w.drives, i))
        shake = k.drive_noise * r.drive_scales[i].spread * load(r.roughness, 0) * normals(noise, rng)
        landing = load(tape, t + 1 - lag, sent) - load(tape, t - lag, sent) + load(r.offsets, i) + shake
        store(tape, t + 1, applied, load(tape, t, applied) + landing)
        move = travel(tape, t, sent)
        penalty += rounded_size(move, plant) * travel_price(r, plant, k)
    store(tape, t + 1, plant.clock, load(tape, t, plant.clock) + 1)
    for follow in plant.follows:
        store(tape, t + 1, follow.setpoint, load(tape, t, follow.setpoint))
    x = r.dynamics_x[step]
    phi = x[len(d.sharpness) : dynamics.features(d, taps.dynamics, tape, t, x)]
    for i in range(len(plant.readings)):
        store(w.out, i, dynamics.drawn_change(d.draws[i], phi))
        change = load(w.out, i) + d.noise[i] * normals(noise, rng)
        moved = load(tape, t, plant.readings[i]) + clip(change, FURTHEST) * dynamics.pace(d, i)
        store(tape, t + 1, plant.readings[i], moved)
    dynamics.keep_on_circles(d.partners, tape, t + 1, r.shrinks[step])
    for i in range(len(plant.follows)):
        n = plant.follows[i].modelled
        expected = difference(taps.policy[i], tape, t) + load(w.out, n) * dynamics.pace(d, n)
        steepness = k.bonus_steepness * r.error_prices[i] / r.gauge.unit
        earned, slope = settling.bonus(
            expected, k.bonus_width * dynamics.noise(d, n) + LEAST_WIDTH, steepness
        )
        penalty -= earned
        store(r.bonus_slopes, step, i, slope)
    clear = splat(1.0)
    for i in range(len(plant.walls)):
        depth = minimum(intrusion(plant.walls[i], r.widths[i], tape, t + 1), 2.0)
        clear = minimum(clear, 2 - depth)
        penalty += k.wall_price * minimum(depth, 1.0) * (2 * depth - minimum(depth, 1.0))
    out = r.outcome[step]
    outcomes.predict(o, taps.outcomes, tape, t + 1, w.outcome_x, r.outcome_trace[step], out, w.net.units)
    going = maximum(1 - load(out, FAILURE) - load(out, GOAL), 0.0) * clear
    penalty += (1 - clear) * k.crash_price
    reward = going * (load(out, REWARD) - r.gauge.centre) * (1 / r.gauge.unit) - penalty
    for kind in range(FAILURE, GOAL + 1):
        reward += load(out, kind) * ending_value(o, kind, r.gauge, k)
    store(r.rewards, step, reward)
    store(r.going, step, going)
    store(r.weights, step + 1, maximum(load(r.weights, step) * going * k.discount, LEAST_WEIGHT))
