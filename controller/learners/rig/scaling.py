"""The scales that follow the data, and so free the learner of the plant's units and of its tick's length."""

import math
from typing import Any

from controller.learners.rig import dynamics, settling
from controller.learners.rig.experience import Experience
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.outcomes import FAILURE, GOAL, REWARD
from controller.learners.rig.policy import LONGEST_STRIDE, Policy
from controller.learners.rig.rollouts import HORIZON
from controller.learners.rig.taps import blend_scale, measure_taps
from controller.learners.rig.workspace import Parameters, Workspace
from controller.numerics.batch import LANES, load, minimum, total
from controller.numerics.compiling import compiled, inlined
from controller.numerics.rng import below

MEASURED_STEPS = 4
"""Scales are taken from the first few steps of rollouts, which are still near the data."""
LEAST_RATE = 0.003
"""At which a scale follows its data."""
REACH_RATE = 0.1
WILD_LEAP = 6.0
"""A reading that moves by this many of its spreads in a tick is wild."""
NARROWEST = 0.1
"""Setpoints near a limit can narrow its price to this share of its usual width."""
SHORTEST_EPISODE, LONGEST_EPISODE = 200.0, 500.0
"""In steps, as far as exploring goes."""
LEAST_DITHER = 0.003


@inlined
def level_scale(p: Parameters, w: Workspace, dimension: int) -> Any:
    """The centre and spread of a reading in the kept steps."""
    taps = p.taps.outcomes
    for i in range(len(taps)):
        if taps[i].near == dimension and taps[i].far == p.plant.zero:
            break
    return w.outcomes.scales[i]


@compiled
def _spread(p: Parameters, w: Workspace, dimension: int) -> float:
    return float(p.plant.periods[dimension] / 4 or level_scale(p, w, dimension).spread)


@inlined
def _rate(batches: int) -> float:
    """It forgets the first batches, which came from a poor model."""
    return max(4.0 / (batches + 3), LEAST_RATE)


@compiled
def measure(p: Parameters, w: Workspace) -> None:
    """The policy's inputs and the rewards take their scales from the rollouts, where they are used."""
    r, o, s, step = w.rollouts, w.outcomes, w.schedule, below(w.rng, MEASURED_STEPS)
    gauge, scale = r.gauge, r.reward_scale[0]
    if o.state.searching != s.searching:
        s.searching, gauge.batches = o.state.searching, 0
    s.updates, gauge.batches = s.updates + 1, gauge.batches + 1
    measure_taps(p.taps.policy, w.scales, r.tape, WINDOW + step, _rate(s.updates))
    blend_scale(scale, load(r.outcome, step, REWARD), True, _rate(gauge.batches))
    gauge.centre, unit = scale.centre, max(scale.spread, 1e-4 * abs(scale.centre))
    for kind in range(FAILURE, GOAL + 1):
        ending = o.endings[kind]
        unit = max(unit, ending.seen * abs(ending.reward * (1 - p.tuning.discount) - gauge.centre))
    gauge.unit = unit or 1.0


@inlined
def _reach(p: Parameters, w: Workspace, steps: int) -> float:
    """How much of its range the reading that moved most has crossed, of those that follow a setpoint."""
    plant, tape, reach = p.plant, w.rollouts.tape, 0.0
    for n in range(len(plant.follows) or len(plant.readings)):
        i = plant.follows[n].reading if len(plant.follows) else plant.readings[n]
        span = 4 * _spread(p, w, i)
        if span:
            moved = abs(load(tape, WINDOW + steps, i) - load(tape, WINDOW, i))
            reach = max(reach, total(minimum(moved / span, 1.0)) / LANES)
    return reach


@compiled
def revise_stride(p: Parameters, w: Workspace) -> None:
    """After rollouts at full drive. They must be long enough to take the plant a good way."""
    s, least, stride = w.schedule, p.tuning.least_reach, w.dynamics.shape.stride
    s.reach += REACH_RATE * (_reach(p, w, HORIZON) - s.reach)
    s.half_reach += REACH_RATE * (_reach(p, w, HORIZON // 2) - s.half_reach)
    if 1.5 * s.half_reach < s.reach < least and stride < LONGEST_STRIDE:  # It is still on its way.
        w.fit.progress.stride = 2 * stride
    elif s.half_reach > 1.5 * least and stride > 1:
        w.fit.progress.stride = stride // 2
    if w.fit.progress.stride != stride:
        s.reach, s.half_reach = 1.5 * least, least


@compiled
def revise_bounds(p: Parameters, e: Experience, policy: Policy, w: Workspace) -> None:
    """What is a wild leap, and where a limit's price starts: early at first, but beyond every setpoint."""
    plant, k = p.plant, p.tuning
    newness = math.exp(-((e.counts.seen / policy.style.stride / k.margin_steps) ** 2))
    for i in plant.readings:
        policy.leaps[i] = WILD_LEAP * _spread(p, w, i) * (e.counts.rows > 2 * WINDOW)
    for i in range(len(plant.walls)):
        wall = plant.walls[i]
        width = wall.width * (1 + wall.declared * k.first_margin * newness)
        for j in range(len(plant.follows)):
            if plant.follows[j].reading == wall.dimension:
                room = wall.limit - e.setpoints[j].high if wall.side > 0 else e.setpoints[j].low - wall.limit
                width = min(max(room, NARROWEST * wall.width), width)
        w.rollouts.widths[i] = width


@compiled
def revise_settling(p: Parameters, policy: Policy, w: Workspace) -> None:
    follows = p.plant.follows
    for i in range(len(follows)):
        noise = dynamics.noise(w.dynamics, follows[i].modelled)
        w.rollouts.error_prices[i] = price = settling.error_price(
            w.outcomes, p.taps.outcomes, p.plant, i, noise
        )
        policy.noises[i] = noise if price else 0.0


@compiled
def pace_exploring(p: Parameters, counts: Any, style: Any) -> None:
    """The dither fades as the steps that still count add up, so it comes back after a change."""
    k, steps = p.tuning, counts.seen / style.stride
    usual = steps / (counts.episodes - 1) if counts.episodes > 1 else LONGEST_EPISODE
    episode = min(max(usual, SHORTEST_EPISODE), LONGEST_EPISODE) * style.stride
    old = counts.changed_at
    age = (counts.rows - old + max(counts.old_weight * old, min(old, episode))) / episode
    size = k.dither * min(counts.seen / k.dither_ramp, 1.0) * math.exp(-k.dither_fade * age * age)
    style.dither = size if size > LEAST_DITHER else 0.0
    style.authority = max(style.authority, min(steps / k.authority_ramp, 1.0) ** k.authority_power)
