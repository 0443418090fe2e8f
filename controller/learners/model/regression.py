"""Bayesian linear regression for several outputs, solved a row at a time so that it can be paused.

Each output has its own noise, and its own prior variance for each kind of feature. They are moved
towards the most likely ones after each solve (MacKay, "Bayesian interpolation", 1992).

The first features may fall into blocks, of which a sample has only one. The Gram matrix is then zero between
blocks, and so is its factor. Neither keeps those zeros, so time and memory are linear in the count of blocks.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import normal
from controller.numerics.simd import WIDTH, fma, load, splat, store, total

_LEAST_RIDGE, _MOST_RIDGE = 1e-7, 1e4


class Envelope(NamedTuple):
    """The part of a lower triangle that is kept. Its rows are padded to whole tiles."""

    firsts: Array  # [row] its first column
    origins: Array  # [row] where its column 0 would be
    block: int  # How many features are in a block, ...
    shared: int  # ... and the first that is in none.


class Regression(NamedTuple):
    parameters: Envelope
    gram: Array  # ΦᵀΦ
    moments: Array  # [output, feature] Φᵀy
    squares: Array  # [output] yᵀy, then the count of samples
    kinds: Array  # [feature]
    ridges: Array  # [output, kind] the noise variance over the prior variance
    inverse: Array  # L⁻¹, where LLᵀ is the Gram matrix plus one output's ridges
    diagonal: Array  # [feature] of (LLᵀ)⁻¹
    weights: Array  # [output, feature]
    noise: Array  # [output] a variance
    hyperprior: tuple[float, float]  # As if each kind had so many more weights, of this mean square.


def make_regression(
    reserve: Reserve,
    kinds: Array,
    outputs: int,
    ridges: Sequence[float] = (1e-4, 1e-2, 1e-3),
    hyperprior: tuple[float, float] = (0.0, 0.0),
    blocks: tuple[int, int] = (0, 0),
) -> Regression:
    """`kinds` has each feature's, and `ridges` one to start from for each kind.

    `blocks` is their count and their size. That size, and the count of features, are whole tiles.
    """
    features, (count, block) = len(kinds), blocks
    rows = np.arange(features + 1)
    firsts = np.where(rows < count * block, rows - rows % max(block, 1), 0)
    lengths = (rows // WIDTH + 1) * WIDTH - firsts
    starts = lengths.cumsum() - lengths
    tables = (reserve.array(features + 1, table, np.int64) for table in (firsts, starts - firsts))
    return Regression(
        parameters=Envelope(next(tables), next(tables), block, count * block),
        gram=reserve.array(int(starts[-1])),
        moments=reserve.array((outputs, features)),
        squares=reserve.array(outputs + 1),
        kinds=reserve.array(features, kinds, np.int64),
        ridges=reserve.array((outputs, len(ridges)), ridges),
        inverse=reserve.array(int(starts[-1])),
        diagonal=reserve.array(features),
        weights=reserve.array((outputs, features)),
        noise=reserve.array(outputs),
        hyperprior=(float(hyperprior[0]), float(hyperprior[1])),
    )


@inlined
def row_start(r: Regression, row: int) -> int:
    return int(r.parameters.origins[row] + r.parameters.firsts[row])


@inlined
def _add(target: Array, at: int, source: Array, origin: int, first: int, end: int, factor: float) -> None:
    """Over the columns from `first` up to `end`, of rows whose column 0 is at `at` and at `origin`."""
    for i in range(first, end, WIDTH):
        store(target, at + i, fma(load(source, origin + i), splat(factor), load(target, at + i)))


@inlined
def _dot(a: Array, at: int, b: Array, origin: int, first: int, end: int) -> float:
    value = splat(0.0)
    for i in range(first, end, WIDTH):
        value = fma(load(a, at + i), load(b, origin + i), value)
    return float(total(value))


@inlined
def forget(r: Regression, features: int) -> None:
    r.gram[: row_start(r, features)] = 0.0
    r.moments[:] = 0.0
    r.squares[:] = 0.0


@compiled
def include(r: Regression, features: int, block: int, phi: Array, targets: Array, weight: float) -> None:
    """Add a sample of that `block`. What `phi` holds in the others is not read."""
    origins, shared, first = r.parameters.origins, r.parameters.shared, block * r.parameters.block
    end = first + r.parameters.block
    for row in range(first, end):
        _add(r.gram, origins[row], phi, 0, first, row + 1, weight * phi[row])
    for row in range(shared, features):
        if phi[row] != 0.0:
            _add(r.gram, origins[row], phi, 0, first, end, weight * phi[row])
            _add(r.gram, origins[row], phi, 0, shared, row + 1, weight * phi[row])
    for output in range(len(targets)):
        _add(r.moments, output * len(phi), phi, 0, first, end, weight * targets[output])
        _add(r.moments, output * len(phi), phi, 0, shared, features, weight * targets[output])
        r.squares[output] += weight * targets[output] ** 2
    r.squares[-1] += weight


@compiled
def solve_row(r: Regression, output: int, row: int) -> None:
    """Border L⁻¹ with its next row, and bring the weights and the diagonal up to date with it."""
    firsts, origins, features = r.parameters.firsts, r.parameters.origins, len(r.diagonal)
    at, first, ridge = origins[row], firsts[row], r.ridges[output, r.kinds[row]]
    if row == 0:
        r.diagonal[:] = 0.0
        r.weights[output, :] = 0.0
    r.inverse[at + first : row_start(r, row + 1)] = 0.0
    pivot = r.gram[at + row] + ridge
    for j in range(first, row):
        z = _dot(r.inverse, origins[j], r.gram, at, firsts[j], j + 1)
        _add(r.inverse, at, r.inverse, origins[j], firsts[j], j + 1, -z)
        pivot -= z * z
    r.inverse[at + row] = 1.0
    scale = 1.0 / math.sqrt(max(pivot, ridge))
    for j in range(first, row + 1):
        r.inverse[at + j] *= scale
        r.diagonal[j] += r.inverse[at + j] ** 2
    along = _dot(r.inverse, at, r.moments, output * features, first, row + 1)
    _add(r.weights, output * features, r.inverse, at, first, row + 1, along)


@inlined
def _evidence(r: Regression, output: int, features: int, kind: int) -> tuple[float, float]:
    """How many of a kind's weights the data have settled, and the sum of their squares."""
    settled, size = 0.0, 0.0
    for i in range(features):
        if r.kinds[i] == kind:
            settled += 1.0 - r.ridges[output, kind] * r.diagonal[i]
            size += r.weights[output, i] ** 2
    return max(settled, 0.0), size


