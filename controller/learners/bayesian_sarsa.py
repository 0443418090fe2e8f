"""Bayesian SARSA (Xia and Zhao, "Online Reinforcement Learning by Bayesian Inference").

This is equations 11 to 23 in the dictionary's features, where Q = f0 + φᵀw and one step is a
scalar Kalman update on φ(x) - γφ(x'). The prior variance α0² is one reward unit squared. Beyond the
paper, the weights may drift, since they are the values of a policy that keeps changing.
"""

import math
from typing import Any, NamedTuple

from controller.learners.base import Memory
from controller.learners.choosing import COMMON_SETTINGS, Chooser, bounds_objection
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer
from controller.learners.restoring import Arrays, require
from controller.learners.settings import Setting
from controller.numerics import dictionary as ald
from controller.numerics.compiling import as_python, compiled, inlined
from controller.numerics.dictionary import Dictionary, Embedding
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.posterior import Posterior, add_drift, make_posterior, observe, triangle, variance
from controller.numerics.simd import WIDTH, fma, load, splat, store, total
from controller.numerics.tiles import TILE
from protocol.spec import Spec

_KEPT = columns(action=int, points=int, unexplained=float)


class Parameters(NamedTuple):
    embedding: Embedding
    noise: float
    drift: float
    prior_mean: float


class Experience(NamedTuple):
    posterior: Posterior


class Policy(NamedTuple):
    dictionary: Dictionary
    alpha: Array  # L⁻ᵀw, which makes choosing linear in the dictionary's size
    scratch: Array  # The embedded state


class Scratch(NamedTuple):
    """A step's x' is mostly the next step's x, so its features are kept."""

    x: Array
    phi: Array
    next_x: Array
    next_phi: Array
    kept: Record  # Of `next_phi`: its action, the dictionary's points then, and what it left unexplained


class Workspace(NamedTuple):
    scratch: Scratch


@compiled
def evaluate(p: Parameters, policy: Policy, state: Array, values: Array) -> None:
    """The mean of equation 18."""
    ald.embed(p.embedding, state, policy.scratch)
    for action in range(len(values)):
        values[action] = p.prior_mean + ald.predict(policy.dictionary, action, policy.scratch, policy.alpha)


@compiled
def write_deviations(m: Memory, state: Array, values: Array, deviations: Array, unit: float) -> None:
    """The variance of equation 18, at the state that `evaluate` embedded."""
    d, posterior = m.policy.dictionary, m.experience.posterior
    for action in range(len(values)):
        unexplained = ald.features(d, action, m.policy.scratch, posterior.scratch.h)
        touched = ald.tile_count(d, action)
        for i in range(touched):
            posterior.scratch.tiles[i] = d.members[action, i]
        spread = unexplained + variance(posterior, d.used.tiles, touched)
        deviations[action] = math.sqrt(max(spread, 0.0)) * unit


@inlined
def _first_features(m: Memory, t: Transition) -> float:
    """φ(x), after admitting x if it passes the ALD test. Returns the variance left unexplained."""
    d, s = m.policy.dictionary, m.workspace.scratch
    ald.embed(m.parameters.embedding, t.state, s.x)
    kept = s.kept.action == t.action and s.kept.points == d.used.points
    for i in range(len(s.x)):
        kept &= s.x[i] == s.next_x[i]
    if kept:
        for i in range(ald.tile_count(d, t.action)):
            at = d.members[t.action, i] * WIDTH
            store(s.phi, at, load(s.next_phi, at))
    unexplained = s.kept.unexplained if kept else ald.features(d, t.action, s.x, s.phi)
    if ald.admits(d, unexplained):
        ald.admit(d, t.action, s.x, s.phi, unexplained)
        unexplained = ald.features(d, t.action, s.x, s.phi)
    return float(unexplained)


@inlined
def _difference(m: Memory, t: Transition) -> tuple[int, float]:
    """Put φ(x) - γφ(x') in the posterior's probe. Returns how many tiles it touches, and φ(x)ᵀφ(x')."""
    d, s, probe = m.policy.dictionary, m.workspace.scratch, m.experience.posterior.scratch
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
    p, d, s, posterior = m.parameters, m.policy.dictionary, m.workspace.scratch, m.experience.posterior
    unexplained = _first_features(m, t)
    ald.embed(p.embedding, t.next_state, s.next_x)
    s.kept.unexplained = ald.features(d, t.next_action, s.next_x, s.next_phi)
    s.kept.action, s.kept.points = t.next_action, d.used.points
    touched, overlap = _difference(m, t)
    unexplained += t.discount**2 * s.kept.unexplained
    if t.action == t.next_action:
        unexplained -= 2 * t.discount * (ald.kernel(s.x, s.next_x) - overlap)
    target = t.reward - (1 - t.discount) * p.prior_mean
    observe(posterior, d.used.tiles, touched, target, p.noise + max(unexplained, 0.0))
    add_drift(posterior, d.used.tiles, p.drift)
    for action in range(len(d.sizes)):
        ald.coefficients(d, action, posterior.mean, m.policy.alpha)


def _capacity(spec: Spec) -> int:
    if spec.discrete:
        return min(spec.states * spec.actions, 4096)
    return 512 if spec.dimensions <= 2 else 1024


class BayesianSarsa(Chooser):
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
        "drift": Setting(
            lambda spec: 1e-4 if spec.discrete else 1e-5,
            "process noise: the share of the prior variance that a step gives back",
            low=0,
            high=0.1,
            live=True,
        ),
        "prior_mean": Setting(0.0, "f0, the value expected where there is no data", low=-1e30, high=1e30),
    }

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return super().objection(spec) or bounds_objection(spec)

    def build(self, reserve: Reserve) -> Memory:
        spec, settings, width = self.spec, self.settings, ald.coordinates(self.spec)
        dictionary = ald.make_dictionary(
            reserve, width, spec.actions, settings["capacity"], settings["threshold"]
        )
        slots = ald.slots(dictionary)
        embedding = ald.make_embedding(reserve, spec, settings["length_scale"])
        x, phi, next_x, next_phi = (reserve.array(n) for n in (width, slots, width, slots))
        return Memory(
            Parameters(embedding, settings["noise"], settings["drift"], settings["prior_mean"]),
            Experience(make_posterior(reserve, slots)),
            Policy(dictionary, reserve.array(slots), reserve.array(width)),
            Workspace(Scratch(x, phi, next_x, next_phi, reserve.record(_KEPT, action=-1))),
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "write_deviations": write_deviations, "update": update}

    @property
    def dictionary_size(self) -> int:
        return int(self.memory.policy.dictionary.used["points"])

    @property
    def dictionary_capacity(self) -> int:
        return int(self.memory.policy.dictionary.capacity)

    def in_use(self, arrays: Arrays) -> dict[str, int]:
        _, tiles, blocks = arrays["policy.dictionary.used"][0].tolist()
        return {
            "experience.posterior.mean": tiles * WIDTH,
            "experience.posterior.covariance": as_python(triangle)(tiles),
            "experience.posterior.recent": tiles * TILE,
            "policy.alpha": tiles * WIDTH,
            "policy.dictionary.points": tiles,
            "policy.dictionary.inverse": blocks * TILE,
        }

    def check(self, arrays: Arrays) -> None:
        super().check(arrays)
        require(ald.is_sound(self.memory.policy.dictionary, arrays, "policy.dictionary"), "policy.dictionary")
        require(
            arrays["experience.posterior.waiting"]["downdates"][0] < WIDTH, "experience.posterior.waiting"
        )
