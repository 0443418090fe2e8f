"""Smooth tables over the state: eight grids, from coarse to fine, whose values add up.

Each grid is read by linear interpolation in a simplex (Kuhn's triangulation), which touches D + 1
nodes in place of 2^D. The grids take a lane each. One with too many nodes is hashed, so memory is
spent where the plant goes. Part 0 spans all dimensions, and part 1 + i dimension i alone.

Stored value tables are indexed by these nodes, so a change to their order needs a migration.
"""

from typing import Any, NamedTuple

import numpy as np

from controller.learners.planner.tuning import Tuning
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve, columns
from controller.numerics.simd import WIDTH, at_least, floor, fma, gather, load, maximum, splat, store, total
from protocol.spec import Spec

BOX = columns(origin=float, per_width=float)
"""One dimension of the region that the grids cover."""
CORNER = 2 * WIDTH
"""A spot in the lattice is a run of corners: each is eight nodes, then their eight weights."""
_MOST_NODES, _HASH_BASE = 16381, 6007  # In one grid. Both are primes.
_GOLDEN_RATIO = 0.6180339887


class Axes(NamedTuple):
    """Each is [axis, grid]: the D axes of part 0, then those of the other parts."""

    gains: Array  # A place from 0 to 1 lies at gain × place + shift, in cells.
    shifts: Array
    periods: Array
    strides: Array


class Grids(NamedTuple):
    """Each is [part, grid]."""

    starts: Array
    sizes: Array
    per_size: Array
    amplitudes: Array


class Lattice(NamedTuple):
    axes: Axes
    grids: Grids
    wraps: Array  # [dimension]
    scratch: Array  # [axis, (fraction, step), grid]


def make_lattice(reserve: Reserve, spec: Spec, finest: int, tuning: Tuning) -> Lattice:
    """`finest` is how many cells the finest grid of part 0 has along an axis."""
    n = spec.dimensions
    axes = Axes(*(reserve.array((2 * n, WIDTH)) for _ in Axes._fields))
    grids = Grids(*(reserve.array((1 + n, WIDTH)) for _ in Grids._fields))
    flips = 0
    for part, members in enumerate([range(n), *([n + i] for i in range(n))]):
        counts = np.geomspace(tuning.coarsest_cells, tuning.finest_alone if part else finest, WIDTH).round()
        for grid, cells in enumerate(counts):
            side = int(cells) + 2
            grids.sizes[part, grid] = size = min(side ** len(members), _MOST_NODES)
            for order, axis in enumerate(members):
                flips += 1  # The golden ratio staggers the grids, and mirroring turns their diagonals.
                mirrored = order > 0 and (grid + 1) >> (order - 1) % 3 & 1
                axes.gains[axis, grid] = -cells if mirrored else cells
                axes.shifts[axis, grid] = flips * _GOLDEN_RATIO % 1 + cells * mirrored
                axes.periods[axis, grid] = cells if axis % n in spec.wraps else side
                axes.strides[axis, grid] = side**order if size < _MOST_NODES else pow(_HASH_BASE, flips, size)
    fineness = np.linspace(0, 1, WIDTH)
    grids.amplitudes[0] = tuning.fine_amplitude**fineness
    grids.amplitudes[1:] = tuning.alone_amplitude * tuning.fine_alone_amplitude**fineness
    grids.starts[:] = grids.sizes.cumsum().reshape(-1, WIDTH) - grids.sizes
    grids.per_size[:] = 1 / grids.sizes
    wraps = reserve.array(n, np.isin(np.arange(n), spec.wraps), np.bool_)
    return Lattice(axes, grids, wraps, reserve.array((n, 2, WIDTH)))


def node_count(lattice: Lattice, parts: int) -> int:
    """The length of a table over the first `parts` parts."""
    return int(lattice.grids.sizes[:parts].sum())


