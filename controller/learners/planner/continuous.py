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
BOLDNESS, HOPE, FOUND_AT, CLOCK, BASE, _, CHEER, MISS, AGE, KEEN = range(10)
K = dict(rate=0.1, lam=0.8, rrate=0.3, tau=2.5, goal_tau=1.0, fade=3.0, jitter=0.03, here=0.25, hold=8, bold_share=0.75, noise=1.0, rbonus=1.0, cut=0.05, extra=0.2, floor=500, eps=0.05, jump=1.0, x1=1, x2=0, x3=5, over=3, tau2=4, anneal=4000, top=0.7, miss=10, eta=0.05, target=0.02, least=1, recent=0, power=0, clamp=1, shake=0.25, slip=0, asym=1)
RATE, LAM, RRATE, TAU, GOAL_TAU, FADE, JITTER, HERE, HOLD, BOLD_SHARE, NOISE, RBONUS, CUT, EXTRA, FLOOR, EPS, JUMP, X1, X2, X3, OVER, TAU2, ANNEAL, TOP, MISSK, ETA, TARGET, LEAST, RECENT, POWER, CLAMP, SHAKE, SLIP, ASYM = range(len(K))
W = [1, 1, 0.5, 0.25, 0.1, 0.03, 0.01, 0.003, 0, 0, 0, 0, 0.3, 0.3, 0.3, 0.3]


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
        values=reserve.array((4, node_count(lattice, 1))),
        mood=reserve.array(10, (1, 0, -1, 0, 0, 0, 1, 0, 0, 1)),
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
    elif not e.counts[VARIED] and best <= 0.0 and e.rewards[1, LOW] < best * horizon:
        mood[BOLDNESS] *= math.exp(-elapsed / (2 * k[TAU]))
        hope = max(hope, 2 * best * horizon - e.rewards[1, LOW])
    elif e.counts[VARIED] or e.rewards[1, LOW] < best * horizon:
        mood[BOLDNESS] *= math.exp(-elapsed / k[TAU])
        hope = max(hope, (best + k[EXTRA] * (best - worst)) * horizon)
    else:
        hope = (best + reward_unit(ex)) * horizon
    if mood[BOLDNESS] < k[CUT]:
        mood[BOLDNESS] = 0.0
        mood[CHEER] *= math.exp(-elapsed / k[TAU2])
        if mood[CHEER] < 0.01 or mood[MISS] == 0.0:
            mood[CHEER] = 0.0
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
    train(m.outcomes, m.lattice, e, step, 0.7, 0.0)
    if m.progress[RECOUNTED] >= e.counts[KEPT] - 1:
        met = min(m.mood[KEEN] * novelty(m.outcomes, m.lattice, m.weights, 0, m.knobs[FADE]), 1.0)
        m.mood[KEEN] = min(max(m.mood[KEEN] * math.exp(m.knobs[ETA] * (m.knobs[TARGET] - met)), m.knobs[LEAST]), 1000.0)
    if step < m.progress[RECOUNTED]:
        count_visit(m.outcomes, m.lattice, e.states[step, NEXT])
    if not e.labels[step, ENDED]:
        miss = t.reward - e.numbers[step, ACTION_REWARD] - e.numbers[step, STATE_REWARD]
        m.mood[MISS] += (miss * miss - m.mood[MISS]) * max(1.0 / e.counts[SEEN], 0.001)


