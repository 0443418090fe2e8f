"""A small neural network on a batch: two layers of 32, and outputs that also see the inputs directly.

Its weights are [row, 32]. In order, the rows are: one for each input, to the first layer; one for each unit
of the first layer, to the second; the second's biases; and for each output, its weights on the second layer
and then on the inputs, padded to whole rows. One input is a constant, which gives the other biases.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.rig.taps import activation, activation_slope
from controller.numerics.batch import (
    LANES,
    add_to,
    batches,
    combine,
    fill,
    load,
    multiply_add,
    splat,
    sqrt,
    store,
    total,
    transpose,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns

UNITS = LANES
"""In a layer. It is the count of lanes so that one routine serves all the products of matrices."""
TRACE = 2 * UNITS
"""The rows that `forward` leaves for `backward`: what enters each unit's activation."""
ADAM = columns(updates=int, usual_norm=float)
MOMENTUM, SQUARES_MOMENTUM = 0.8, 0.98
"""Adam's β1 and β2, both short, since the model under a gradient keeps changing."""
LONGEST_GRADIENT = 2.0
"""A gradient is cut to this many times their usual length."""


class Scratch(NamedTuple):
    units: Array
    upper: Array  # The gradient at the second layer.
    lower: Array  # The gradient at the first.
    turned: Array  # Either of those, as [lane, unit].


class Trainee(NamedTuple):
    """A network's weights, with what Adam (Kingma and Ba 2015) keeps for them."""

    weights: Array
    gradient: Array
    moments: Array  # [first or second, row, 32]
    adam: Record


def make_scratch(reserve: Reserve) -> Scratch:
    return Scratch(*(batches(reserve, UNITS) for _ in Scratch._fields))


def weight_rows(inputs: int, outputs: int) -> int:
    return inputs + UNITS + 1 + outputs * (1 + -(-inputs // LANES))


def make_trainee(reserve: Reserve, inputs: int, outputs: int, random: np.random.Generator) -> Trainee:
    """Its outputs start at 0."""
    rows = weight_rows(inputs, outputs)
    weights = batches(reserve, rows)
    weights[:inputs] = random.normal(0, inputs**-0.5, (inputs, UNITS))
    weights[inputs : inputs + UNITS] = random.normal(0, UNITS**-0.5, (UNITS, UNITS))
    return Trainee(weights, batches(reserve, rows), batches(reserve, 2, rows), reserve.record(ADAM))


@inlined
def _output_row(inputs: int, output: int) -> int:
    return inputs + UNITS + 1 + output * (1 + (inputs + LANES - 1) // LANES)


@compiled
def _activate(entering: Array, units: Array) -> None:
    for j in range(UNITS):
        store(units, j, activation(load(entering, j)))


@compiled
def forward(weights: Array, x: Array, trace: Array, out: Array, units: Array) -> None:
    n, first, second = len(x), trace[:UNITS], trace[UNITS:]
    for j in range(UNITS):
        store(first, j, 0.0)
        store(second, j, weights[n + UNITS, j])
    multiply_add(weights[:n].T, x, first)
    _activate(first, units)
    multiply_add(weights[n : n + UNITS].T, units, second)
    _activate(second, units)
    for output in range(len(out)):
        row = _output_row(n, output)  # `combine` reads on through the rows that follow.
        store(out, output, combine(weights[row], units) + combine(weights[row + 1], x))


@compiled
def backward(weights: Array, trace: Array, dout: Array, dx: Array, s: Scratch) -> None:
    """Given the gradient at the outputs, write that at the inputs to `dx`, and leave the layers' in `s`."""
    n = len(dx)
    fill(dx, 0.0)
    fill(s.lower, 0.0)
    for j in range(UNITS):
        gradient = splat(0.0)
        for output in range(len(dout)):
            gradient += weights[_output_row(n, output), j] * load(dout, output)
        store(s.upper, j, gradient * activation_slope(load(trace, UNITS + j)))
    multiply_add(weights[n : n + UNITS], s.upper, s.lower)
    for j in range(UNITS):
        store(s.lower, j, load(s.lower, j) * activation_slope(load(trace, j)))
    multiply_add(weights[:n], s.lower, dx)
    for output in range(len(dout)):
        direct = weights[_output_row(n, output) + 1]
        for i in range(n):
            add_to(dx, i, direct[i] * load(dout, output))


@compiled
def accumulate(gradient: Array, x: Array, trace: Array, dout: Array, s: Scratch) -> None:
    """After `backward`: add the gradient at the weights, summed over the lanes."""
    n = len(x)
    transpose(s.lower, s.turned)
    multiply_add(x, s.turned, gradient[:n])
    transpose(s.upper, s.turned)
    _activate(trace, s.units)
    multiply_add(s.units, s.turned, gradient[n : n + UNITS])
    for lane in range(LANES):
        add_to(gradient, n + UNITS, load(s.turned, lane))
    _activate(trace[UNITS:], s.units)
    transpose(s.units, s.turned)
    for output in range(len(dout)):
        row = _output_row(n, output)
        add_to(gradient, row, combine(dout[output], s.turned))
        direct = gradient[row + 1]
        for i in range(n):
            direct[i] += total(load(x, i) * load(dout, output))


@compiled
def ascend(net: Trainee, rate: float) -> None:
    """One step of Adam up the gradient, which is then cleared. One that is not finite is passed over."""
    squares, adam = splat(0.0), net.adam
    for row in range(len(net.weights)):
        squares += load(net.gradient, row) * load(net.gradient, row)
    norm = math.sqrt(total(squares))
    if 0.0 < norm < math.inf:
        adam.updates += 1
        kept = min(norm, LONGEST_GRADIENT * adam.usual_norm) if adam.updates > 1 else norm
        adam.usual_norm += (kept - adam.usual_norm) * max(1.0 / adam.updates, 1 - MOMENTUM)
        scale = kept / norm / adam.usual_norm
        rate *= math.sqrt(1 - SQUARES_MOMENTUM**adam.updates) / (1 - MOMENTUM**adam.updates)
        for row in range(len(net.weights)):
            g = load(net.gradient, row) * scale
            first = MOMENTUM * load(net.moments, 0, row) + (1 - MOMENTUM) * g + 1e-20
            second = SQUARES_MOMENTUM * load(net.moments, 1, row) + (1 - SQUARES_MOMENTUM) * g * g + 1e-14
            store(net.moments, 0, row, first)  # The small terms keep denormals, and a division by 0, out.
            store(net.moments, 1, row, second)
            add_to(net.weights, row, rate * first / sqrt(second))
    fill(net.gradient, 0.0)