@inlined
def reestimate(r: Regression, output: int, features: int) -> None:
    """After the last row: the output's noise, and its ridges for the next solve."""
    at, freedom = output * len(r.diagonal), r.squares[-1]
    residual = r.squares[output] - _dot(r.weights, at, r.moments, at, 0, features)
    for kind in range(r.ridges.shape[1]):
        settled, size = _evidence(r, output, features, kind)
        residual -= r.ridges[output, kind] * size
        freedom -= settled
    r.noise[output] = max(residual, 0.0) / max(freedom, 1.0)
    for kind in range(r.ridges.shape[1]):
        settled, size = _evidence(r, output, features, kind)
        settled, size = settled + r.hyperprior[0], size + r.hyperprior[0] * r.hyperprior[1]
        if size > 0.0:
            ridge = r.ridges[output, kind]
            wanted = min(max(r.noise[output] * settled / size, 0.1 * ridge), 10 * ridge)
            r.ridges[output, kind] = min(max(wanted, _LEAST_RIDGE), _MOST_RIDGE)


@compiled
def draw(r: Regression, output: int, features: int, spread: float, rng: Array, out: Array) -> None:
    """Weights from the posterior of the output that was last solved: w + spread σ L⁻ᵀz, for a normal z."""
    for i in range(features):
        out[i] = r.weights[output, i]
    for row in range(features if spread else 0):
        z = spread * math.sqrt(r.noise[output]) * normal(rng)
        _add(out, 0, r.inverse, r.parameters.origins[row], r.parameters.firsts[row], row + 1, z)
