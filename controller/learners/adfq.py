"""ADFQ-Approx: assumed density filtering Q-learning (Jeong and Lee).

Each value has its own Gaussian belief. After a step the posterior has one component for each next
action, and the new belief is a Gaussian fitted to it. An update works in reward units, and counts
values from the mean that it is updating.
"""

import math
from typing import Any, NamedTuple

from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.settings import Setting
from controller.learners.tabular import TABLE_SETTINGS, Table, Tabular, has_prior, row, value, write_values
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve


def belief_settings(prior: float, noise: float, floor: float) -> dict[str, Setting]:
    """The settings of both ADFQ learners, with these defaults."""
    return TABLE_SETTINGS | {
        "prior_variance": Setting(
            prior, "every variance at the start, in reward units²", low=1e-12, high=1e12
        ),
        "noise": Setting(
            noise, "the variance of a target's noise, in reward units²", low=0, high=1e12, live=True
        ),
        "variance_floor": Setting(
            floor, "the least variance, in reward units²", low=1e-15, high=1e12, live=True
        ),
    }


class Mixture(NamedTuple):
    """Room for the posterior, as weighted parts, and for the targets that it comes from."""

    log_weight: Array
    mean: Array
    variance: Array
    target: Array
    target_variance: Array


class Memory(NamedTuple):
    table: Table
    variance: Array
    noise: float
    floor: float
    log_heaviside: float
    scratch: Mixture


@inlined
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    write_values(m.table, ex, state)
    if with_deviation:
        for action in range(m.table.actions):
            variance = m.variance[row(m.table, state) + action]
            ex.scratch.deviation[action] = math.sqrt(variance) * reward_unit(ex)


@inlined
def write_targets(m: Memory, ex: Explorer, t: Transition, pair: int, noise: float) -> int:
    """N(r + γμ_b, γ²σ_b² + noise) for each next action b. Returns their count: 1 on termination."""
    following, count = row(m.table, t.next_state), m.table.actions if t.discount else 1
    for b in range(count):
        error = t.reward + t.discount * value(m.table, following + b) - value(m.table, pair)
        m.scratch.target[b] = error / reward_unit(ex)
        m.scratch.target_variance[b] = max(t.discount**2 * m.variance[following + b] + noise, 1e-20)
    return count


@inlined
def component(s: Mixture, b: int, prior_variance: float) -> tuple[float, float, float]:
    """The log density of target b's TD error, and its inverse-variance average with the prior."""
    error, spread = s.target[b], prior_variance + s.target_variance[b]
    share = prior_variance / spread
    return -0.5 * (error**2 / spread + math.log(spread)), share * error, share * s.target_variance[b]


@inlined
def average(log_weight: Array, parts: int, values: Array) -> float:
    """The weighted mean of the first `parts` values."""
    largest, total, weighted = log_weight[0], 0.0, 0.0
    for i in range(1, parts):
        largest = max(largest, log_weight[i])
    for i in range(parts):
        weight = math.exp(log_weight[i] - largest)
        total += weight
        weighted += weight * values[i]
    return weighted / total


@inlined
def believe(m: Memory, ex: Explorer, pair: int, shift: float, variance: float) -> None:
    m.table.gains[pair] += shift * reward_unit(ex)
    m.variance[pair] = max(variance, m.floor)


@inlined
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """The poster's last formula: the weighted means of the components' means and variances."""
    if not has_prior(m.table, t.reward):
        return
    s, pair = m.scratch, row(m.table, t.state) + t.action
    count = write_targets(m, ex, t, pair, m.noise)
    for b in range(count):
        s.log_weight[b], s.mean[b], s.variance[b] = component(s, b, m.variance[pair])
        for other in range(count):
            if other != b and s.target[other] > s.mean[b]:
                s.log_weight[b] += m.log_heaviside
    believe(m, ex, pair, average(s.log_weight, count, s.mean), average(s.log_weight, count, s.variance))


class Adfq(Tabular):
    name = "adfq"
    uncertain = True
    SETTINGS = belief_settings(prior=100, noise=1e-3, floor=1e-4) | {
        "heaviside": Setting(
            1e-20, "multiplies a component's weight for each target above it", low=1e-300, high=1, live=True
        ),
    }
    memory: Memory

    def build(self, reserve: Reserve) -> Memory:
        settings, actions = self.settings, self.spec.actions
        parts = actions * settings.get("points", 1)
        return Memory(
            table=self.make_table(reserve),
            variance=reserve.array(self.pairs, settings["prior_variance"]),
            noise=settings["noise"],
            floor=settings["variance_floor"],
            log_heaviside=math.log(settings.get("heaviside", 1.0)),
            scratch=Mixture(*(reserve.array(n) for n in (parts, parts, parts, actions, actions))),
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}
