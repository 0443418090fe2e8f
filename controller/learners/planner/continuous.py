"""The planner on a continuous plant: its memory, and the parts that the control loop calls."""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.learners.exploration import DECAYS, Explorer, reward_unit
from controller.learners.planner import fitting
from controller.learners.planner.dynamics import Dynamics, make_dynamics, predict, stop_at_walls
from controller.learners.planner.experience import *
from controller.learners.planner.fitting import Fit, make_fit
from controller.learners.planner.lattice import *
from controller.learners.planner.outcomes import *
from controller.numerics.chance import below, generator, uniform
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve

PLAIN, BOLD = range(2)
TURN, WIPED, RECOUNTED = range(3)
BOLDNESS, HOPE, FOUND_AT, CLOCK, BASE, CHEER = range(6)
K = dict(rate=0.3, lam=0.8, rrate=0.3, tau=4.0, goal_tau=1.0, fade=3.0, jitter=0.03, here=0.25, hold=8, bold_share=0.75, noise=1.0, rbonus=1.0, cut=0.02, extra=0.2, floor=0.0, eps=0.05, jump=1.0, x1=0, x2=1, x3=5)
RATE, LAM, RRATE, TAU, GOAL_TAU, FADE, JITTER, HERE, HOLD, BOLD_SHARE, NOISE, RBONUS, CUT, EXTRA, FLOOR, EPS, JUMP, X1, X2, X3 = range(len(K))
W = [1, 1, 0.5, 0.25, 0.1, 0.02, 0.004, 0.0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.2, 0]


class Scratch(NamedTuple):
    state: Array
    spots: Array
    path: Array
    q: Array


class Memory(NamedTuple):
    experience: Experience
    dynamics: Dynamics
    fit: Fit
    lattice: Lattice
    outcomes: Outcomes
    values: Array
    mood: Array
    progress: Array
    rng: Array
    knobs: Array
    weights: Array
    discount: float
    episodic: bool
    scratch: Scratch


def build(reserve, spec, settings, seed):
    n = spec.dimensions
    fit = make_fit(reserve, spec, settings["capacity"])
    lattice = make_lattice(reserve, spec, settings["resolution"])
    length = settings["horizon"]
    return Memory(
        experience=make_experience(reserve, spec, settings["kept_steps"]),
        dynamics=make_dynamics(reserve, spec, fit.dictionary, settings["length_scale"]),
        fit=fit,
        lattice=lattice,
        outcomes=make_outcomes(reserve, lattice),
        values=reserve.array((2, node_count(lattice, 1))),
        mood=reserve.array(6, (1, 0, -1, 0, 0, 1)),
        progress=reserve.array(3, 0, np.int64),
        rng=generator(reserve, seed, 1),
        knobs=reserve.array(len(K), list(K.values())),
        weights=reserve.array(16, W),
        discount=settings["discount"],
        episodic=spec.episodic,
        scratch=Scratch(
            reserve.array(n), reserve.array((length + spec.actions) * (n + 1) * CORNER), reserve.array((length, 5)), reserve.array(spec.actions)
        ),
    )


@inlined
def _score(m, table, q, at):
    """Each action's value, from the outcomes just predicted. Their spots go to `at` onwards."""
    outcomes, corners = m.dynamics.scratch.outcomes, len(m.lattice.box) + 1
    best = 0
    for action in range(len(q)):
        locate(m.lattice, outcomes[action], m.scratch.spots, at)
        q[action] = m.mood[BASE + table] + outcomes[action, corners - 1] + read(m.values, table, m.scratch.spots, at, corners)
        at += corners * CORNER
        if q[action] > q[best]:
            best = action
    return best


@compiled
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    predict(m.dynamics, state)
    _score(m, PLAIN, ex.scratch.mean, 0)
    if with_deviation:
        ex.scratch.deviation[:] = 1.0


@compiled
def embolden(m: Memory, ex: Explorer, state: Array) -> None:
    if m.mood[BOLDNESS] > 0.0:
        q, e = ex.scratch.mean, m.experience
        best = _score(m, BOLD, q, 0)
        top = q[best] + abs(q[best]) + reward_unit(ex)
        for action in range(len(q)):
            if e.tries[action] < 1.0 + 0.5 * math.sqrt(e.counts[SEEN]):
                q[action] = top


