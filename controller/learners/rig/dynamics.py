"""The model of one step: each reading's change is linear in the history, plus a Gaussian process.

    change = pace * (wᵀφ + noise),  φ = (linear taps, exp(-|sharpness * kernel taps - point|²) for each point)

Each lane has its own draw of w from the posterior, so a batch of rollouts shows what the model doesn't know.
"""

from typing import NamedTuple

import numpy as np

from controller.learners.rig.layout import Layout
from controller.learners.rig.taps import make_scales, read_taps
from controller.numerics.batch import (
    Batch,
    batches,
    exp,
    fill,
    load,
    minimum,
    multiply_add,
    splat,
    sqrt,
    store,
    total,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns

SHAPE = columns(
    points=int,  # How many are in use, in whole blocks.
    stride=int,  # How many ticks a step covers: 0 before the first fit.
)
OFF_CIRCLE = 1e-3
"""Squares that add up to 1 within this are those of a sine and a cosine."""


class Dynamics(NamedTuple):
    scales: Array  # [tap], the kernel's and then the linear ones
    sharpness: Array  # [kernel tap]
    points: Array  # [point, kernel tap], times 2
    heights: Array  # [point] minus its squared length
    mean: Array  # [reading, feature] w
    draws: Array  # [reading, feature, lane]
    noise: Array  # [reading] a deviation, in units of its pace
    partners: Array  # [dimension] the lower one that it makes a circle with, or else itself
    shape: Record


def make_dynamics(reserve: Reserve, plant: Layout, taps: Array, coordinates: int, points: int) -> Dynamics:
    features, readings, dimensions = len(taps) - coordinates + points, len(plant.readings), len(plant.periods)
    return Dynamics(
        scales=make_scales(reserve, taps),
        sharpness=reserve.array(coordinates, 0, np.float32),
        points=reserve.array((points, coordinates), 0, np.float32),
        heights=reserve.array(points, 0, np.float32),
        mean=reserve.array((readings, features), 0, np.float32),
        draws=batches(reserve, readings, features),
        noise=reserve.array(readings, 0, np.float32),
        partners=reserve.array(dimensions, np.arange(dimensions), np.int64),
        shape=reserve.record(SHAPE),
    )


@inlined
def pace(d: Dynamics, reading: int) -> float:
    """The usual size of a reading's change in a step."""
    return float(d.scales[len(d.sharpness) + reading].spread)


@inlined
def noise(d: Dynamics, reading: int) -> float:
    """The deviation of what the model leaves unexplained of that change."""
    return float(d.noise[reading] * pace(d, reading))


@compiled
def read_inputs(d: Dynamics, taps: Array, tape: Array, t: int, x: Array) -> None:
    """Write the kernel's coordinates to the first rows of x, and the linear features after them."""
    read_taps(taps, d.scales, tape, t, x)
    for i in range(len(d.sharpness)):
        store(x, i, load(x, i) * d.sharpness[i])


@compiled
def features(d: Dynamics, taps: Array, tape: Array, t: int, x: Array) -> int:
    """Fill x with the inputs and then the kernels. φ follows the coordinates; return where it ends."""
    read_inputs(d, taps, tape, t, x)
    coordinates, kernels, length = len(d.sharpness), x[len(taps) : len(taps) + d.shape.points], splat(0.0)
    for i in range(coordinates):
        length += load(x, i) * load(x, i)
    for point in range(len(kernels)):
        store(kernels, point, d.heights[point] - length)
    multiply_add(d.points, x[:coordinates], kernels)
    for point in range(len(kernels)):
        store(kernels, point, exp(load(kernels, point)))
    return len(taps) + len(kernels)


@compiled
def drawn_change(draws: Array, phi: Array) -> Batch:
    """wᵀφ with each lane's own w, given one reading's draws."""
    a = b = splat(0.0)
    for k in range(0, len(phi), 2):
        a, b = a + load(draws, k) * load(phi, k), b + load(draws, k + 1) * load(phi, k + 1)
    return a + b


@compiled
def input_gradient(d: Dynamics, inputs: int, x: Array, dchanges: Array, dx: Array) -> None:
    """Given the gradient at each reading's wᵀφ, write that at the `inputs` taps to the start of `dx`."""
    coordinates, end, summed = len(d.sharpness), inputs + d.shape.points, splat(0.0)
    for k in range(coordinates, end):
        gradient = splat(0.0)
        for reading in range(len(dchanges)):
            gradient += load(d.draws, reading, k - coordinates) * load(dchanges, reading)
        if k >= inputs:
            gradient *= load(x, k)
            summed += gradient
        store(dx, k, gradient)
    fill(dx[:coordinates], 0.0)
    multiply_add(d.points.T, dx[inputs:end], dx[:coordinates])
    for i in range(coordinates):
        store(dx, i, (load(dx, i) - 2 * summed * load(x, i)) * d.sharpness[i])


@compiled
def find_circles(partners: Array, tape: Array, t: int) -> None:
    """Pair the readings that are the sine and cosine of one angle, as they are in all lanes but maybe one."""
    for i in range(len(partners)):
        partners[i] = i
        for j in range(i):
            a, b = load(tape, t, i), load(tape, t, j)
            if total(minimum(abs(a * a + b * b - 1), OFF_CIRCLE)) < 2 * OFF_CIRCLE:
                partners[i] = j


@compiled
def keep_on_circles(partners: Array, tape: Array, t: int, shrinks: Array) -> None:
    """The plant never leaves them, so no data would ever correct what a rollout found elsewhere."""
    for i in range(len(partners)):
        if partners[i] != i:
            a, b = load(tape, t, i), load(tape, t, partners[i])
            shrink = 1 / sqrt(a * a + b * b + 1e-12)
            store(shrinks, i, shrink)
            store(tape, t, i, a * shrink)
            store(tape, t, partners[i], b * shrink)


@compiled
def pull_back_circles(partners: Array, tape: Array, t: int, shrinks: Array, dtape: Array) -> None:
    for i in range(len(partners)):
        if partners[i] != i:
            a, b = load(tape, t, i), load(tape, t, partners[i])
            along = (a * load(dtape, t, partners[i]) - b * load(dtape, t, i)) * load(shrinks, i)
            store(dtape, t, i, -b * along)
            store(dtape, t, partners[i], a * along)
