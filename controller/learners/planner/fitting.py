"""Fits the dynamics to the kept steps, over and over, a little at a time.

A round measures the plant's range, picks dictionary points, sums the steps, solves for each output,
and only then replaces the model in use. So the kernels' lengths, amplitudes and noise follow the data.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.base import Memory
from controller.learners.model import regression
from controller.learners.model.regression import Regression, make_regression
from controller.learners.planner.dynamics import DETAIL, KINDS, OWN, TREND, embed_kinds, predict
from controller.learners.planner.experience import change, is_stale, spread
from controller.learners.planner.tuning import FIRST_THRESHOLDS, LEAST_THRESHOLDS, Tuning
from controller.learners.planner.walls import (
    Walls,
    find_walls,
    make_walls,
    note_guess,
    note_impact,
    note_move,
    publish_walls,
)
from controller.numerics import dictionary as ald
from controller.numerics.compiling import compiled, inlined
from controller.numerics.dictionary import Dictionary, Embedding
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below
from controller.numerics.simd import WIDTH, load, store
from protocol.spec import Spec

BEGIN, PICK, SUM, SOLVE = 0, 1, 2, 3
"""The stages of a round."""
_ROUND = columns(
    stage=int,
    cursor=int,  # How far the stage has got.
    steps=int,  # How many were kept when the round began.
    outdated=int,  # Whether the model in use is from before the plant changed, and so no judge of a step.
)
_SHUFFLE = 7919  # A prime, whose multiples go through a few steps in a scattered order.
# The nanoseconds that a piece of work is reckoned at: a fixed part, and one for this many squared features.
_PICK_NS, _PICK_SQUARES = 200, 40
_SUM_NS, _SUM_SQUARES = 400, 12
_ROW_NS, _ROW_FEATURE_NS, _ROW_SQUARES = 50, 8, 12


class Scratch(NamedTuple):
    x: Array
    phi: Array  # [slot of the dictionary]
    features: Array  # The same, in the regression's order: each action's own, the trend, and the detail
    targets: Array


class Fit(NamedTuple):
    parameters: Array  # [kind] its quota: the most points in one of its groups
    embedding: Embedding
    dictionary: Dictionary
    regression: Regression
    thresholds: Array  # [kind] ν, which is raised until the quota lasts the round
    round: Record
    walls: Walls
    scratch: Scratch


def make_fit(reserve: Reserve, spec: Spec, detail_points: int, tuning: Tuning) -> Fit:
    n, width = spec.dimensions, ald.coordinates(spec)
    trend, own = (min(WIDTH * tiles, tuning.broad_points) for tiles in (max(width - 1, 1), 1 + width // 2))
    capacity = trend + detail_points + own * spec.actions
    largest = max(trend, detail_points, own)
    dictionary = ald.make_dictionary(reserve, width, OWN + spec.actions, capacity, 0.0, largest)
    kinds = np.repeat((OWN, TREND, DETAIL), (own * spec.actions, trend, -(-detail_points // WIDTH) * WIDTH))
    vectors = (reserve.array(length) for length in (ald.slots(dictionary), len(kinds), n + 1))
    return Fit(
        parameters=reserve.array(KINDS, (trend, detail_points, own), np.int64),
        embedding=ald.make_embedding(reserve, spec, [1.0] * n),
        dictionary=dictionary,
        regression=make_regression(reserve, kinds, n + 1, blocks=(spec.actions, own)),
        thresholds=reserve.array(KINDS, FIRST_THRESHOLDS),
        round=reserve.record(_ROUND),
        walls=make_walls(reserve, spec),
        scratch=Scratch(reserve.array((KINDS, width)), *vectors),
    )


@inlined
def _begin(m: Memory, f: Fit) -> None:
    for i in range(len(f.embedding.low)):
        if not m.parameters.bounds[i].period:
            f.embedding.low[i], f.embedding.scale[i] = (
                m.experience.extremes[i].low,
                math.sqrt(0.5) / spread(m, i),
            )
    ald.empty(f.dictionary)
    f.walls.moves[:] = f.walls.tries[:] = f.walls.products[:] = f.walls.squares[:] = 0.0
    f.round.steps = m.experience.counts.kept


@inlined
def _group(kind: int, action: int) -> int:
    return kind + action if kind == OWN else kind


@inlined
def _first_feature(f: Fit, group: int) -> int:
    if group >= OWN:
        return int((group - OWN) * f.parameters[OWN])
    return int(f.regression.parameters.shared + (group == DETAIL) * f.parameters[TREND])


@inlined
def _has_room(f: Fit, kind: int, action: int) -> bool:
    return bool(f.dictionary.sizes[_group(kind, action)] < f.parameters[kind])


@compiled
def _pick(m: Memory, f: Fit, row: int) -> None:
    """Offer a step to the dictionary."""
    x, phi, action = f.scratch.x, f.scratch.phi, m.experience.steps[row].action
    embed_kinds(f.embedding, m.policy.dynamics.sharpness, m.experience.states[row], x)
    for kind in (TREND, DETAIL, OWN):
        if _has_room(f, kind, action):
            unexplained = ald.features(f.dictionary, _group(kind, action), x[kind], phi)
            if unexplained > f.thresholds[kind]:
                ald.admit(f.dictionary, _group(kind, action), x[kind], phi, unexplained)
    note_move(m, f.walls, row)


@inlined
def _adapt_thresholds(m: Memory, f: Fit) -> None:
    tuning = m.parameters.tuning
    for kind in (TREND, DETAIL, OWN):
        room = True
        for action in range(len(m.experience.actions)):
            room &= _has_room(f, kind, action)
        threshold = f.thresholds[kind] * (tuning.threshold_fall if room else tuning.threshold_rise)
        f.thresholds[kind] = min(max(threshold, LEAST_THRESHOLDS[kind]), tuning.most_threshold)


@compiled
def predict_step(m: Memory, row: int) -> float:
    """Ask the model of a kept step. Return its largest squared error, where over 1 is a surprise."""
    e, d, step = m.experience, m.policy.dynamics, m.experience.steps[row]
    predict(d, e.states[row])
    expected, surprise = d.scratch.outcomes[step.action], 0.0
    m.workspace.estimates[row].action_reward = expected[-1]
    for i in range(len(d.noise)):
        if step.guessed:
            e.next_states[row, i] = expected[i]
        if d.noise[i] > 0.0:
            error = e.states[row, i] + change(m, row, i) - expected[i]
            surprise = max(surprise, (error / (m.parameters.tuning.surprise * d.noise[i])) ** 2)
    return surprise


@compiled
def _sum(m: Memory, f: Fit, row: int, features: int) -> None:
    """Add a step to the regression. One that surprises the model, such as a knock, counts for less."""
    tuning, e, d, step = m.parameters.tuning, m.experience, m.policy.dynamics, m.experience.steps[row]
    x, phi, targets, action = f.scratch.x, f.scratch.phi, f.scratch.targets, step.action
    surprise, expected = predict_step(m, row), d.scratch.outcomes[action]
    if step.guessed:
        note_guess(f.walls, e.next_states[row])
    if note_impact(f.walls, e.next_states[row], expected):
        return
    for i in range(len(d.noise)):
        targets[i] = change(m, row, i)
    targets[-1] = step.reward - m.workspace.estimates[row].state_reward
    weight = 1.0 if f.round.outdated else max(1.0 / max(surprise, 1.0), tuning.least_weight)
    embed_kinds(f.embedding, d.sharpness, e.states[row], x)
    for kind in (TREND, DETAIL, OWN):
        group = _group(kind, action)
        first = _first_feature(f, group)
        f.scratch.features[first : first + f.parameters[kind]] = 0.0
        ald.features(f.dictionary, group, x[kind], phi)
        for member in range(ald.tile_count(f.dictionary, group)):
            tile = f.dictionary.members[group, member]
            store(f.scratch.features, first + member * WIDTH, load(phi, tile * WIDTH))
    weight = tuning.stale_weight if is_stale(e, row) else weight
    regression.include(f.regression, features, action, f.scratch.features, targets, weight)


@compiled
def _publish(m: Memory, f: Fit) -> None:
    d, source, r = m.policy.dynamics, f.dictionary, f.regression
    d.used.points, d.used.tiles = source.used.points, source.used.tiles
    for group in range(len(source.sizes)):
        tiles, alpha = source.members[group, : ald.tile_count(source, group)], f.scratch.phi
        for output in range(len(r.weights)):
            for member in range(len(tiles)):
                weights = load(r.weights[output], _first_feature(f, group) + member * WIDTH)
                store(alpha, tiles[member] * WIDTH, weights)
            ald.coefficients(source, group, alpha, alpha)
            for tile in tiles:
                store(d.alpha[tile, output], 0, load(alpha, tile * WIDTH))
        for tile in tiles:
            d.groups[tile] = group
            for i in range(d.points.shape[1]):
                store(d.points[tile, i], 0, load(source.points[tile, i], 0))
    for i in range(len(d.noise)):
        d.embedding.low[i], d.embedding.scale[i] = f.embedding.low[i], f.embedding.scale[i]
        d.noise[i] = math.sqrt(r.noise[i])
    publish_walls(m, f.walls)
    f.round.outdated = 0


@compiled
def advance(m: Memory, budget: int) -> None:
    """Carry the round on for about `budget` nanoseconds, by a count of its arithmetic."""
    tuning, f = m.parameters.tuning, m.workspace.fit
    now, r, outputs = f.round, f.regression, len(f.scratch.targets)
    while budget > 0:
        features = _first_feature(f, DETAIL) + ald.tile_count(f.dictionary, DETAIL) * WIDTH
        active, stage, cursor = features - r.parameters.shared + r.parameters.block, now.stage, now.cursor
        now.cursor += 1
        if stage == BEGIN:
            _begin(m, f)
            now.stage, now.cursor = PICK, 0
        elif stage == PICK and cursor < min(now.steps, tuning.candidates):
            many = now.steps > tuning.candidates
            _pick(m, f, below(m.workspace.rng, now.steps) if many else cursor * _SHUFFLE % now.steps)
            budget -= _PICK_NS + active * active // _PICK_SQUARES
        elif stage == PICK:
            _adapt_thresholds(m, f)
            find_walls(m, f.walls)
            regression.forget(r, features)
            now.stage, now.cursor = SUM, 0
        elif stage == SUM and cursor < now.steps:
            _sum(m, f, cursor, features)
            budget -= _SUM_NS + active * active // _SUM_SQUARES
        elif stage == SUM:
            r.ridges[-1, OWN] = max(r.ridges[-1, OWN], tuning.reward_ridge)
            now.stage, now.cursor = SOLVE, 0
        elif cursor < outputs * features:
            output, row = divmod(cursor, features)
            regression.solve_row(r, output, row)
            if row == features - 1:
                regression.reestimate(r, output, features)
            first = r.parameters.firsts[row]
            squares = 2 * (regression.row_start(r, row) - regression.row_start(r, first))
            budget -= _ROW_NS + _ROW_FEATURE_NS * (row - first) + squares // _ROW_SQUARES
        else:
            _publish(m, f)
            now.stage, budget = BEGIN, 0