@compiled
def _rollout(m: Memory) -> None:
    e, d, g, k, rng = m.experience, m.dynamics, m.lattice, m.knobs, m.rng
    state, spots, path, q = m.scratch
    n = len(state)
    size = (n + 1) * CORNER
    table = BOLD if m.mood[BOLDNESS] > 0.0 and uniform(rng) < k[BOLD_SHARE] else PLAIN
    here = uniform(rng) < k[HERE]
    step = e.counts[NEWEST] if here else below(rng, e.counts[KEPT])
    if not here and uniform(rng) >= k[RECENT]:
        other = below(rng, e.counts[KEPT])
        if e.numbers[other, VISITS] < e.numbers[step, VISITS]:
            step = other
    jitter = k[JITTER] * uniform(rng) ** 2 * (0.2 if here else 3.0)
    for i in range(n):
        state[i] = e.states[step, NEXT if here and not e.labels[step, ENDED] else STATE, i] + jitter * (2 * uniform(rng) - 1) / g.box[i, PER_WIDTH]
        state[i] = min(max(state[i], d.walls[i, LOW]), d.walls[i, HIGH])
    held, hold = below(rng, len(q)), 1 + int(k[HOLD] * uniform(rng) ** 2)
    length, ahead = 0, 0.0
    shake = k[SHAKE] if e.rewards[1, LOW] < e.rewards[0, HIGH] / (1.0 - m.discount) else k[SLIP]
    cheer = m.mood[CHEER] * k[MISSK] * math.sqrt(m.mood[MISS])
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
            state[i] = d.scratch.outcomes[action, i] + (d.noise[i] * k[NOISE] + shake * abs(d.scratch.outcomes[0, i] - d.scratch.outcomes[-1, i])) * 3.46 * (uniform(rng) - 0.5)
        stop_at_walls(d, state)
        for i in range(n):
            if not e.periods[i]:
                state[i] = min(max(state[i], g.box[i, ORIGIN]), g.box[i, ORIGIN] + 1.0 / g.box[i, PER_WIDTH])
        reward, going = expect(m.outcomes, g, e, state)
        if going == 1.0 and cheer > 0.0:
            reward += min(max(e.rewards[0, HIGH] - reward, 0.0), cheer * novelty(m.outcomes, g, m.weights, 8, k[RBONUS]))
        if table == BOLD:
            beyond = 0.0
            for i in range(n):
                if not e.periods[i]:
                    beyond = max(beyond, max(state[i] - min(e.extremes[i, HIGH], e.declared[i, HIGH] + 1e30), e.extremes[i, LOW] - state[i]) * g.box[i, PER_WIDTH])
            new = min((k[X3] * beyond + m.mood[KEEN] * novelty(m.outcomes, g, m.weights, 0, k[FADE])) * m.mood[BOLDNESS] * k[JUMP], 1.0)
            new *= going
            reward += new * (m.mood[HOPE] - reward)
            going *= 1.0 - new
        path[length, 0], path[length, 1] = reward, going * m.discount
        path[length, 2], path[length, 3], path[length, 4] = d.scratch.outcomes[action, n], q[best], action == best
        length += 1
        if going < 0.02:
            break
    m.mood[AGE] += 1
    ceiling = m.mood[HOPE] if table else max(e.rewards[0, HIGH] / (1.0 - m.discount), e.rewards[1, HIGH] + max(e.rewards[0, HIGH], 0.0) / (1.0 - m.discount) * (e.rewards[1, HIGH] > e.rewards[0, HIGH] / (1.0 - m.discount)))
    nodes = m.values.shape[1]
    part = int(m.mood[AGE]) % 64
    for row in (PLAIN, BOLD):
        keep = math.exp(-64 / (k[FLOOR] if row else k[ANNEAL]))
        wear = m.values[2 + row, part * nodes // 64 : (part + 1) * nodes // 64]
        for i in range(len(wear)):
            wear[i] = wear[i] * keep + 1e-30
    for t in range(length - 1, -1, -1):
        target = path[t, 0] + path[t, 1] * (min(ahead, ceiling) if k[CLAMP] else ahead)
        error = target - m.mood[BASE + table] - read(m.values, table, spots, t * size, n + 1)
        rate = teach(m.values, table, spots, t * size, n + 1, error * (k[ASYM] if error > 0 else 1.0), k[TOP], k[RATE], k[POWER])
        ahead = path[t, 2] + target - (1.0 - k[LAM]) * (1.0 - rate) * error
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
        m.mood[AGE] = 0
        m.mood[BASE + BOLD] = m.mood[HOPE]
        m.mood[BASE] = hi / (1.0 - m.discount)
        m.mood[BASE] += m.knobs[X2] * ((max(m.mood[BASE], 0.0) if m.episodic else m.mood[BASE]) - m.mood[BASE])
        return
    backlog = e.counts[KEPT] - p[RECOUNTED]
    for _ in range(min(backlog, 64)):
        count_visit(m.outcomes, m.lattice, e.states[p[RECOUNTED], NEXT])
        train(m.outcomes, m.lattice, e, p[RECOUNTED], 0.7, 0.0)
        p[RECOUNTED] += 1
    if backlog > 8:
        return
    p[TURN] += 1
    if p[TURN] % 4 == 1:
        fitting.advance(m.fit, e, m.dynamics, m.rng, 8000 * len(e.periods) + 4000)
    elif p[TURN] % 8 == 2:
        for _ in range(48):
            train(m.outcomes, m.lattice, e, pick_step(e, m.rng), m.knobs[RRATE], m.knobs[OVER] * uniform(m.rng))
    else:
        _rollout(m)
