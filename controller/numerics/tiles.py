"""8 x 8 blocks of a matrix, stored by rows and held in registers as a tuple of eight lanes."""

from typing import Any

from controller.numerics.compiling import inlined
from controller.numerics.memory import Array
from controller.numerics.simd import WIDTH, fma, load, pair_sums, splat, splat_at

TILE = WIDTH * WIDTH


@inlined
def load_tile(a: Array, at: int) -> Any:
    return (
        load(a, at), load(a, at + 8), load(a, at + 16), load(a, at + 24),
        load(a, at + 32), load(a, at + 40), load(a, at + 48), load(a, at + 56),
    )  # fmt: skip


@inlined
def add_rows(t: Any, weights: Array, at: int, start: Any) -> Any:
    """start + Tᵀw, where w is the eight weights from `at`."""
    even = fma(t[0], splat_at(weights, at), start)
    odd = t[1] * splat_at(weights, at + 1)
    even = fma(t[2], splat_at(weights, at + 2), even)
    odd = fma(t[3], splat_at(weights, at + 3), odd)
    even = fma(t[4], splat_at(weights, at + 4), even)
    odd = fma(t[5], splat_at(weights, at + 5), odd)
    even = fma(t[6], splat_at(weights, at + 6), even)
    return even + fma(t[7], splat_at(weights, at + 7), odd)


@inlined
def _four_rows(a: Array, at: int, packed: bool, vector: Array, tiles: Array, count: int) -> Any:
    p = q = r = s = splat(0.0)
    for n in range(count):
        block, v = at + (n if packed else tiles[n]) * TILE, load(vector, tiles[n] * WIDTH)
        p, q = fma(load(a, block), v, p), fma(load(a, block + 8), v, q)
        r, s = fma(load(a, block + 16), v, r), fma(load(a, block + 24), v, s)
    return pair_sums(pair_sums(p, q), pair_sums(r, s))


@inlined
def times(a: Array, at: int, packed: bool, vector: Array, tiles: Array, count: int) -> Any:
    """The row of blocks that starts at `at`, times the first `count` of these `tiles` of a vector.

    If the row is `packed`, it holds blocks for those tiles alone. Four of its rows are summed at a time,
    since AVX2 has too few registers for eight.
    """
    upper = _four_rows(a, at, packed, vector, tiles, count)
    return pair_sums(upper, _four_rows(a, at + TILE // 2, packed, vector, tiles, count))