@compiled
def foresee(m: Memory, state: Array, action: int) -> None:
    predict(m.dynamics, state)
    for i in range(len(state)):
        state[i] = m.dynamics.scratch.outcomes[action, i]
    stop_at_walls(m.dynamics, state)


@inlined
def _reframe(m):
    e, box = m.experience, m.lattice.box
    outgrown = e.counts[SEEN] == 1
    for i in range(len(box)):
        if not e.periods[i]:
            for side in (LOW, HIGH):
                out = 2 * side - 1.0
                edge = box[i, ORIGIN] + side / box[i, PER_WIDTH]
                room = m.mood[BOLDNESS] > 0.3 and out * (e.declared[i, side] - edge) > 0.0
                outgrown |= out * (e.extremes[i, side] - edge) * box[i, PER_WIDTH] > (-0.03 if room else 0.1)
    if outgrown:
        for i in range(len(box)):
            if not e.periods[i]:
                width, low, high = spread(e, i), e.extremes[i, LOW], e.extremes[i, HIGH]
                low = max(low - 0.3 * width, min(low, e.declared[i, LOW]) - 0.02 * width)
                high = min(high + 0.3 * width, max(high, e.declared[i, HIGH]) + 0.02 * width)
                box[i, ORIGIN], box[i, PER_WIDTH] = low, 1.0 / (high - low)
        m.progress[WIPED] = m.progress[RECOUNTED] = 0


@inlined
def _set_mood(m, ex):
    e, mood, k = m.experience, m.mood, m.knobs
    horizon = 1.0 / (1.0 - m.discount)
    worst, best, last = e.rewards[0, LOW], e.rewards[0, HIGH], e.rewards[1, HIGH]
    if worst > best:
        worst = best = 0.0
    clock = max(ex.progress[DECAYS], e.counts[SEEN] / 500)
    elapsed, mood[CLOCK] = clock - mood[CLOCK], clock
    hope = max(best * horizon, last)
    if m.episodic:
        hope = max(hope, 0.0)
    goal = last > best * horizon
    if goal:
        mood[BOLDNESS] *= math.exp(-elapsed / k[GOAL_TAU])
    elif e.counts[VARIED] or e.rewards[1, LOW] < best * horizon:
        mood[BOLDNESS] *= math.exp(-elapsed / k[TAU])
        hope = max(hope, (best + k[EXTRA] * (best - worst)) * horizon)
    else:
        hope = (best + reward_unit(ex)) * horizon
    if mood[BOLDNESS] < k[CUT]:
        mood[BOLDNESS] = 0.0
    mood[HOPE] = hope


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    e = m.experience
    step = e.counts[KEPT]
    if step == len(e.numbers):
        step = below(m.rng, len(e.numbers))
        for _ in range(3):
            other = below(m.rng, len(e.numbers))
            if e.numbers[other, VISITS] > e.numbers[step, VISITS]:
                step = other
    record(e, step, t)
    predict(m.dynamics, e.states[step, STATE])
    e.numbers[step, ACTION_REWARD] = m.dynamics.scratch.outcomes[t.action, len(t.state)]
    _reframe(m)
    _set_mood(m, ex)
    if step < m.progress[RECOUNTED]:
        count_visit(m.outcomes, m.lattice, e.states[step, NEXT])
    train(m.outcomes, m.lattice, e, step, 0.7)


