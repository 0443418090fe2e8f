"""ADFQ-Approx: assumed density filtering Q-learning (Jeong and Lee).

Each value has its own Gaussian belief. After a step the posterior has one component for each next
action, and the new belief is a Gaussian fitted to it. An update works in reward units, and counts
values from the mean that it is updating.
"""

import math
from typing import Any, NamedTuple

from controller.learners.base import Memory
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.settings import Setting
from controller.learners.state_rows import claim_row, row_of
from controller.learners.tabular import TABLE_SETTINGS, Tabular, evaluate, has_prior, value
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve

_LEAST_TARGET_VARIANCE = 1e-20  # Keeps a target with no noise from dividing by zero.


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


class Parameters(NamedTuple):
    noise: float
    floor: float
    log_heaviside: float


class Experience(NamedTuple):
    variances: Array  # [row, action], in reward units²


class Workspace(NamedTuple):
    scratch: Mixture


@inlined
def write_deviations(m: Memory, state: Array, values: Array, deviations: Array, unit: float) -> None:
    for action in range(len(values)):
        deviations[action] = math.sqrt(m.experience.variances[row_of(m.policy.rows, state), action]) * unit


@inlined
def write_targets(m: Memory, ex: Explorer, t: Transition, row: int, noise: float) -> int:
    """N(r + γμ_b, γ²σ_b² + noise) for each next action b. Returns their count: 1 on termination."""
    table, s = m.policy, m.workspace.scratch
    next_row, count = row_of(table.rows, t.next_state), len(s.target) if t.discount else 1
    for b in range(count):
        error = t.reward + t.discount * value(table, next_row, b) - value(table, row, t.action)
        variance = t.discount**2 * m.experience.variances[next_row, b] + noise
        s.target[b], s.target_variance[b] = error / reward_unit(ex), max(variance, _LEAST_TARGET_VARIANCE)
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
def believe(m: Memory, ex: Explorer, row: int, action: int, shift: float, variance: float) -> None:
    m.policy.offsets[row, action] += shift * reward_unit(ex)
    m.experience.variances[row, action] = max(variance, m.parameters.floor)


@inlined
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """The poster's last formula: the weighted means of the components' means and variances."""
    if not has_prior(m.policy, t.reward):
        return
    s, row = m.workspace.scratch, claim_row(m.policy.rows, t.state)
    count = write_targets(m, ex, t, row, m.parameters.noise)
    for b in range(count):
        s.log_weight[b], s.mean[b], s.variance[b] = component(s, b, m.experience.variances[row, t.action])
        for other in range(count):
            if other != b and s.target[other] > s.mean[b]:
                s.log_weight[b] += m.parameters.log_heaviside
    shift, variance = average(s.log_weight, count, s.mean), average(s.log_weight, count, s.variance)
    believe(m, ex, row, t.action, shift, variance)


class Adfq(Tabular):
    name = "adfq"
    uncertain = True
    SETTINGS = belief_settings(prior=100, noise=1e-3, floor=1e-4) | {
        "heaviside": Setting(
            1e-20, "multiplies a component's weight for each target above it", low=1e-300, high=1, live=True
        ),
    }
    BY_ROW = ("experience.variances",)

    def build(self, reserve: Reserve) -> Memory:
        settings, actions = self.settings, self.spec.actions
        parts = actions * settings.get("points", 1)
        return Memory(
            Parameters(
                settings["noise"], settings["variance_floor"], math.log(settings.get("heaviside", 1.0))
            ),
            Experience(reserve.array(self.table_shape, settings["prior_variance"])),
            self.make_table(reserve),
            Workspace(Mixture(*(reserve.array(n) for n in (parts, parts, parts, actions, actions)))),
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "write_deviations": write_deviations, "update": update}
