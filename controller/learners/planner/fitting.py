"""Fits the dynamics to the kept steps, over and over, a little at a time.

A round measures the plant's range, picks dictionary points, sums the steps, solves for each output,
and only then replaces the model in use. So the kernels' lengths, amplitudes and noise follow the data.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.model import regression
from controller.learners.model.regression import Regression, make_regression
from controller.learners.planner.dynamics import DETAIL, OWN, TREND, Dynamics, embed_kinds, predict
from controller.learners.planner.experience import (
    ACTION,
    ACTION_REWARD,
    ENDED,
    ENDINGS,
    HIGH,
    KEPT,
    LOW,
    NEXT,
    REWARD,
    SEEN,
    STATE,
    STATE_REWARD,
    Experience,
    change,
    spread,
)
from controller.numerics import dictionary as ald
from controller.numerics.compiling import inlined, merged
from controller.numerics.dictionary import POINTS, TILES, Dictionary, Embedding
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import below
from controller.numerics.simd import WIDTH
from protocol.spec import Spec

BEGIN, PICK, SUM, SOLVE = range(4)
STAGE, CURSOR, STEPS = range(3)
_CANDIDATES = 600
_LEAST_WEIGHT = 0.01
_LEAST_THRESHOLDS = (1e-4, 2e-3, 1e-4)


class Scratch(NamedTuple):
    x: Array
    phi: Array
    targets: Array


class Fit(NamedTuple):
    embedding: Embedding
    dictionary: Dictionary
    regression: Regression
    quotas: Array  # [kind] the most points in one of its groups
    thresholds: Array  # [kind] ν, which is raised until the quota lasts the round
    progress: Array  # [STAGE..STEPS]
    clear: Array  # [action, dimension, (steps that moved clear of its extremes, all steps)]
    walls: Array
    impacts: Array  # [dimension, side, other dimension, (Σ free x real, Σ free²)]
    scratch: Scratch


def make_fit(reserve: Reserve, spec: Spec, detail_points: int) -> Fit:
    n, width = spec.dimensions, ald.coordinates(spec)
    quotas = (min(WIDTH * max(width - 1, 1), 32), detail_points, min(WIDTH * (1 + width // 2), 32))
    capacity = quotas[TREND] + quotas[DETAIL] + quotas[OWN] * spec.actions
    dictionary = ald.make_dictionary(reserve, width, OWN + spec.actions, capacity, 0.0)
    slots = ald.slots(dictionary)
    return Fit(
        embedding=ald.make_embedding(reserve, spec, [1.0] * n),
        dictionary=dictionary,
        regression=make_regression(reserve, slots, n + 1),
        quotas=reserve.array(3, quotas, np.int64),
        thresholds=reserve.array(3, (1e-4, 1e-2, 1e-3)),
        progress=reserve.array(3, 0, np.int64),
        clear=reserve.array((spec.actions, n, 2)),
        walls=reserve.array((n, 2)),
        impacts=reserve.array((n, 2, n, 2)),
        scratch=Scratch(reserve.array((3, width)), reserve.array(slots), reserve.array(n + 1)),
    )


@inlined
def _begin(f: Fit, e: Experience) -> None:
    for i in range(len(e.periods)):
        if not e.periods[i]:
            f.embedding.low[i], f.embedding.scale[i] = e.extremes[i, LOW], math.sqrt(0.5) / spread(e, i)
    ald.empty(f.dictionary)
    f.clear[:] = 0.0
    f.impacts[:] = 0.0
    f.progress[STEPS] = e.counts[KEPT]


@inlined
def _group(kind: int, action: int) -> int:
    return kind + action if kind == OWN else kind


@inlined
def _pick(f: Fit, e: Experience, d: Dynamics, step: int) -> None:
    """Offer a step to the dictionary."""
    x, phi, _ = f.scratch
    action = int(e.labels[step, ACTION])
    embed_kinds(f.embedding, d.sharpness, e.states[step, STATE], x)
    for kind in (TREND, DETAIL, OWN):
        group = _group(kind, action)
        if f.dictionary.sizes[group] < f.quotas[kind]:
            unexplained = ald.features(f.dictionary, group, x[kind], phi)
            if unexplained > f.thresholds[kind]:
                tile = ald.admit(f.dictionary, group, x[kind], phi, unexplained) // WIDTH
                f.regression.kinds[tile * WIDTH : (tile + 1) * WIDTH] = kind
    for i in range(len(e.periods)):
        inside = e.extremes[i, LOW] < e.states[step, NEXT, i] < e.extremes[i, HIGH]
        f.clear[action, i, 0] += inside and change(e, step, i) != 0.0
        f.clear[action, i, 1] += 1.0


@inlined
def _adapt_thresholds(f: Fit) -> None:
    for kind in (TREND, DETAIL, OWN):
        full = False
        for action in range(len(f.clear)):
            full |= f.dictionary.sizes[_group(kind, action)] >= f.quotas[kind]
        f.thresholds[kind] = min(
            max(f.thresholds[kind] * (1.5 if full else 0.8), _LEAST_THRESHOLDS[kind]), 0.7
        )


@inlined
def _find_walls(f: Fit, e: Experience) -> None:
    """A wall is an extreme on which steps keep ending, in a dimension that isn't just a switch."""
    for i in range(len(e.periods)):
        moves = not e.periods[i]
        for action in range(len(f.clear)):
            moves &= f.clear[action, i, 0] >= 0.05 * f.clear[action, i, 1]
        for side in (LOW, HIGH):
            declared = abs(e.extremes[i, side] - e.declared[i, side]) < 1e-6 * spread(e, i)
            stops = moves and e.touches[i, side] >= (1 if declared else 3)
            f.walls[i, side] = e.extremes[i, side] if stops else (side - 0.5) * math.inf