@compiled
def _rollout(m: Memory) -> None:
    e, d, g, k, rng = m.experience, m.dynamics, m.lattice, m.knobs, m.rng
    state, spots, path, q = m.scratch
    n = len(state)
    size = (n + 1) * CORNER
    table = BOLD if m.mood[BOLDNESS] > 0.0 and uniform(rng) < k[BOLD_SHARE] else PLAIN
    here = uniform(rng) < k[HERE]
    step = e.counts[NEWEST] if here else below(rng, e.counts[KEPT])
    if not here:
        other = below(rng, e.counts[KEPT])
        if e.numbers[other, VISITS] < e.numbers[step, VISITS]:
            step = other
    jitter = k[JITTER] * uniform(rng) ** 2 * (0.2 if here else 3.0)
    for i in range(n):
        state[i] = e.states[step, NEXT if here and not e.labels[step, ENDED] else STATE, i] + jitter * (2 * uniform(rng) - 1) / g.box[i, PER_WIDTH]
        state[i] = min(max(state[i], d.walls[i, LOW]), d.walls[i, HIGH])
    held, hold = below(rng, len(q)), 1 + int(k[HOLD] * uniform(rng) ** 2)
    length, ahead = 0, 0.0
    while True:
        predict(d, state)
        best = _score(m, table, q, length * size)
        ahead = q[best]
        if length == len(path):
            break
        if hold == 0 and uniform(rng) < k[EPS]:
            held, hold = below(rng, len(q)), 1
        action = held if hold > 0 else best
        hold = max(hold - 1, 0)
        for at in range(length * size, (length + 1) * size, WIDTH):
            store(spots, at, load(spots, at + action * size))
        for i in range(n):
            state[i] = d.scratch.outcomes[action, i] + d.noise[i] * k[NOISE] * 3.46 * (uniform(rng) - 0.5)
        stop_at_walls(d, state)
        for i in range(n):
            if not e.periods[i]:
                state[i] = min(max(state[i], g.box[i, ORIGIN]), g.box[i, ORIGIN] + 1.0 / g.box[i, PER_WIDTH])
        reward, going = expect(m.outcomes, g, e, state)
        if table == BOLD:
            beyond = 0.0
            for i in range(n):
                if not e.periods[i]:
                    beyond = max(beyond, max(state[i] - min(e.extremes[i, HIGH], e.declared[i, HIGH] + 1e30), e.extremes[i, LOW] - state[i]) * g.box[i, PER_WIDTH])
            new = min((k[X3] * beyond + novelty(m.outcomes, g, m.weights, 0, k[FADE])) * m.mood[BOLDNESS] * k[JUMP], 1.0)
            if going == 1.0:
                reward += k[RBONUS] * (e.rewards[0, HIGH] - reward) * novelty(m.outcomes, g, m.weights, 8, k[FADE])
            new *= going
            reward += new * (m.mood[HOPE] - reward)
            going *= 1.0 - new
        path[length, 0], path[length, 1] = reward, going * m.discount
        path[length, 2], path[length, 3], path[length, 4] = d.scratch.outcomes[action, n], q[best], action == best
        length += 1
        if going < 0.02:
            break
    for t in range(length - 1, -1, -1):
        target = path[t, 0] + path[t, 1] * ahead
        error = target - m.mood[BASE + table] - read(m.values, table, spots, t * size, n + 1)
        shift(m.values, table, spots, t * size, n + 1, k[RATE] * error)
        ahead = path[t, 2] + target - (1.0 - k[LAM]) * (1.0 - k[RATE]) * error
        if not path[t, 4]:
            ahead = max(ahead, path[t, 3]) if k[X1] else path[t, 3]


@compiled
def plan(m: Memory, ex: Explorer) -> None:
    e, p = m.experience, m.progress
    if not e.counts[KEPT]:
        return
    nodes = m.outcomes.tables.shape[1]
    if p[WIPED] < nodes:
        start, p[WIPED] = p[WIPED], min(p[WIPED] + 16384, nodes)
        m.outcomes.tables[:, start : p[WIPED]] = 0.0
        m.values[:, start : p[WIPED]] = 0.0
        lo, hi = (e.rewards[0, LOW], e.rewards[0, HIGH]) if e.counts[SEEN] > e.counts[ENDINGS] else (0.0, 0.0)
        m.mood[BASE + BOLD] = m.mood[HOPE]
        m.mood[BASE] = hi / (1.0 - m.discount)
        m.mood[BASE] += m.knobs[X2] * ((max(m.mood[BASE], 0.0) if m.episodic else m.mood[BASE]) - m.mood[BASE])
        return
    backlog = e.counts[KEPT] - p[RECOUNTED]
    for _ in range(min(backlog, 64)):
        count_visit(m.outcomes, m.lattice, e.states[p[RECOUNTED], NEXT])
        train(m.outcomes, m.lattice, e, p[RECOUNTED], 0.7)
        p[RECOUNTED] += 1
    if backlog > 8:
        return
    p[TURN] += 1
    if p[TURN] % 4 == 1:
        fitting.advance(m.fit, e, m.dynamics, m.rng, 8000 * len(e.periods) + 4000)
    elif p[TURN] % 8 == 2:
        for _ in range(48):
            train(m.outcomes, m.lattice, e, pick_step(e, m.rng), m.knobs[RRATE])
    else:
        _rollout(m)
