"""Bayesian SARSA (Xia and Zhao, "Online Reinforcement Learning by Bayesian Inference").

This is equations 11 to 23 in the dictionary's features, where Q = f0 + φᵀw and one step is a
scalar Kalman update on φ(x) - γφ(x'). The prior variance α0² is one reward unit squared.
"""

import math
from typing import Any, NamedTuple

from controller.learners.base import COMMON_SETTINGS, Learner
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.settings import Setting
from controller.numerics import dictionary as ald
from controller.numerics.compiling import compiled, inlined
from controller.numerics.dictionary import BLOCKS, POINTS, TILES, Dictionary, Embedding
from controller.numerics.memory import Array, Reserve
from controller.numerics.posterior import Posterior, make_posterior, observe, triangle, variance
from controller.numerics.simd import WIDTH, fma, load, splat, store, total
from controller.numerics.tiles import TILE
from protocol.spec import Spec

ACTION, SIZE, UNEXPLAINED = range(3)


class Scratch(NamedTuple):
    """A step's x' is mostly the next step's x, so its features are kept."""

    x: Array
    phi: Array
    next_x: Array
    next_phi: Array
    kept: Array  # [ACTION, SIZE, UNEXPLAINED] of `next_phi`; SIZE is the dictionary's at the time


class Memory(NamedTuple):
    embedding: Embedding
    dictionary: Dictionary
    posterior: Posterior
    alpha: Array  # L⁻ᵀw, which makes choosing linear in the dictionary's size
    noise: float
    prior_mean: float
    scratch: Scratch


@compiled
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    """Equation 18."""
    d, x, probe = m.dictionary, m.scratch.x, m.posterior.scratch
    ald.embed(m.embedding, state, x)
    for action in range(len(d.sizes)):
        ex.scratch.mean[action] = m.prior_mean + ald.predict(d, action, x, m.alpha)
        if with_deviation:
            unexplained, touched = ald.features(d, action, x, probe.h), ald.tile_count(d, action)
            for i in range(touched):
                probe.tiles[i] = d.members[action, i]
            spread = unexplained + variance(m.posterior, d.used[TILES], touched)
            ex.scratch.deviation[action] = math.sqrt(max(spread, 0.0)) * reward_unit(ex)


@inlined
def _first_features(m: Memory, t: Transition) -> float:
    """φ(x), after admitting x if it passes the ALD test. Returns the variance left unexplained."""
    d, s = m.dictionary, m.scratch
    ald.embed(m.embedding, t.state, s.x)
    kept = s.kept[ACTION] == t.action and s.kept[SIZE] == d.used[POINTS]
    for i in range(len(s.x)):
        kept &= s.x[i] == s.next_x[i]
    if kept:
        for i in range(ald.tile_count(d, t.action)):
            at = d.members[t.action, i] * WIDTH
            store(s.phi, at, load(s.next_phi, at))
    unexplained = s.kept[UNEXPLAINED] if kept else ald.features(d, t.action, s.x, s.phi)
    if ald.admits(d, unexplained):
        ald.admit(d, t.action, s.x, s.phi, unexplained)
        unexplained = ald.features(d, t.action, s.x, s.phi)
    return float(unexplained)


