"""The planner on a continuous plant: the parts that the control loop calls, and whose turn it is."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.planner import optimism as mood
from controller.learners.planner.dynamics import make_dynamics, predict, stop_at_walls
from controller.learners.planner.experience import (
    ACTION_REWARD,
    ENDED,
    HIGH,
    KEPT,
    LOW,
    SEEN,
    STATE,
    STATE_REWARD,
    is_glitch,
    make_experience,
    place_for_step,
    record,
    spread,
)
from controller.learners.planner.fitting import Fit, advance, make_fit
from controller.learners.planner.lattice import ORIGIN, PER_WIDTH, locate, make_lattice
from controller.learners.planner.optimism import BROAD, HOPE, is_bold
from controller.learners.planner.outcomes import count_visit, make_outcomes, pick_step, train
from controller.learners.planner.rollout import World, broad_novelty, make_path, rollout
from controller.learners.planner.values import BOLD, PLAIN, make_values, score
from controller.numerics.compiling import compiled, inlined, merged
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import generator, uniform
from protocol.spec import Spec

TURN, WIPED, RECOUNTED, STARVED = range(4)
_NODES_WIPED, _STEPS_REPLAYED = 8192, 48  # In one slice.
_FIRST_RATE, _REPLAY_RATE = 0.7, 0.3


class Memory(NamedTuple):
    world: World
    fit: Fit
    progress: Array  # [TURN..STARVED]; STARVED counts the steps since the last slice


def build(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], seed: int) -> Memory:
    fit = make_fit(reserve, spec, settings["detail_points"])
    lattice = make_lattice(reserve, spec, settings["resolution"])
    world = World(
        experience=make_experience(reserve, spec, settings["kept_steps"]),
        dynamics=make_dynamics(reserve, spec, fit.dictionary, settings["length_scale"]),
        lattice=lattice,
        outcomes=make_outcomes(reserve, lattice),
        values=make_values(reserve, lattice),
        mood=mood.make_mood(reserve, spec, settings["curiosity"], settings["discount"]),
        rng=generator(reserve, seed, 1),
        scratch=make_path(reserve, spec, settings["horizon"]),
    )
    return Memory(world, fit, reserve.array(4, 0, np.int64))


@compiled
def _score(w: World, table: int, q: Array) -> int:
    return score(w.values, w.lattice, table, w.dynamics.scratch.outcomes, w.scratch.spots, 0, q)


@merged
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    """An action's deviation is what it could gain at best, times how new the place is that it leads to."""
    w, (mean, deviation, _) = m.world, ex.scratch
    predict(w.dynamics, state)
    _score(w, PLAIN, mean)
    if with_deviation:
        for action in range(len(mean)):
            locate(w.lattice, w.dynamics.scratch.outcomes[action], w.outcomes.scratch.spot, 0)
            unknown = broad_novelty(w) / w.mood.weights[BROAD].sum()
            deviation[action] = unknown * max(w.mood.levels[HOPE] - mean[action], reward_unit(ex))


@inlined
def add_optimism(m: Memory, ex: Explorer, state: Array) -> None:
    """Follow the bold table, but first try any action that the model has seen too little of."""
    w, q = m.world, ex.scratch.mean
    if is_bold(w.mood):
        top = q[_score(w, BOLD, q)]
        for action in range(len(q)):
            if w.experience.tries[action] < 1.0 + 0.5 * math.sqrt(w.experience.counts[SEEN]):
                q[action] = top + abs(top) + reward_unit(ex)


@inlined
def predict_state(m: Memory, state: Array, action: int) -> None:
    d = m.world.dynamics
    predict(d, state)
    for i in range(len(state)):
        state[i] = d.scratch.outcomes[action, i]
    stop_at_walls(d, state)


