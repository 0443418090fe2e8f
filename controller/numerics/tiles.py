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
def zero_tile() -> Any:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero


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
def add_products(t: Any, v: Any, s: Any) -> Any:
    """S plus each row of T times v, lane by lane: `row_sums` of the result adds Tv to those of S."""
    return (
        fma(t[0], v, s[0]), fma(t[1], v, s[1]), fma(t[2], v, s[2]), fma(t[3], v, s[3]),
        fma(t[4], v, s[4]), fma(t[5], v, s[5]), fma(t[6], v, s[6]), fma(t[7], v, s[7]),
    )  # fmt: skip


@inlined
def row_sums(t: Any) -> Any:
    upper = pair_sums(pair_sums(t[0], t[1]), pair_sums(t[2], t[3]))
    return pair_sums(upper, pair_sums(pair_sums(t[4], t[5]), pair_sums(t[6], t[7])))