@inlined
def _difference(m: Memory, t: Transition) -> tuple[int, float]:
    """Put φ(x) - γφ(x') in the posterior's probe. Returns how many tiles it touches, and φ(x)ᵀφ(x')."""
    d, s, probe = m.dictionary, m.scratch, m.posterior.scratch
    i, ours, j, theirs = 0, ald.tile_count(d, t.action), 0, ald.tile_count(d, t.next_action)
    touched, overlap, none = 0, splat(0.0), len(probe.tiles)
    while i < ours or j < theirs:  # Merges the two actions' tiles in rising order.
        our_tile = d.members[t.action, i] if i < ours else none
        their_tile = d.members[t.next_action, j] if j < theirs else none
        tile = min(our_tile, their_tile)
        phi = load(s.phi, tile * WIDTH) if tile == our_tile else splat(0.0)
        next_phi = load(s.next_phi, tile * WIDTH) if tile == their_tile else splat(0.0)
        store(probe.h, tile * WIDTH, fma(next_phi, splat(-t.discount), phi))
        overlap = fma(phi, next_phi, overlap)
        probe.tiles[touched] = tile
        touched, i, j = touched + 1, i + (tile == our_tile), j + (tile == their_tile)
    return touched, total(overlap)


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """Equations 17 and 20. What the dictionary leaves unexplained of 17b joins the noise."""
    d, s = m.dictionary, m.scratch
    unexplained = _first_features(m, t)
    ald.embed(m.embedding, t.next_state, s.next_x)
    s.kept[UNEXPLAINED] = ald.features(d, t.next_action, s.next_x, s.next_phi)
    s.kept[ACTION], s.kept[SIZE] = t.next_action, d.used[POINTS]
    touched, overlap = _difference(m, t)
    unexplained += t.discount**2 * s.kept[UNEXPLAINED]
    if t.action == t.next_action:
        unexplained -= 2 * t.discount * (ald.kernel(s.x, s.next_x) - overlap)
    target = t.reward - (1 - t.discount) * m.prior_mean
    observe(m.posterior, d.used[TILES], touched, target, m.noise + max(unexplained, 0.0))
    for action in range(len(d.sizes)):
        ald.coefficients(d, action, m.posterior.mean, m.alpha)


def _capacity(spec: Spec) -> int:
    if spec.discrete:
        return min(spec.states * spec.actions, 4096)
    return 512 if spec.dimensions <= 2 else 1024


class BayesianSarsa(Learner):
    name = "bayesian-sarsa"
    uncertain = True
    SETTINGS = COMMON_SETTINGS | {
        "length_scale": Setting(
            lambda spec: min(0.1 + 0.05 * spec.dimensions, 0.6),
            "the kernel's reach, as a share of each dimension's range",
            low=1e-4,
            high=1e4,
            per_dimension=True,
        ),
        "threshold": Setting(
            lambda spec: 1e-3 if spec.dimensions <= 2 else 1e-2,
            "ν: a point joins the dictionary if more of its variance than this is unexplained",
            low=1e-6,
            high=0.999,
        ),
        "capacity": Setting(_capacity, "the most points that the dictionary may hold", int, 1, 100_000),
        "noise": Setting(0.02, "σn² + (1 + γ²)σR², as a share of the prior variance", low=1e-9, live=True),
        "prior_mean": Setting(0.0, "f0, the value expected where there is no data", low=-1e30, high=1e30),
    }
    memory: Memory

    def build(self, reserve: Reserve) -> Memory:
        spec, settings, width = self.spec, self.settings, ald.coordinates(self.spec)
        dictionary = ald.make_dictionary(
            reserve, width, spec.actions, settings["capacity"], settings["threshold"]
        )
        slots = ald.slots(dictionary)
        return Memory(
            embedding=ald.make_embedding(reserve, spec, settings["length_scale"]),
            dictionary=dictionary,
            posterior=make_posterior(reserve, slots),
            alpha=reserve.array(slots),
            noise=settings["noise"],
            prior_mean=settings["prior_mean"],
            scratch=Scratch(*(reserve.array(n, -1) for n in (width, slots, width, slots, 3))),
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}

    @property
    def dictionary_size(self) -> int:
        return int(self.memory.dictionary.used[POINTS])

    @property
    def dictionary_capacity(self) -> int:
        return self.memory.dictionary.capacity

    def arrays(self) -> dict[str, Array]:
        arrays, used = super().arrays(), self.memory.dictionary.used.tolist()
        arrays["dictionary.inverse"] = arrays["dictionary.inverse"][: used[BLOCKS] * TILE]
        arrays["posterior.covariance"] = arrays["posterior.covariance"][: triangle.py_func(used[TILES])]  # type: ignore[attr-defined]
        return arrays
