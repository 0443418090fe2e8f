"""Random numbers from one saved word: the SplitMix64 generator (Steele, Lea and Flood 2014)."""

import math

import numpy as np

from controller.numerics.compiling import compiled
from controller.numerics.memory import Array, Reserve


def generator(reserve: Reserve, seed: int, stream: int) -> Array:
    """A generator's state. Those of one seed and different streams are independent."""
    return reserve.array(1, np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64), np.uint64)


@compiled
def uniform(rng: Array) -> float:
    """A draw from [0, 1)."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def below(rng: Array, count: int) -> int:
    return int(uniform(rng) * count)


@compiled
def normal(rng: Array) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(rng)))
    return radius * math.cos(2.0 * math.pi * uniform(rng))
