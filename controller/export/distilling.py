"""Training a small network to act as a teacher does, on the states that it reaches itself.

That is DAgger (Ross, Gordon and Bagnell 2011). The teacher labels the states that each round leads to.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from controller.export.header import Header
from controller.export.network import Network
from controller.numerics.memory import Array

_ROUNDS, _UPDATES, _BATCH = 4, 1500, 256
_RATE, _MOMENTUM, _SQUARES_MOMENTUM = 0.01, 0.9, 0.99  # Adam's. The rate falls to 0 in each round.
_RIDGE = 1e-3  # The least variance that whitening takes an input to have.


class Trial(NamedTuple):
    inputs: Array
    """[step, input] that the policy met."""
    mean_return: float | None
    """None where there is neither a model nor a simulation."""


class Teacher(Protocol):
    shape: tuple[int, int]
    """The counts of a network's inputs and outputs."""
    own: Network | None
    """Its policy, if that is a network."""

    def write(self, header: Header, network: Network) -> None:
        """Add the policy, with this network in fixed point."""

    def samples(self) -> Array:
        """Inputs to start from."""

    def try_out(self, network: Network | None, seed: int) -> Trial:
        """None is the teacher's own policy."""

    def loss_gradient(self, inputs: Array) -> Callable[[Array, Array], Array]:
        """A function of some of these rows' numbers and of a network's outputs there."""

    def describe_cost(self, network: Network) -> str:
        """What is lost with this network, judged on a trial that played no part in its training."""


def _gradient(network: Network, x: Array, at_outputs: Callable[[Array], Array]) -> list[Array]:
    lower, upper, outputs = network.trace(x)
    last = at_outputs(outputs)
    second = last @ network.last[:, : network.width] * np.sqrt(abs(1 - abs(upper)))  # The activation's slope.
    first = second @ network.second[:, 1:] * np.sqrt(abs(1 - abs(lower)))
    return [
        first.T @ x,
        np.hstack([second.sum(axis=0)[:, None], second.T @ lower]),
        np.hstack([last.T @ upper, last.T @ x]),
    ]


def _train(
    network: Network, x: Array, loss: Callable[[Array, Array], Array], rng: np.random.Generator
) -> None:
    moments = [(np.zeros_like(weights), np.zeros_like(weights)) for weights in network]
    for update, rows in enumerate(rng.integers(len(x), size=(_UPDATES, _BATCH)), 1):
        rate = _RATE * math.sin(math.pi * math.sqrt(update / _UPDATES))
        gradients = _gradient(network, x[rows], lambda outputs: loss(rows, outputs))  # noqa: B023
        for weights, gradient, (mean, square) in zip(network, gradients, moments, strict=True):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += max(1 - _SQUARES_MOMENTUM, 1 / update) * (gradient * gradient - square)
            weights -= rate * mean / np.sqrt(square + 1e-12)


def distil(teacher: Teacher, width: int) -> Network:
    """The round that did best, with its weights rounded. The result is the same every time."""
    rng, x = np.random.default_rng(0), teacher.samples()
    # Stretches of a history are much alike, and it is their differences that matter.
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    whiten = (axes / np.sqrt(variances.clip(0) + _RIDGE)).astype(np.float32)
    pupil, rounds = Network.blank(teacher.shape[0], width, teacher.shape[1]), []
    for weights in pupil[:2]:
        weights[:] = rng.normal(0, weights.shape[1] ** -0.5, weights.shape)
    for _ in range(_ROUNDS):
        _train(pupil, x @ whiten, teacher.loss_gradient(x), rng)
        last = np.hstack([pupil.last[:, :width], pupil.last[:, width:] @ whiten.T])
        network = Network(pupil.first @ whiten.T, pupil.second, last).rounded()
        trial = teacher.try_out(network, 0)
        rounds.append((trial.mean_return or 0.0, network))
        if len(trial.inputs):  # However few, they count for as much as a round's share of all.
            x = np.vstack([x, rng.choice(trial.inputs, len(x) // _ROUNDS)])
    return max(reversed(rounds), key=lambda pair: pair[0])[1]
