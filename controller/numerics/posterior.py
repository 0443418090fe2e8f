"""A Gaussian over weights that starts standard normal and takes scalar Kalman steps.

The covariance is P = P0 - UᵀU. P0 is stored as its lower triangle of 8 x 8 blocks, and U holds
the last few downdates, which are folded into P0 eight at a time. So most steps only read P0, and
only the blocks that their sparse feature vector touches.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH, fma, load, splat, store, total
from controller.numerics.tiles import TILE, add_products, add_rows, load_tile, row_sums, zero_tile


class Probe(NamedTuple):
    """A sparse vector h, and room for Ph."""

    h: Array
    tiles: Array  # The tiles in which h is not zero, in rising order. The rest of h is never read.
    gain: Array
    spare: Array


class Posterior(NamedTuple):
    mean: Array
    covariance: Array  # P0
    recent: Array  # U, as [tile, downdate, lane]; rows not yet written are zero
    waiting: Record  # How many `downdates` U holds
    scratch: Probe


@inlined
def triangle(tiles: int) -> int:
    """How many numbers P0 holds for its first `tiles` tiles."""
    return (tiles * (tiles + 1) >> 1) * TILE


def make_posterior(reserve: Reserve, slots: int) -> Posterior:
    tiles = slots // WIDTH
    ends = np.cumsum(np.arange(1, tiles + 1))
    covariance = reserve.array(int(ends[-1]) * TILE)
    covariance.reshape(-1, WIDTH, WIDTH)[ends - 1] = np.eye(WIDTH)
    probe = Probe(
        reserve.array(slots), reserve.array(tiles, 0, np.int64), reserve.array(slots), reserve.array(TILE)
    )
    waiting = reserve.record(columns(downdates=int))
    return Posterior(reserve.array(slots), covariance, reserve.array(tiles * TILE), waiting, probe)


@inlined
def probe_dot(p: Posterior, touched: int, vector: Array) -> float:
    """hᵀv, where h is not zero in the first `touched` of the probe's tiles."""
    value = splat(0.0)
    for n in range(touched):
        at = p.scratch.tiles[n] * WIDTH
        value = fma(load(p.scratch.h, at), load(vector, at), value)
    return float(total(value))


@compiled
def variance(p: Posterior, tiles: int, touched: int) -> float:
    """hᵀPh over the first `tiles` tiles, leaving Ph in the probe's `gain`."""
    h, listed, gain, spare = p.scratch.h, p.scratch.tiles, p.scratch.gain, p.scratch.spare
    sums = zero_tile()
    for n in range(touched):
        sums = add_products(load_tile(p.recent, listed[n] * TILE), load(h, listed[n] * WIDTH), sums)
    store(spare, 0, splat(0.0) - row_sums(sums))
    before = 0  # How many touched tiles lie before row i.
    for i in range(tiles):
        row, sums = triangle(i), zero_tile()
        for n in range(before):
            sums = add_products(
                load_tile(p.covariance, row + listed[n] * TILE), load(h, listed[n] * WIDTH), sums
            )
        store(gain, i * WIDTH, add_rows(load_tile(p.recent, i * TILE), spare, 0, row_sums(sums)))
        if before < touched and listed[before] == i:
            before += 1
            for j in range(i + 1):
                block = load_tile(p.covariance, row + j * TILE)
                store(gain, j * WIDTH, add_rows(block, h, i * WIDTH, load(gain, j * WIDTH)))
    return probe_dot(p, touched, gain)


@compiled
def _fold(p: Posterior, tiles: int) -> None:
    """P0 -= UᵀU, and U = 0."""
    spare = p.scratch.spare
    for i in range(tiles):
        for k in range(WIDTH):
            for lane in range(WIDTH):
                spare[lane * WIDTH + k] = -p.recent[i * TILE + k * WIDTH + lane]
        row = triangle(i)
        for j in range(0, i + 1, 2):  # Two blocks share each load of `spare`. An odd last one is done twice.
            k = min(j + 1, i)
            left, right = load_tile(p.recent, j * TILE), load_tile(p.recent, k * TILE)
            for r in range(0, TILE, WIDTH):
                one = add_rows(left, spare, r, load(p.covariance, row + j * TILE + r))
                other = add_rows(right, spare, r, load(p.covariance, row + k * TILE + r))
                store(p.covariance, row + j * TILE + r, one)
                store(p.covariance, row + k * TILE + r, other)
    for at in range(0, tiles * TILE, WIDTH):
        store(p.recent, at, splat(0.0))
    p.waiting.downdates = 0


@inlined
def observe(p: Posterior, tiles: int, touched: int, value: float, noise: float) -> None:
    """Condition on hᵀw + N(0, noise) = value."""
    spread = variance(p, tiles, touched)
    if spread <= 0.0:  # Rounding has used up what was left to learn along h.
        return
    step = splat((value - probe_dot(p, touched, p.mean)) / (spread + noise))
    scale, row = splat(1.0 / math.sqrt(spread + noise)), p.waiting.downdates * WIDTH
    for i in range(tiles):
        gain = load(p.scratch.gain, i * WIDTH)
        store(p.mean, i * WIDTH, fma(gain, step, load(p.mean, i * WIDTH)))
        store(p.recent, i * TILE + row, gain * scale)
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