@inlined
def _note_impact(f: Fit, e: Experience, step: int, free: Array) -> bool:
    """Whether a step ended at a wall. If so, compare it with `free`, where it would have led."""
    real, hit = e.states[step, NEXT], False
    for i in range(len(real)):
        for side in (LOW, HIGH):
            if real[i] == f.walls[i, side]:
                hit = True
                for j in range(len(real)):
                    if f.walls[j, LOW] < real[j] < f.walls[j, HIGH]:
                        f.impacts[i, side, j, 0] += free[j] * real[j]
                        f.impacts[i, side, j, 1] += free[j] * free[j]
    return hit


@inlined
def _sum(f: Fit, e: Experience, d: Dynamics, step: int, features: int) -> None:
    """Add a step to the regression. One that the model finds wild, such as a knock, counts for less."""
    x, phi, targets = f.scratch
    state, action, n = e.states[step, STATE], int(e.labels[step, ACTION]), len(e.periods)
    predict(d, state)
    expected = d.scratch.outcomes[action]
    e.numbers[step, ACTION_REWARD] = expected[n]
    if _note_impact(f, e, step, expected):
        return
    surprise = 1.0
    for i in range(n):
        targets[i] = change(e, step, i)
        if d.noise[i] > 0.0:
            surprise = max(surprise, ((state[i] + targets[i] - expected[i]) / (4 * d.noise[i])) ** 2)
    owed = e.numbers[step, REWARD] - e.numbers[step, STATE_REWARD]
    rare_ending = e.labels[step, ENDED] and 4 * e.counts[ENDINGS] < e.counts[SEEN]
    targets[n] = expected[n] if rare_ending else owed
    embed_kinds(f.embedding, d.sharpness, state, x)
    phi[:features] = 0.0
    for kind in (TREND, DETAIL, OWN):
        ald.features(f.dictionary, _group(kind, action), x[kind], phi)
    regression.include(f.regression, features, phi, targets, max(1.0 / surprise, _LEAST_WEIGHT))


@inlined
def _publish(f: Fit, e: Experience, d: Dynamics) -> None:
    source, r, n = f.dictionary, f.regression, len(e.periods)
    d.groups[:], d.size[0] = -1, source.used[POINTS]
    for group in range(len(source.sizes)):
        for output in range(n + 1):
            ald.coefficients(source, group, r.weights[output], r.weights[output])
        for member in range(ald.tile_count(source, group)):
            tile = source.members[group, member]
            d.groups[tile] = group
            for lane in range(WIDTH):
                for i in range(d.points.shape[1]):
                    d.points[tile, i, lane] = source.points[tile, i, lane]
                for output in range(n + 1):
                    d.alpha[tile, output, lane] = r.weights[output, tile * WIDTH + lane]
    for i in range(n):
        d.embedding.low[i], d.embedding.scale[i] = f.embedding.low[i], f.embedding.scale[i]
        d.noise[i] = math.sqrt(r.noise[i])
        for side in (LOW, HIGH):
            d.walls[i, side] = f.walls[i, side]
            for j in range(n):
                doubt = 100 * r.noise[j]  # Pulls the share towards 1 until it stands out from the noise.
                share = (f.impacts[i, side, j, 0] + doubt) / (f.impacts[i, side, j, 1] + doubt)
                d.rebounds[i, side, j] = share if -1.0 < share < 0.8 and not e.periods[j] else 1.0


@merged
def advance(f: Fit, e: Experience, d: Dynamics, rng: Array, budget: int) -> None:
    """Carry the round on for about `budget` nanoseconds, by a count of its arithmetic."""
    p, r, n = f.progress, f.regression, len(e.periods)
    while budget > 0:
        features, stage, cursor = f.dictionary.used[TILES] * WIDTH, p[STAGE], p[CURSOR]
        p[CURSOR] += 1
        if stage == BEGIN:
            _begin(f, e)
            p[STAGE], p[CURSOR] = PICK, 0
        elif stage == PICK and cursor < min(p[STEPS], _CANDIDATES):
            _pick(f, e, d, below(rng, p[STEPS]) if p[STEPS] > _CANDIDATES else cursor * 7919 % p[STEPS])
            budget -= 200 + features * features // 40
        elif stage == PICK:
            _adapt_thresholds(f)
            _find_walls(f, e)
            regression.forget(r, features)
            p[STAGE], p[CURSOR] = SUM, 0
        elif stage == SUM and cursor < p[STEPS]:
            _sum(f, e, d, cursor, features)
            budget -= 400 + features * features // 12
        elif stage == SUM:
            r.ridges[n, OWN] = max(r.ridges[n, OWN], 1.0)  # Leaves the tables first claim on the reward.
            p[STAGE], p[CURSOR] = SOLVE, 0
        elif cursor < (n + 1) * features:
            output, row = divmod(cursor, features)
            regression.solve_row(r, output, row)
            if row == features - 1:
                regression.reestimate(r, output, features)
            budget -= 50 + 8 * row + row * row // 12
        else:
            _publish(f, e, d)
            p[STAGE], budget = BEGIN, 0
