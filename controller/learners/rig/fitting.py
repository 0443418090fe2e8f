"""Fits the model to the kept steps, over and over, a little at a time.

A round measures the taps' scales, picks dictionary points, sums the steps, solves for each reading and for
the reward, draws weights for each lane, and only then replaces the model in use.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.model import regression
from controller.learners.model.regression import Regression, make_regression
from controller.learners.rig import changes, dynamics, reward_fit
from controller.learners.rig.dynamics import Dynamics
from controller.learners.rig.experience import Experience
from controller.learners.rig.history import Timing, load_history
from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.outcomes import Outcomes
from controller.learners.rig.reward_fit import RewardFit, make_reward_fit
from controller.learners.rig.rollouts import Taps, normals
from controller.learners.rig.taps import measure_taps, read_taps
from controller.numerics import dictionary as ald
from controller.numerics.batch import BLOCK, LANES, batches, combine, copy, load, maximum, splat, store, total
from controller.numerics.compiling import compiled, inlined
from controller.numerics.dictionary import Dictionary
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below
from controller.numerics.simd import WIDTH

MEASURE, PICK, SUM, SOLVE = range(4)
MEASURED_BATCHES, CANDIDATE_BATCHES = 4, 24
"""How many batches of random rows a round's scales, and its dictionary, are taken from."""
SLICE_WORK = 400_000
"""About how many multiplications make a slice."""
CLEAR_STEPS = 3
"""A step is fitted only once this many have passed since a lost state or an end stop."""
LEAST_THRESHOLD, MOST_THRESHOLD = 1e-4, 0.5
"""The range of the ALD threshold, which moves until the dictionary just lasts a round."""

PROGRESS = columns(
    stage=int,
    cursor=int,
    rows=int,  # The rows that this round covers, ...
    new_from=int,  # ... and the first that the model in use has not seen.
    stride=int,  # That of the next round.
    threshold=float,
)


class Fit(NamedTuple):
    draft: Dynamics
    dictionary: Dictionary
    regression: Regression
    reward: RewardFit
    relevance: Array  # [kernel tap] the mean square of the process's slope along it
    progress: Record
    watch: Record  # See `changes`.
    tape: Array  # These five hold the batch of rows that is being summed.
    x: Array
    targets: Array
    weights: Array
    dchanges: Array
    phi: Array
    point: Array
    row_targets: Array


