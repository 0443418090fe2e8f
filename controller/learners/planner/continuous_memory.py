"""The planner's memory on a continuous plant: how it is laid out, and what makes a stored one sound."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from controller.learners.base import Memory
from controller.learners.planner.changes import USUAL
from controller.learners.planner.dynamics import OWN, Dynamics, make_dynamics
from controller.learners.planner.experience import make_experience
from controller.learners.planner.fitting import SOLVE, Fit, make_fit
from controller.learners.planner.lattice import CORNER, Lattice, make_lattice, node_count
from controller.learners.planner.outcomes import Outcomes, make_outcomes
from controller.learners.planner.rollout import Path, make_path
from controller.learners.planner.tuning import BROAD_NOVELTY, FINE_NOVELTY, Tuning
from controller.learners.planner.values import OPTIMISTIC, Values, make_values
from controller.learners.restoring import Arrays, require, within
from controller.numerics.dictionary import is_sound
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import generator
from controller.numerics.simd import WIDTH
from protocol.spec import Spec

_BOUNDS = columns(low=float, high=float, period=float)  # The period is 0 where it doesn't wrap.
_ESTIMATE = columns(action_reward=float, state_reward=float, visits=float)
_PROGRESS = columns(
    turn=int,
    rollouts=int,
    cleared=int,  # Since the last layout: how many nodes have been zeroed,
    counted=int,  # and how many kept steps the outcomes have learned.
)


class Parameters(NamedTuple):
    tuning: Tuning
    bounds: Array  # [dimension] as declared; they may be infinite
    lattice: Lattice
    broad_novelty: Array  # [grid]
    fine_novelty: Array  # [grid]
    curiosity: float
    discount: float
    episodic: bool


class Policy(NamedTuple):
    dynamics: Dynamics
    values: Values
    exploring: Record  # Whether it is `now`
    neglected: Array  # [action] whether it is to be tried first while exploring
    scratch: Array  # Where each action leads, as spots in the lattice


class Workspace(NamedTuple):
    estimates: Array  # [row] the latest word of the model and the outcomes on each kept step
    outcomes: Outcomes
    update_counts: Array  # [whether the table is the optimistic one, node] of late
    usual: Array  # [dimension]
    fit: Fit
    progress: Record
    rng: Array
    scratch: Path


def build(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], seed: int) -> Memory:
    tuning, n, curious = Tuning(), spec.dimensions, settings["curiosity"] > 0
    spans = np.subtract(spec.high, spec.low)
    periods = np.where(np.isin(np.arange(n), spec.wraps), spans, 0.0)
    # Where there are no bounds any will do for a start, since the first step replaces them.
    low, high = (np.where(np.isfinite(spans), ends, end) for ends, end in ((spec.low, -1), (spec.high, 1)))
    boxed = dataclasses.replace(spec, low=tuple(low), high=tuple(high))
    fit = make_fit(reserve, boxed, settings["detail_points"], tuning)
    lattice = make_lattice(reserve, spec, settings["resolution"], tuning)
    parameters = Parameters(
        tuning=tuning,
        bounds=reserve.rows(n, _BOUNDS, low=spec.low, high=spec.high, period=periods),
        lattice=lattice,
        broad_novelty=reserve.array(WIDTH, BROAD_NOVELTY),
        fine_novelty=reserve.array(WIDTH, FINE_NOVELTY),
        curiosity=settings["curiosity"],
        discount=settings["discount"],
        episodic=spec.episodic,
    )
    lengths = tuning.trend_length, settings["length_scale"], tuning.own_length
    policy = Policy(
        dynamics=make_dynamics(reserve, boxed, fit.dictionary, lengths),
        values=make_values(reserve, boxed, lattice),
        exploring=reserve.record(columns(now=int), now=curious),
        neglected=reserve.array(spec.actions, 1, np.uint8),
        scratch=reserve.array(spec.actions * (n + 1) * CORNER),
    )
    workspace = Workspace(
        estimates=reserve.rows(settings["kept_steps"], _ESTIMATE),
        outcomes=make_outcomes(reserve, lattice),
        update_counts=reserve.array((2, node_count(lattice, 1))),
        usual=reserve.rows(n, USUAL, noise=math.inf),
        fit=fit,
        progress=reserve.record(_PROGRESS),
        rng=generator(reserve, seed, 1),
        scratch=make_path(reserve, spec, settings["horizon"]),
    )
    return Memory(
        parameters, make_experience(reserve, spec, settings["kept_steps"], curious), policy, workspace
    )


def in_use(arrays: Arrays) -> dict[str, int]:
    by_step = ("experience.states", "experience.next_states", "experience.steps", "workspace.estimates")
    return dict.fromkeys(by_step, int(arrays["experience.counts"]["kept"][0]))


def check(m: Memory, arrays: Arrays) -> None:
    counts, steps, actions = (
        arrays["experience.counts"][0],
        arrays["experience.steps"],
        len(m.experience.actions),
    )
    rows = max(len(steps), 1)
    sound = (
        max(counts["newest"], counts["doubtful"]) < rows
        and max(counts["kept"], counts["endings"]) <= counts["seen"]
    )
    require(sound and bool(counts["kept"]) == bool(counts["seen"]), "experience.counts")
    require(within(steps["action"], 0, actions) and within(steps["ended"], 0, 2), "experience.steps")
    require(within(arrays["experience.endings"], 0, rows), "experience.endings")
    groups, used = arrays["policy.dynamics.groups"], arrays["policy.dynamics.used"][0]
    require(within(groups, 0, OWN + actions) and used["tiles"] <= len(groups), "policy.dynamics")
    require(max(arrays["policy.values.greedy"][0].tolist()) < OPTIMISTIC, "policy.values.greedy")
    per_width = arrays["policy.values.boxes"]["per_width"]
    require((per_width > 0).all(), "policy.values.boxes", "a width that is not above 0")


def check_workspace(m: Memory, arrays: Arrays) -> None:
    fit, kept, now = m.workspace.fit, len(arrays["experience.steps"]), arrays["workspace.fit.round"][0]
    sizes = arrays["workspace.fit.dictionary.sizes"]
    within_quotas = (sizes <= fit.parameters[np.minimum(np.arange(len(sizes)), OWN)]).all()
    require(
        within_quotas and is_sound(fit.dictionary, arrays, "workspace.fit.dictionary"),
        "workspace.fit.dictionary",
    )
    kinds = "workspace.fit.regression.kinds"
    require((arrays[kinds] == fit.regression.kinds).all(), kinds)
    require(now["stage"] <= SOLVE and now["steps"] <= kept, "workspace.fit.round")
    require(arrays["workspace.progress"]["counted"][0] <= kept, "workspace.progress")
    require(within(arrays["workspace.update_counts"], 0, math.inf), "workspace.update_counts")


def rebuild_workspace(m: Memory) -> None:
    """The outcomes are relearned from the kept steps. Meanwhile only a copy of the greedy table trains."""
    v, progress = m.policy.values, m.workspace.progress
    acting, spare = v.greedy.acting, 1 - v.greedy.acting
    if v.greedy.training == acting:
        v.nodes[spare], v.boxes[spare], v.tables[spare] = v.nodes[acting], v.boxes[acting], v.tables[acting]
    v.greedy.training, v.tables["rollouts"][spare] = spare, 0
    progress.cleared = len(m.workspace.outcomes.visits)