@inlined
def _outgrown(w: World) -> bool:
    """Whether the plant is well outside the lattice, or is exploring and needs room to go further."""
    e, box = w.experience, w.lattice.box
    outgrown = e.counts[SEEN] == 1
    for i in range(len(box)):
        for side in (LOW, HIGH):
            outward, edge = 2.0 * side - 1.0, box[i, ORIGIN] + side / box[i, PER_WIDTH]
            allowed = -0.03 if is_bold(w.mood) and outward * (e.declared[i, side] - edge) > 0.0 else 0.1
            outgrown |= (
                not e.periods[i] and outward * (e.extremes[i, side] - edge) * box[i, PER_WIDTH] > allowed
            )
    return bool(outgrown)


@inlined
def _reframe(m: Memory) -> None:
    """Lay the lattice over the range that the plant has covered. Its tables must then be learned anew."""
    w, e = m.world, m.world.experience
    for i in range(len(e.periods)):
        if not e.periods[i]:
            width, low, high = spread(e, i), e.extremes[i, LOW], e.extremes[i, HIGH]
            low = max(low - 0.3 * width, min(low, e.declared[i, LOW]) - 0.02 * width)
            high = min(high + 0.3 * width, max(high, e.declared[i, HIGH]) + 0.02 * width)
            w.lattice.box[i, ORIGIN], w.lattice.box[i, PER_WIDTH] = low, 1.0 / (high - low)
    w.values.bases[PLAIN], w.values.bases[BOLD] = mood.best_for_ever(w.mood, e), w.mood.levels[HOPE]
    m.progress[WIPED] = m.progress[RECOUNTED] = 0


@merged
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """Keep the step. The rest is left to `plan`."""
    w, e = m.world, m.world.experience
    if is_glitch(e, t):
        return
    step = place_for_step(e, w.rng)
    if t.discount:
        mood.note_reward(w.mood, e, t.reward)
    record(e, step, t)
    if mood.revise(w.mood, e, ex) or _outgrown(w):
        _reframe(m)
    predict(w.dynamics, e.states[step, STATE])
    e.numbers[step, ACTION_REWARD] = w.dynamics.scratch.outcomes[t.action, -1]
    train(w.outcomes, w.lattice, e, step, _FIRST_RATE, 0.0)
    if m.progress[RECOUNTED] >= e.counts[KEPT] - 1:
        mood.note_novelty(w.mood, broad_novelty(w))
    if not e.labels[step, ENDED]:
        mood.note_miss(w.mood, e, t.reward - e.numbers[step, ACTION_REWARD] - e.numbers[step, STATE_REWARD])
    if step <= m.progress[RECOUNTED]:
        count_visit(w.outcomes, w.lattice, e, step)
        m.progress[RECOUNTED] = max(m.progress[RECOUNTED], step + 1)
    m.progress[STARVED] += 1


@inlined
def starved(m: Memory) -> bool:
    return bool(m.progress[STARVED] > 16)


@merged
def plan(m: Memory, ex: Explorer) -> None:
    """After a new frame, clear and refill the tables. Otherwise fit, replay and rollout in turn."""
    w, e, p = m.world, m.world.experience, m.progress
    p[STARVED] = 0
    if not e.counts[KEPT]:
        return
    if p[WIPED] < w.outcomes.tables.shape[1]:
        start, p[WIPED] = p[WIPED], p[WIPED] + _NODES_WIPED
        for tables in (w.outcomes.tables, w.values.tables, w.values.wear):
            tables[:, start : p[WIPED]] = 0.0
        p[RECOUNTED] = 0
    elif p[RECOUNTED] < e.counts[KEPT]:
        start, p[RECOUNTED] = p[RECOUNTED], min(p[RECOUNTED] + _STEPS_REPLAYED, e.counts[KEPT])
        for step in range(start, p[RECOUNTED]):
            count_visit(w.outcomes, w.lattice, e, step)
            train(w.outcomes, w.lattice, e, step, _FIRST_RATE, 0.0)
    else:
        p[TURN] += 1
        if p[TURN] % 4 == 1:
            advance(m.fit, e, w.dynamics, w.rng, 4000 + 8000 * len(e.periods))
        elif p[TURN] % 8 == 2:
            for _ in range(_STEPS_REPLAYED):
                train(w.outcomes, w.lattice, e, pick_step(e, w.rng), _REPLAY_RATE, 2.0 * uniform(w.rng))
        else:
            rollout(w)
