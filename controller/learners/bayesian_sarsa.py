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
from controller.numerics.posterior import (
    Posterior,
    add_drift,
    covariances,
    dot,
    make_posterior,
    observe,
    triangle,
)
from controller.numerics.simd import WIDTH, fma, load, splat, store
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
    x: Array
    phi: Array
    gain: Array


class Workspace(NamedTuple):
    """A step's x' is mostly the next step's x, so what was worked out for it is kept."""

    next_x: Array
    next_phi: Array
    next_gain: Array  # Pφ(x')
    kept: Record  # Its action, the dictionary's points then, and what it left unexplained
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
    d, s = m.policy.dictionary, m.workspace.scratch
    for action in range(len(values)):
        unexplained = ald.features(d, action, m.policy.scratch, s.phi)
        listed = d.members[action, : ald.tile_count(d, action)]
        covariances(m.experience.posterior, d.used.tiles, s.phi, listed, s.gain)
        deviations[action] = math.sqrt(max(unexplained + dot(s.phi, listed, s.gain), 0.0)) * unit


@inlined
def _first_features(m: Memory, t: Transition) -> float:
    """φ(x) and Pφ(x), after admitting x if it passes the ALD test. Returns the variance left unexplained."""
    d, w, s, posterior = m.policy.dictionary, m.workspace, m.workspace.scratch, m.experience.posterior
    ald.embed(m.parameters.embedding, t.state, s.x)
    kept = w.kept.action == t.action and w.kept.points == d.used.points
    for i in range(len(s.x)):
        kept &= s.x[i] == w.next_x[i]
    for at in range(0, d.used.tiles * WIDTH * kept, WIDTH):
        store(s.phi, at, load(w.next_phi, at))
        store(s.gain, at, load(w.next_gain, at))
    unexplained = w.kept.unexplained if kept else ald.features(d, t.action, s.x, s.phi)
    if ald.admits(d, unexplained):
        ald.admit(d, t.action, s.x, s.phi, unexplained)
        unexplained, kept = ald.features(d, t.action, s.x, s.phi), False
    if not kept or not posterior.waiting.downdates:  # Then drift has been added to P.
        covariances(
            posterior, d.used.tiles, s.phi, d.members[t.action, : ald.tile_count(d, t.action)], s.gain
        )
    return float(unexplained)


@inlined
def _subtract(target: Array, factor: float, source: Array, tiles: int) -> None:
    for at in range(0, tiles * WIDTH, WIDTH):
        store(target, at, fma(load(source, at), splat(-factor), load(target, at)))


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """Equations 17 and 20, for h = φ(x) - γφ(x'). What the dictionary leaves of 17b joins the noise."""
    p, d, w, posterior = m.parameters, m.policy.dictionary, m.workspace, m.experience.posterior
    unexplained, s, gamma = _first_features(m, t), w.scratch, t.discount
    ours = d.members[t.action, : ald.tile_count(d, t.action)]
    theirs = d.members[t.next_action, : ald.tile_count(d, t.next_action)]
    ald.embed(p.embedding, t.next_state, w.next_x)
    w.kept.unexplained = ald.features(d, t.next_action, w.next_x, w.next_phi)
    w.kept.action, w.kept.points, tiles = t.next_action, d.used.points, d.used.tiles
    unexplained += gamma**2 * w.kept.unexplained
    if t.action == t.next_action:
        unexplained -= 2 * gamma * (ald.kernel(s.x, w.next_x) - dot(s.phi, ours, w.next_phi))
    covariances(posterior, tiles, w.next_phi, theirs, w.next_gain)
    _subtract(s.gain, gamma, w.next_gain, tiles)
    ahead = dot(w.next_phi, theirs, s.gain)
    spread = dot(s.phi, ours, s.gain) - gamma * ahead
    if spread > 0.0:  # Else rounding has used up what was left to learn along h.
        expected = dot(s.phi, ours, posterior.mean) - gamma * dot(w.next_phi, theirs, posterior.mean)
        variance = spread + p.noise + max(unexplained, 0.0)
        observe(posterior, tiles, s.gain, t.reward - (1 - gamma) * p.prior_mean - expected, variance)
        _subtract(w.next_gain, ahead / variance, s.gain, tiles)
    add_drift(posterior, tiles, p.drift)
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
        now, ahead = ([reserve.array(n) for n in (width, slots, slots)] for _ in range(2))
        return Memory(
            Parameters(embedding, settings["noise"], settings["drift"], settings["prior_mean"]),
            Experience(make_posterior(reserve, slots)),
            Policy(dictionary, reserve.array(slots), reserve.array(width)),
            Workspace(ahead[0], ahead[1], ahead[2], reserve.record(_KEPT, action=-1), Scratch(*now)),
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
            "workspace.next_phi": tiles * WIDTH,
            "workspace.next_gain": tiles * WIDTH,
            "policy.dictionary.points": tiles,
            "policy.dictionary.inverse": blocks * TILE,
        }

    def check(self, arrays: Arrays) -> None:
        super().check(arrays)
        require(ald.is_sound(self.memory.policy.dictionary, arrays, "policy.dictionary"), "policy.dictionary")
        require(
            arrays["experience.posterior.waiting"]["downdates"][0] < WIDTH, "experience.posterior.waiting"
        )