@inlined
def _place(g: Lattice, box: Array, state: Array, i: int) -> float:
    """Where a state lies along one side of the box, from 0 to 1. It becomes an index, so NaN gives 0."""
    u = (state[i] - box[i].origin) * box[i].per_width
    if g.wraps[i]:
        u -= np.floor(u)
    return float(min(u, 1.0)) if u > 0.0 else 0.0


@inlined
def _locate_part(g: Lattice, box: Array, state: Array, part: int, spot: Array, at: int) -> None:
    base, one, largest, scratch = splat(0.0), splat(1.0), splat(0.0), g.scratch
    first, count = (len(box) + part - 1, 1) if part else (0, len(box))
    for i in range(count):
        place, axis = _place(g, box, state, part - 1 if part else i), (first + i) * WIDTH
        y = fma(splat(place), load(g.axes.gains, axis), load(g.axes.shifts, axis))
        period, stride = load(g.axes.periods, axis), load(g.axes.strides, axis)
        cell = floor(y)
        store(scratch, i * CORNER, y - cell)
        largest = maximum(largest, y - cell)
        cell = cell - period * at_least(cell, period)
        store(scratch, i * CORNER + WIDTH, (one - period * at_least(cell + one, period)) * stride)
        base = fma(cell, stride, base)
    _put_corner(g.grids, part * WIDTH, spot, at, base, one - largest)
    for i in range(count):  # This corner lies a step along each axis whose fraction is at least axis i's.
        own, node, below = load(scratch, i * CORNER), base, splat(0.0)
        for j in range(count):
            other = load(scratch, j * CORNER)
            ahead = at_least(other, own) if j <= i else one - at_least(own, other)
            node = fma(ahead, load(scratch, j * CORNER + WIDTH), node)
            below = maximum(below, other - ahead)
        _put_corner(g.grids, part * WIDTH, spot, at + (i + 1) * CORNER, node, own - below)


@inlined
def _put_corner(grids: Grids, row: int, spot: Array, at: int, node: Any, weight: Any) -> None:
    laps = floor((node + splat(0.5)) * load(grids.per_size, row))
    store(spot, at, node - laps * load(grids.sizes, row) + load(grids.starts, row))
    store(spot, at + WIDTH, weight * load(grids.amplitudes, row))


@inlined
def locate(g: Lattice, box: Array, state: Array, spot: Array, at: int) -> None:
    """Write the D + 1 corners of `state` in part 0 to `spot`, from `at`."""
    _locate_part(g, box, state, 0, spot, at)


@compiled
def locate_fully(g: Lattice, box: Array, state: Array, spot: Array) -> None:
    """Write the 3D + 1 corners of `state` in all the parts to `spot`."""
    locate(g, box, state, spot, 0)
    for i in range(len(box)):
        _locate_part(g, box, state, 1 + i, spot, (len(box) + 1 + 2 * i) * CORNER)


@inlined
def read_grids(table: Array, spot: Array, at: int, corners: int) -> Any:
    """What each of the eight grids holds at a spot."""
    value = splat(0.0)
    for corner in range(at, at + corners * CORNER, CORNER):
        value = fma(gather(table, 0, load(spot, corner)), load(spot, corner + WIDTH), value)
    return value


@inlined
def read(table: Array, spot: Array, at: int, corners: int) -> float:
    return float(total(read_grids(table, spot, at, corners)))


@inlined
def deposit(table: Array, spot: Array, corners: int, amount: float) -> None:
    """Share `amount` among the corners of a spot, in each grid."""
    for corner in range(0, corners * CORNER, CORNER):
        for lane in range(corner, corner + WIDTH):
            table[np.uint32(spot[lane])] += amount * spot[lane + WIDTH]


@inlined
def squared_weights(spot: Array, at: int, corners: int) -> float:
    """How far a deposit of 1 moves the reading at its own spot."""
    norm = splat(0.0)
    for corner in range(at + WIDTH, at + corners * CORNER, CORNER):
        norm = fma(load(spot, corner), load(spot, corner), norm)
    return float(total(norm))
