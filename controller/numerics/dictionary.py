"""A kernel dictionary bounded by approximate linear dependence (ALD; Xia and Zhao, equation 23).

Points fall into groups, such as one an action, and the kernel is zero between groups. With L the
Cholesky factor of a group's kernel matrix, the features of x are φ = L⁻¹k(x), and a Gaussian
process on the dictionary is φᵀw with a standard normal prior on w.

The groups share one capacity: slots are handed out in tiles of eight. Every vector here (k, φ, w)
is indexed by slot, and a slot that holds no point has k = φ = 0.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH, decay, fma, load, splat, splat_at, store, total
from controller.numerics.tiles import TILE, add_rows, load_tile, times
from protocol.spec import Spec

_USED = columns(points=int, tiles=int, blocks=int)
_UNRELATED = 20.0  # A distance at which the kernel is zero.
_FAR = 1e150  # Where empty slots lie, so that their kernel is zero.


class Embedding(NamedTuple):
    """Maps a state to coordinates in which the kernel is exp(-|x - x'|²)."""

    low: Array
    scale: Array
    radius: Array  # Not zero where a dimension wraps: it then takes two coordinates, on a circle.


class Dictionary(NamedTuple):
    points: Array  # [tile, coordinate, lane]
    inverse: Array  # L⁻¹ in 8 x 8 blocks
    first_block: Array  # [tile] where that tile's row of blocks starts in `inverse`
    members: Array  # [group, i] the group's i-th tile
    sizes: Array  # [group]
    used: Record  # How many points, tiles and blocks
    capacity: int
    threshold: float


def make_embedding(reserve: Reserve, spec: Spec, lengths: Sequence[float]) -> Embedding:
    """`lengths` are shares of each dimension's range. Discrete states end up unrelated to each other."""
    n = spec.dimensions
    if spec.discrete:
        return Embedding(reserve.array(n), reserve.array(n, _UNRELATED), reserve.array(n))
    span, per_span = np.subtract(spec.high, spec.low), 1 / (math.sqrt(2) * np.asarray(lengths))
    wraps = np.isin(np.arange(n), spec.wraps)
    return Embedding(
        low=reserve.array(n, spec.low),
        scale=reserve.array(n, np.where(wraps, math.tau, per_span) / span),
        radius=reserve.array(n, np.where(wraps, per_span / math.tau, 0.0)),
    )


def coordinates(spec: Spec) -> int:
    """The length of an embedded state."""
    return spec.dimensions + len(spec.wraps)


def make_dictionary(
    reserve: Reserve, width: int, groups: int, capacity: int, threshold: float, largest_group: int = 0
) -> Dictionary:
    """Room for `capacity` points of `width` coordinates, however they fall among the groups."""
    own, largest = -(-capacity // WIDTH), -(-(largest_group or capacity) // WIDTH)
    tiles = own + groups - 1
    return Dictionary(
        points=reserve.array((tiles, width, WIDTH), _FAR),
        inverse=reserve.array((own * (largest + 1) // 2 + groups - 1) * TILE),
        first_block=reserve.array(tiles, dtype=np.int64),
        members=reserve.array((groups, own), dtype=np.int64),
        sizes=reserve.array(groups, dtype=np.int64),
        used=reserve.record(_USED),
        capacity=capacity,
        threshold=threshold,
    )


def slots(d: Dictionary) -> int:
    """The length of a vector over the dictionary."""
    return len(d.points) * WIDTH


def group_points(d: Dictionary, group: int) -> tuple[Array, Array]:
    """The slots of a group's points, in order of admission, and their coordinates."""
    order = np.arange(d.sizes[group])
    tile, lane = d.members[group, order // WIDTH], order % WIDTH
    return tile * WIDTH + lane, d.points[tile, :, lane]


def is_sound(d: Dictionary, stored: Mapping[str, Array], name: str) -> bool:
    """Whether the counts and indices stored under `name` are those of a dictionary with the room of `d`."""
    sizes, members, first_block, used = (
        stored[f"{name}.{field}"] for field in ("sizes", "members", "first_block", "used")
    )
    if not (0 <= sizes.min() <= sizes.max() <= d.capacity and sizes.sum() <= d.capacity):
        return False
    groups, rows = np.nonzero(np.arange(members.shape[1]) * WIDTH < sizes[:, None])
    order = np.argsort(members[groups, rows])
    blocks = rows[order] + 1
    return bool(
        np.array_equal(members[groups, rows][order], np.arange(len(rows)))
        and np.array_equal(first_block[: len(rows)], np.cumsum(blocks) - blocks)
        and used[0].tolist() == (sizes.sum(), len(rows), blocks.sum())
    )


@inlined
def embed(e: Embedding, state: Array, x: Array) -> None:
    at = 0
    for i in range(len(e.low)):
        x[at] = (state[i] - e.low[i]) * e.scale[i]
        if e.radius[i] != 0.0:
            angle = x[at]
            x[at] = e.radius[i] * math.cos(angle)
            at += 1
            x[at] = e.radius[i] * math.sin(angle)
        at += 1


@inlined
def tile_count(d: Dictionary, group: int) -> int:
    return int(d.sizes[group] + WIDTH - 1) >> 3


@inlined
def kernel(x: Array, y: Array) -> float:
    """Equation 4, with α0 = 1."""
    distance = 0.0
    for i in range(len(x)):
        distance += (x[i] - y[i]) ** 2
    return math.exp(-distance)


@inlined
def tile_kernel(d: Dictionary, tile: int, x: Array) -> Any:
    """The kernel between x and each of a tile's eight points."""
    distance = splat(0.0)
    for i in range(len(x)):
        gap = load(d.points, (tile * len(x) + i) * WIDTH) - splat_at(x, i)
        distance = fma(gap, gap, distance)
    return decay(distance)


@inlined
def predict(d: Dictionary, group: int, x: Array, alpha: Array) -> float:
    """k(x)ᵀα, in time linear in the group's size."""
    value = splat(0.0)
    for i in range(tile_count(d, group)):
        tile = d.members[group, i]
        value = fma(tile_kernel(d, tile, x), load(alpha, tile * WIDTH), value)
    return float(total(value))


@compiled
def features(d: Dictionary, group: int, x: Array, phi: Array) -> float:
    """Write φ(x) to the group's slots of `phi`. Return δ² = 1 - |φ|², the variance left unexplained."""
    tiles = tile_count(d, group)
    for i in range(tiles):
        store(phi, d.members[group, i] * WIDTH, tile_kernel(d, d.members[group, i], x))
    explained = splat(0.0)
    for i in range(tiles - 1, -1, -1):  # From the last row up, so that φ can overwrite k.
        tile = d.members[group, i]
        row = times(d.inverse, d.first_block[tile] * TILE, True, phi, d.members[group], i + 1)
        store(phi, tile * WIDTH, row)
        explained = fma(row, row, explained)
    return 1.0 - float(total(explained))


@compiled
def coefficients(d: Dictionary, group: int, weights: Array, alpha: Array) -> None:
    """α = L⁻ᵀw on the group's slots, so that φ(x)ᵀw = k(x)ᵀα. `alpha` may be `weights` itself."""
    tiles = tile_count(d, group)
    for j in range(tiles):
        column = splat(0.0)
        for i in range(j, tiles):
            tile = d.members[group, i]
            block = load_tile(d.inverse, (d.first_block[tile] + j) * TILE)
            column = column + add_rows(block, weights, tile * WIDTH, splat(0.0))
        store(alpha, d.members[group, j] * WIDTH, column)


@inlined
def admits(d: Dictionary, unexplained: float) -> bool:
    """The ALD test, under the hard capacity."""
    return bool(unexplained > d.threshold and d.used.points < d.capacity)


@compiled
def admit(d: Dictionary, group: int, x: Array, phi: Array, unexplained: float) -> int:
    """Add x, given what `features` made of it, and return its slot. `phi` is spoiled.

    This is equation 19 for the factor: L⁻¹ gains the row (-φᵀL⁻¹, 1) / δ.
    """
    coefficients(d, group, phi, phi)
    size = d.sizes[group]
    row, lane = size >> 3, size & 7
    if lane == 0:
        d.members[group, row] = d.used.tiles
        d.first_block[d.used.tiles] = d.used.blocks
        d.used.tiles += 1
        d.used.blocks += row + 1
    tile, scale = d.members[group, row], 1.0 / math.sqrt(unexplained)
    at = d.first_block[tile] * TILE + lane * WIDTH
    for j in range(tile_count(d, group)):
        store(d.inverse, at + j * TILE, load(phi, d.members[group, j] * WIDTH) * splat(-scale))
    d.inverse[at + row * TILE + lane] = scale
    for i in range(len(x)):
        d.points[tile, i, lane] = x[i]
    d.sizes[group] += 1
    d.used.points += 1
    return int(tile * WIDTH + lane)


@inlined
def empty(d: Dictionary) -> None:
    """Remove every point."""
    d.points[:] = _FAR
    d.inverse[: d.used.blocks * TILE] = 0.0
    d.sizes[:] = 0
    d.used.points = d.used.tiles = d.used.blocks = 0
