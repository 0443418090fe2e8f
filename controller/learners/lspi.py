"""Online least-squares policy iteration (Buşoniu, Ernst, De Schutter and Babuška 2010).

Q(s, a) is a weighted sum of normalised radial bases on a grid, with one set of weights an action.
The weights solve Aw = b, where each step adds φ(φ - γφ')ᵀ to A and φr to b, and φ' takes the
greedy action. A⁻¹ is kept by rank-one updates, so no step has to solve the system.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.base import Memory
from controller.learners.choosing import COMMON_SETTINGS, Chooser, bounds_objection
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer
from controller.learners.settings import Setting
from controller.numerics.compiling import compiled, inlined
from controller.numerics.dictionary import Embedding, coordinates, embed, kernel, make_embedding
from controller.numerics.memory import Array, Reserve
from controller.numerics.simd import WIDTH, fma, load, splat, store, total
from protocol.spec import Spec

MAX_DIMENSIONS = 10
SINGULAR = 1e-6
"""A sample is left out if it would shrink A's determinant to less than this share."""
_LEAST_SHARE = 1e-12  # A basis with less of their sum counts as 0.
_NEGLIGIBLE = 1e-60  # A row with so small a part in a step is skipped, since denormals are slow.
_LEAST_SUM = 1e-300  # Far from every centre the bases are all 0, and are not to be divided by 0.


class Parameters(NamedTuple):
    embedding: Embedding
    centres: Array  # [basis, coordinate], embedded


class Experience(NamedTuple):
    inverse: Array  # A⁻¹, over the flattened weights


class Features(NamedTuple):
    x: Array
    phi: Array


class Policy(NamedTuple):
    weights: Array  # [action, basis], with the bases padded to whole lanes
    scratch: Features


class Scratch(NamedTuple):
    next_phi: Array
    column: Array  # A⁻¹φ
    row: Array  # (φ - γφ')ᵀA⁻¹


class Workspace(NamedTuple):
    scratch: Scratch


@inlined
def _dot(a: Array, at: int, b: Array) -> float:
    """The product of b with as much of a, from `at`."""
    products = splat(0.0)
    for i in range(0, len(b), WIDTH):
        products = fma(load(a, at + i), load(b, i), products)
    return float(total(products))


@inlined
def _add(target: Array, to: int, scale: float, source: Array, at: int, count: int) -> None:
    for i in range(0, count, WIDTH):
        store(target, to + i, fma(load(source, at + i), splat(scale), load(target, to + i)))


@compiled
def _features(p: Parameters, state: Array, x: Array, phi: Array) -> None:
    """The bases, scaled to sum to 1. Those too small to matter are 0, which lets the update skip them."""
    embed(p.embedding, state, x)
    mass = _LEAST_SUM
    for i in range(len(p.centres)):
        phi[i] = kernel(x, p.centres[i])
        mass += phi[i]
    for i in range(len(p.centres)):
        phi[i] = phi[i] / mass if phi[i] > _LEAST_SHARE * mass else 0.0


@compiled
def evaluate(p: Parameters, policy: Policy, state: Array, values: Array) -> None:
    phi = policy.scratch.phi
    _features(p, state, policy.scratch.x, phi)
    for action in range(len(values)):
        values[action] = _dot(policy.weights, action * len(phi), phi)


@inlined
def _greedy(weights: Array, phi: Array, chosen: int) -> int:
    """Where the next action's weights start: the one just chosen, unless another is better."""
    best = chosen * len(phi)
    for at in range(0, weights.size, len(phi)):
        if _dot(weights, at, phi) > _dot(weights, best, phi):
            best = at
    return best


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """The Sherman-Morrison formula, for A⁻¹ and for w = A⁻¹b."""
    weights, inverse, phi, s = (
        m.policy.weights,
        m.experience.inverse,
        m.policy.scratch.phi,
        m.workspace.scratch,
    )
    _features(m.parameters, t.state, m.policy.scratch.x, phi)
    _features(m.parameters, t.next_state, m.policy.scratch.x, s.next_phi)
    n, ours, theirs = weights.size, t.action * len(phi), _greedy(weights, s.next_phi, t.next_action)
    for i in range(n):
        s.column[i], s.row[i] = _dot(inverse, i * n + ours, phi), 0.0
    for i in range(len(m.parameters.centres)):
        if phi[i]:
            _add(s.row, 0, phi[i], inverse, (ours + i) * n, n)
        if s.next_phi[i]:
            _add(s.row, 0, -t.discount * s.next_phi[i], inverse, (theirs + i) * n, n)
    pivot = 1.0 + _dot(s.row, ours, phi)
    if abs(pivot) < SINGULAR:
        return
    error = t.reward + t.discount * _dot(weights, theirs, s.next_phi) - _dot(weights, ours, phi)
    _add(weights, 0, error / pivot, s.column, 0, n)
    for i in range(n):
        if abs(s.column[i]) > _NEGLIGIBLE:
            _add(inverse, i * n, -s.column[i] / pivot, s.row, 0, n)


def _centres(spec: Spec) -> int:
    return {1: 15, 2: 9, 3: 5, 4: 4, 5: 3}.get(spec.dimensions, 2)


class Lspi(Chooser):
    name = "lspi"
    SETTINGS = COMMON_SETTINGS | {
        "centres": Setting(
            _centres, "how many bases lie along each dimension", int, 2, 4096, per_dimension=True
        ),
        "width": Setting(0.6, "a basis's standard deviation, as a share of their spacing", low=0.1, high=10),
        "ridge": Setting(0.1, "δ: A starts as δI, which pulls the weights towards 0", low=1e-9, high=1e9),
    }

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if spec.dimensions > MAX_DIMENSIONS:
            return f"lays its bases on a grid, so it cannot serve more than {MAX_DIMENSIONS} dimensions"
        return super().objection(spec) or bounds_objection(spec)

    def build(self, reserve: Reserve) -> Memory:
        """On a discrete plant each state is a basis of its own."""
        spec, counts = self.spec, self.settings["centres"]
        bases = spec.states or math.prod(counts)
        padded = -(-bases // WIDTH) * WIDTH
        n = spec.actions * padded
        inverse = reserve.array((n, n))
        np.fill_diagonal(inverse, 1 / self.settings["ridge"])

        gaps = [count - (i not in spec.wraps) for i, count in enumerate(counts)]
        embedding = make_embedding(reserve, spec, [self.settings["width"] / gap for gap in gaps])
        axes = [np.arange(bases)] * spec.discrete + [
            low + (high - low) * np.arange(counts[i]) / gaps[i]
            for i, (low, high) in enumerate(zip(spec.low, spec.high, strict=True))
        ]
        centres = reserve.array((bases, coordinates(spec)))
        for centre, state in zip(centres, itertools.product(*axes), strict=True):
            embed.py_func(embedding, state, centre)  # type: ignore[attr-defined]
        features = Features(reserve.array(coordinates(spec)), reserve.array(padded))
        return Memory(
            Parameters(embedding, centres),
            Experience(inverse),
            Policy(reserve.array((spec.actions, padded)), features),
            Workspace(Scratch(*(reserve.array(size) for size in (padded, n, n)))),
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}
