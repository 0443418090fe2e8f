"""A Gaussian over weights that starts standard normal and takes scalar Kalman steps.

The covariance is P = P0 - UᵀU. P0 is stored as its lower triangle of 8 x 8 blocks, and U holds
the last few downdates, which are folded into P0 eight at a time. So most steps only read P0, and
only the blocks that their sparse feature vector touches. Such a vector comes with the list of the tiles
in which it is not zero, in rising order, and the rest of it is never read.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH, fma, load, splat, splat_at, store, total
from controller.numerics.tiles import TILE, add_rows, load_tile, times


class Posterior(NamedTuple):
    mean: Array
    covariance: Array  # P0
    recent: Array  # U, as [tile, downdate, lane]; rows not yet written are zero
    waiting: Record  # How many `downdates` U holds
    scratch: Array  # A tile


@inlined
def triangle(tiles: int) -> int:
    """How many numbers P0 holds for its first `tiles` tiles."""
    return (tiles * (tiles + 1) >> 1) * TILE


def make_posterior(reserve: Reserve, slots: int) -> Posterior:
    tiles = slots // WIDTH
    ends = np.cumsum(np.arange(1, tiles + 1))
    covariance = reserve.array(int(ends[-1]) * TILE)
    covariance.reshape(-1, WIDTH, WIDTH)[ends - 1] = np.eye(WIDTH)
    waiting = reserve.record(columns(downdates=int))
    return Posterior(
        reserve.array(slots), covariance, reserve.array(tiles * TILE), waiting, reserve.array(WIDTH)
    )


@inlined
def dot(h: Array, listed: Array, vector: Array) -> float:
    value = splat(0.0)
    for tile in listed:
        value = fma(load(h, tile * WIDTH), load(vector, tile * WIDTH), value)
    return float(total(value))


@compiled
def covariances(p: Posterior, tiles: int, h: Array, listed: Array, out: Array) -> None:
    """Write Ph to the first `tiles` tiles of `out`."""
    store(p.scratch, 0, splat(0.0) - times(p.recent, 0, False, h, listed, len(listed)))
    before = 0  # How many listed tiles lie before row i.
    for i in range(tiles):
        row = triangle(i)
        left = times(p.covariance, row, False, h, listed, before)
        store(out, i * WIDTH, add_rows(load_tile(p.recent, i * TILE), p.scratch, 0, left))
        if before < len(listed) and listed[before] == i:
            before += 1
            for j in range(i + 1):
                block = load_tile(p.covariance, row + j * TILE)
                store(out, j * WIDTH, add_rows(block, h, i * WIDTH, load(out, j * WIDTH)))


@compiled
def _fold(p: Posterior, tiles: int) -> None:
    """P0 -= UᵀU, four rows of a block at a time, and U = 0."""
    u, p0 = p.recent, p.covariance
    for i in range(tiles):
        for j in range(i + 1):
            for row in range(0, WIDTH, 4):
                at = triangle(i) + j * TILE + row * WIDTH
                a, b, c, d = load(p0, at), load(p0, at + 8), load(p0, at + 16), load(p0, at + 24)
                for k in range(0, TILE, WIDTH):
                    right, left = splat(-0.0) - load(u, j * TILE + k), i * TILE + k + row
                    a, b = fma(right, splat_at(u, left), a), fma(right, splat_at(u, left + 1), b)
                    c, d = fma(right, splat_at(u, left + 2), c), fma(right, splat_at(u, left + 3), d)
                store(p0, at, a)
                store(p0, at + 8, b)
                store(p0, at + 16, c)
                store(p0, at + 24, d)
    for at in range(0, tiles * TILE, WIDTH):
        store(u, at, splat(0.0))
    p.waiting.downdates = 0


@inlined
def observe(p: Posterior, tiles: int, gain: Array, error: float, variance: float) -> None:
    """Condition on a measurement hᵀw + noise, given Ph, its `error` from the mean, and its `variance`."""
    step, scale, row = splat(error / variance), splat(1.0 / math.sqrt(variance)), p.waiting.downdates * WIDTH
    for i in range(tiles):
        store(p.mean, i * WIDTH, fma(load(gain, i * WIDTH), step, load(p.mean, i * WIDTH)))
        store(p.recent, i * TILE + row, load(gain, i * WIDTH) * scale)
    p.waiting.downdates += 1
    if p.waiting.downdates == WIDTH:
        _fold(p, tiles)


@inlined
def add_drift(p: Posterior, tiles: int, drift: float) -> None:
    """After `observe`: let each weight walk at random by this variance a step, while it is below the prior's.

    It is added once for each fold, which leaves all of P in P0.
    """
    if drift and not p.waiting.downdates:
        for i in range(tiles):
            for at in range(triangle(i) + i * TILE, triangle(i + 1), WIDTH + 1):
                p.covariance[at] = max(min(p.covariance[at] + WIDTH * drift, 1.0), p.covariance[at])
