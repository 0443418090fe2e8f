"""Smooth tables over the state: eight grids, from coarse to fine, whose values add up.

Each grid is read by linear interpolation in a simplex (Kuhn's triangulation), which touches D + 1
nodes in place of 2^D. The grids take a lane each. One with too many nodes is hashed, so memory is
spent where the plant goes. Part 0 spans all dimensions, and part 1 + i dimension i alone.
"""

from typing import Any, NamedTuple

import numpy as np

from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.simd import WIDTH, at_least, floor, fma, gather, load, maximum, splat, store, total
from protocol.spec import Spec

GAIN, SHIFT, PERIOD, STRIDE = range(4)
START, SIZE, PER_SIZE, AMPLITUDE = range(4)
ORIGIN, PER_WIDTH, WRAPS = range(3)
CORNER = 2 * WIDTH
"""A spot in the lattice is a run of corners: each is eight nodes, then their eight weights."""
_MOST_NODES = 16381  # In one grid. A prime, for the hash.
_FINEST_ALONE = 128


class Lattice(NamedTuple):
    axes: Array  # [axis, GAIN..STRIDE, lane]: the D axes of part 0, then those of the other parts
    grids: Array  # [part, START..AMPLITUDE, lane]
    box: Array  # [dimension, ORIGIN..WRAPS]: the region that the grids cover
    scratch: Array  # [axis, (fraction, step), lane]


def make_lattice(reserve: Reserve, spec: Spec, finest: int) -> Lattice:
    """`finest` is how many cells the finest grid of part 0 has along an axis."""
    n = spec.dimensions
    axes, grids = reserve.array((2 * n, 4, WIDTH)), reserve.array((1 + n, 4, WIDTH))
    start, flips = 0, 0
    for part, members in enumerate([range(n), *([n + i] for i in range(n))]):
        for lane, cells in enumerate(np.geomspace(2.5, _FINEST_ALONE if part else finest, WIDTH).round()):
            side = int(cells) + 2
            size = min(side ** len(members), _MOST_NODES)
            for order, axis in enumerate(members):
                flips += 1  # The golden ratio staggers the grids, and turns their diagonals different ways.
                shift, mirrored = flips * 0.6180339887 % 1, order > 0 and (lane + 1) >> (order - 1) % 3 & 1
                stride = side**order if size < _MOST_NODES else pow(6007, flips, _MOST_NODES)
                period = cells if axis % n in spec.wraps else side
                axes[axis, :, lane] = -cells if mirrored else cells, shift + cells * mirrored, period, stride
            amplitude = 0.4 * 0.3 ** (lane / 7) if part else 0.7 ** (lane / 7)
            grids[part, :, lane] = start, size, 1 / size, amplitude
            start += size
    box = reserve.array((n, 3))
    box[:, ORIGIN], box[:, PER_WIDTH] = spec.low, 1 / np.subtract(spec.high, spec.low)
    box[list(spec.wraps), WRAPS] = 1
    return Lattice(axes, grids, box, reserve.array((n, 2, WIDTH)))


def node_count(lattice: Lattice, parts: int) -> int:
    """The length of a table over the first `parts` parts."""
    return int(lattice.grids[:parts, SIZE].sum())


@inlined
def _locate_part(g: Lattice, state: Array, part: int, first: int, count: int, spot: Array, at: int) -> None:
    base, one, largest = splat(0.0), splat(1.0), splat(0.0)
    for i in range(count):
        dimension, axis = (part - 1 if part else i), (first + i) * 4 * WIDTH
        u = (state[dimension] - g.box[dimension, ORIGIN]) * g.box[dimension, PER_WIDTH]
        u = u - np.floor(u) if g.box[dimension, WRAPS] else min(max(u, 0.0), 1.0)
        y = fma(splat(u), load(g.axes, axis + GAIN * WIDTH), load(g.axes, axis + SHIFT * WIDTH))
        period, stride = load(g.axes, axis + PERIOD * WIDTH), load(g.axes, axis + STRIDE * WIDTH)
        cell = floor(y)
        store(g.scratch, i * CORNER, y - cell)
        largest = maximum(largest, y - cell)
        cell = cell - period * at_least(cell, period)
        store(g.scratch, i * CORNER + WIDTH, (one - period * at_least(cell + one, period)) * stride)
        base = fma(cell, stride, base)
    _put_corner(g, part, spot, at, base, one - largest)
    for i in range(count):  # This corner lies a step along each axis whose fraction is at least axis i's.
        own, node, below = load(g.scratch, i * CORNER), base, splat(0.0)
        for j in range(count):
            other = load(g.scratch, j * CORNER)
            ahead = at_least(other, own) if j <= i else one - at_least(own, other)
            node = fma(ahead, load(g.scratch, j * CORNER + WIDTH), node)
            below = maximum(below, other - ahead)
        _put_corner(g, part, spot, at + (i + 1) * CORNER, node, own - below)


@inlined
def _put_corner(g: Lattice, part: int, spot: Array, at: int, node: Any, weight: Any) -> None:
    row = part * 4 * WIDTH
    laps = floor((node + splat(0.5)) * load(g.grids, row + PER_SIZE * WIDTH))
    store(spot, at, node - laps * load(g.grids, row + SIZE * WIDTH) + load(g.grids, row + START * WIDTH))
    store(spot, at + WIDTH, weight * load(g.grids, row + AMPLITUDE * WIDTH))


@inlined
def locate(g: Lattice, state: Array, spot: Array, at: int) -> None:
    """Write the D + 1 corners of `state` in part 0 to `spot`, from `at`."""
    _locate_part(g, state, 0, 0, len(g.box), spot, at)


@inlined
def locate_fully(g: Lattice, state: Array, spot: Array) -> None:
    """Write the 3D + 1 corners of `state` in all the parts to `spot`."""
    n = len(g.box)
    locate(g, state, spot, 0)
    for i in range(n):
        _locate_part(g, state, 1 + i, n + i, 1, spot, (n + 1 + 2 * i) * CORNER)


@inlined
def read_grids(tables: Array, table: int, spot: Array, at: int, corners: int) -> Any:
    """What each of the eight grids holds at a spot, in row `table` of `tables`."""
    value = splat(0.0)
    for corner in range(at, at + corners * CORNER, CORNER):
        nodes = gather(tables, table * tables.shape[1], load(spot, corner))
        value = fma(nodes, load(spot, corner + WIDTH), value)
    return value


@inlined
def read(tables: Array, table: int, spot: Array, at: int, corners: int) -> float:
    return float(total(read_grids(tables, table, spot, at, corners)))


@inlined
def deposit(tables: Array, table: int, spot: Array, at: int, corners: int, amount: float) -> None:
    """Share `amount` among the corners of a spot, in each grid."""
    for corner in range(at, at + corners * CORNER, CORNER):
        for lane in range(corner, corner + WIDTH):
            tables[table, np.uint32(spot[lane])] += amount * spot[lane + WIDTH]


@inlined
def squared_weights(spot: Array, at: int, corners: int) -> float:
    """How far a deposit of 1 moves the reading at its own spot."""
    norm = splat(0.0)
    for corner in range(at + WIDTH, at + corners * CORNER, CORNER):
        norm = fma(load(spot, corner), load(spot, corner), norm)
    return float(total(norm))