def make_fit(reserve: Reserve, plant: Layout, taps: Taps, draft: Dynamics, k: Any) -> Fit:
    points, coordinates = draft.points.shape
    linear, n = len(taps.dynamics) - coordinates, len(plant.readings)
    start = -(-linear // WIDTH) * WIDTH  # The process's features start on a whole tile.
    kinds = np.minimum(np.arange(start + points), linear)
    fit = make_regression(reserve, kinds, n, [1e-2] * (linear + 1), (k.hyper_strength, k.hyper_variance))
    return Fit(
        draft=draft,
        dictionary=ald.make_dictionary(reserve, coordinates, 1, points, 0.0),
        regression=fit,
        reward=make_reward_fit(reserve, plant, taps.outcomes),
        relevance=reserve.array(coordinates),
        progress=reserve.record(PROGRESS, stride=1, threshold=1e-2),
        watch=reserve.record(changes.WATCH, earlier_weight=1.0),
        tape=batches(reserve, WINDOW + 1, plant.zero + 1),
        x=batches(reserve, len(taps.dynamics) + points),
        targets=batches(reserve, n),
        weights=batches(reserve, 2),
        dchanges=batches(reserve, n),
        phi=reserve.array(start + points),
        point=reserve.array(coordinates),
        row_targets=reserve.array(n),
    )


@compiled
def _load_rows(f: Fit, e: Experience, plant: Layout, rng: Array, first: int) -> None:
    """The steps that led to the rows from `first` on, or to random ones if it is negative."""
    rows, timing = f.progress.rows, Timing(f.draft.shape.stride, 0, f.progress.rows - 1, -1)
    for lane in range(LANES):
        row = below(rng, rows) if first < 0 else min(first + lane, rows - 1)
        load_history(e.log, row, timing, plant, f.tape, lane)


@inlined
def _sharpen(f: Fit, k: Any) -> None:
    """Share the kernel's reach out by relevance, as recursive feature machines do."""
    d, summed, live = f.draft, 0.0, 0
    for i in range(len(d.sharpness)):
        summed += f.relevance[i]
        live += d.scales[i].spread > 0.0
    for i in range(len(d.sharpness)):
        share = f.relevance[i] / summed if 0.0 < summed < math.inf else 1.0 / max(live, 1)
        wanted = k.kernel_reach * (share + k.relevance_floor)
        d.sharpness[i] = math.sqrt(0.75 * d.sharpness[i] ** 2 + 0.25 * wanted if d.sharpness[i] else wanted)
        f.relevance[i] = 0.0


@compiled
def _process_features(f: Fit, lane: int, phi: Array) -> float:
    for i in range(len(f.point)):
        f.point[i] = f.x[i, lane]
    return ald.features(f.dictionary, 0, f.point, phi)


@inlined
def _pick(f: Fit, taps: Taps) -> None:
    dynamics.read_inputs(f.draft, taps.dynamics, f.tape, WINDOW - 1, f.x)
    for lane in range(LANES):
        unexplained = _process_features(f, lane, f.phi)
        if unexplained > f.progress.threshold and f.dictionary.sizes[0] < f.dictionary.capacity:
            ald.admit(f.dictionary, 0, f.point, f.phi, unexplained)


@compiled
def _weigh_rows(
    f: Fit, e: Experience, d: Dynamics, taps: Taps, plant: Layout, k: Any,
    noise: Array, rng: Array, first: int, dx: Array,
) -> None:  # fmt: skip
    """Judge a batch of steps by the model in use. A wild one, such as a knock, counts for less."""
    surprise, doubted, stride = f.weights[0], f.weights[1], f.draft.shape.stride
    store(f.weights, 0, 0.0)
    store(f.weights, 1, 0.0)
    judged = d.shape.stride == stride
    phi = f.x[len(d.sharpness) : dynamics.features(d, taps.dynamics, f.tape, WINDOW - 1, f.x)]
    for i in range(len(plant.readings)):
        change = load(f.tape, WINDOW, plant.readings[i]) - load(f.tape, WINDOW - 1, plant.readings[i])
        store(f.targets, i, change / dynamics.pace(f.draft, i) if dynamics.pace(f.draft, i) else splat(0.0))
        store(f.dchanges, i, 0.0)
        if judged and dynamics.pace(d, i):
            expected = combine(d.mean[i], phi)
            miss = abs(change / dynamics.pace(d, i) - expected)
            doubt = 2 * abs(dynamics.drawn_change(d.draws[i], phi) - expected)
            store(f.weights, 0, maximum(load(f.weights, 0), miss / d.noise[i]))
            store(f.weights, 1, maximum(load(f.weights, 1), miss / (d.noise[i] + k.least_miss + doubt)))
            store(f.dchanges, i, normals(noise, rng))
    dynamics.input_gradient(d, len(taps.dynamics), f.x, f.dchanges, dx)
    for i in range(len(f.relevance)):
        f.relevance[i] += total(load(dx, i) * load(dx, i))
    for lane in range(LANES):
        row, weight = first + lane, 0.0
        step = e.log.steps[min(row, f.progress.rows - 1)]
        if row < f.progress.rows and step.age >= stride and step.clear > CLEAR_STEPS * stride:
            if judged:
                changes.note(f.watch, e.counts, k, row, row >= f.progress.new_from, doubted[lane], stride)
            weight = changes.weight(e.counts, row) * min(k.outlier / surprise[lane], 1.0) ** 2 / stride
        surprise[lane] = weight
    dynamics.read_inputs(f.draft, taps.dynamics, f.tape, WINDOW - 1, f.x)
    read_taps(taps.outcomes, f.reward.scales, f.tape, WINDOW, f.reward.x)


@inlined
def _feature_count(f: Fit) -> int:
    return int(len(f.regression.kinds) - f.dictionary.capacity + ald.tile_count(f.dictionary, 0) * WIDTH)


@compiled
def _sum_row(f: Fit, e: Experience, inputs: int, row: int) -> None:
    lane, step, start = row % LANES, e.log.steps[row], len(f.phi) - f.dictionary.capacity
    if f.weights[0, lane] > 0.0:
        f.phi[:start] = 0.0
        for i in range(len(f.point), inputs):
            f.phi[i - len(f.point)] = f.x[i, lane]
        _process_features(f, lane, f.phi[start:])
        for i in range(len(f.targets)):
            f.row_targets[i] = f.targets[i, lane]
        regression.include(f.regression, _feature_count(f), 0, f.phi, f.row_targets, f.weights[0, lane])
    if step.paid and not step.ended:
        reward_fit.include(f.reward, lane, step.reward, changes.weight(e.counts, row))


@compiled
def _draw(f: Fit, reading: int, lane: int, rng: Array) -> None:
    """One lane's weights, or the mean for lane LANES, with the process's as coefficients of the kernels."""
    r, d, start = f.regression, f.draft, len(f.regression.kinds) - f.dictionary.capacity
    regression.draw(r, reading, _feature_count(f), 1.0 * (lane < LANES), rng, f.phi)
    ald.coefficients(f.dictionary, 0, f.phi[start:], f.phi[start:])
    linear = d.mean.shape[1] - len(d.points)
    for i in range(d.mean.shape[1]):
        weight = f.phi[i if i < linear else start + i - linear] if i - linear < f.dictionary.sizes[0] else 0.0
        if lane < LANES:
            d.draws[reading, i, lane] = weight
        else:
            d.mean[reading, i] = weight
    d.noise[reading] = math.sqrt(r.noise[reading])


@compiled
def _publish_dynamics(f: Fit, d: Dynamics) -> None:
    draft, size = f.draft, f.dictionary.sizes[0]
    d.shape.points, d.shape.stride = -(-size // BLOCK) * BLOCK, draft.shape.stride
    for point in range(d.shape.points):
        d.heights[point] = 0.0
        for i in range(len(d.sharpness)):
            place = f.dictionary.points[point // WIDTH, i, point % WIDTH] if point < size else 0.0
            d.points[point, i] = 2 * place
            d.heights[point] -= place * place
    for i in range(len(d.scales)):
        d.scales[i] = draft.scales[i]
    for i in range(len(d.sharpness)):
        d.sharpness[i] = draft.sharpness[i]
    for reading in range(len(d.noise)):
        copy(draft.draws[reading], d.draws[reading])
        d.noise[reading] = draft.noise[reading]
        for i in range(d.mean.shape[1]):
            d.mean[reading, i] = draft.mean[reading, i]


@compiled
def advance(
    f: Fit, e: Experience, d: Dynamics, o: Outcomes, taps: Taps, plant: Layout, k: Any,
    noise: Array, rng: Array, dx: Array,
) -> None:  # fmt: skip
    """Carry the round on for a slice."""
    p, r, work = f.progress, f.regression, 0
    while work < SLICE_WORK:
        features, cursor = _feature_count(f), p.cursor
        p.cursor += 1
        if p.stage == MEASURE and cursor < MEASURED_BATCHES:
            if cursor == 0:
                p.rows, f.draft.shape.stride = e.counts.rows, p.stride
            _load_rows(f, e, plant, rng, -1)
            rate = max((p.rows - p.new_from) / p.rows, (d.shape.stride != p.stride) / (cursor + 1))
            measure_taps(taps.dynamics, f.draft.scales, f.tape, WINDOW, rate)
            measure_taps(taps.outcomes, f.reward.scales, f.tape, WINDOW, rate)
            work += SLICE_WORK // 8
        elif p.stage == MEASURE:
            _sharpen(f, k)
            dynamics.find_circles(d.partners, f.tape, WINDOW)
            ald.empty(f.dictionary)
            p.stage, p.cursor = PICK, 0
        elif (
            p.stage == PICK
            and cursor < min(CANDIDATE_BATCHES, 1 + p.rows // LANES)
            and f.dictionary.sizes[0] < f.dictionary.capacity
        ):
            _load_rows(f, e, plant, rng, -1)
            _pick(f, taps)
            work += SLICE_WORK // 8 + LANES * features * features // 4
        elif p.stage == PICK:
            full = f.dictionary.sizes[0] == f.dictionary.capacity
            p.threshold = min(max(p.threshold * (1.5 if full else 0.8), LEAST_THRESHOLD), MOST_THRESHOLD)
            regression.forget(r, features)
            reward_fit.forget(f.reward)
            p.stage, p.cursor = SUM, 0
        elif p.stage == SUM and cursor < p.rows:
            if cursor % LANES == 0:
                _load_rows(f, e, plant, rng, cursor)
                _weigh_rows(f, e, d, taps, plant, k, noise, rng, cursor, dx)
                work += SLICE_WORK // 8
            _sum_row(f, e, len(taps.dynamics), cursor)
            work += features * features
        elif p.stage == SUM:
            changes.revise(f.watch, e.counts, k, p.stride)
            for i in range(len(r.noise)):
                r.squares[i] += k.noise_prior
            p.stage, p.cursor = SOLVE, 0
        elif cursor < len(r.noise) * (features + LANES + 1):
            reading, row = divmod(cursor, features + LANES + 1)
            if row < features:
                regression.solve_row(r, reading, row)
            else:
                if row == features:
                    regression.reestimate(r, reading, features)
                _draw(f, reading, row - features, rng)
            work += 2 * row * row
        else:
            _publish_dynamics(f, d)
            reward_fit.publish(f.reward, p.rows, e, o, taps.outcomes, plant, k)
            p.stage, p.cursor, p.new_from = MEASURE, 0, p.rows
            return
