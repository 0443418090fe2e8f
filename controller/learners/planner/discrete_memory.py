"""The planner's memory on a discrete plant: how it is laid out, and what makes a stored one sound."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from controller.learners.base import Memory
from controller.learners.planner.tuning import DiscreteTuning
from controller.learners.restoring import Arrays, require, within
from controller.learners.state_rows import StateRows, check_rows, index_rows, make_rows, rows_in_use
from controller.numerics.memory import Array, Record, Reserve, columns
from protocol.spec import Spec

_PAIR = columns(
    tries=float,
    reward=float,  # The mean,
    reward_squares=float,  # and the sum of squared differences from it.
    endings=float,
)
_SUCCESSOR = columns(state=np.int32, count=np.float32)
_TOTALS = columns(
    steps=int,
    retried=int,  # Pairs that were tried twice,
    varied=int,  # and those of them that had another outcome the second time.
    best_step=float,  # The best reward, endings aside.
    best_ending=float,
)
_OPTIMISM = columns(
    hope=float,  # What an untried pair may be worth,
    second_hope=float,  # and a tried one.
    doubt=float,  # How little one try proves.
    unit=float,  # Of a reward.
)
# Optimistic values are in reward units, since they are needed before any reward is seen.
_CHOICE = columns(value=float, optimistic=float, successor=int)
_WORTH = columns(value=float, optimistic=float)


class Parameters(NamedTuple):
    tuning: DiscreteTuning
    declared_best: float
    discount: float
    episodic: bool
    curiosity: float


class Experience(NamedTuple):
    pairs: Array  # [row, action]
    successors: Array  # [row, action, slot], commonest first; the count is 0 from the first unused slot on
    totals: Record
    optimism: Record


class Policy(NamedTuple):
    rows: StateRows
    choices: Array  # [row, action] as of the last backup; `successor` is the likeliest, or -1


class Workspace(NamedTuple):
    sweep: Record  # The `row` that was backed up last
    scratch: Array  # [row] the best of its choices


def build(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], seed: int) -> Memory:
    pairs, best = (spec.states, spec.actions), spec.reward_range[1] if spec.reward_range else -math.inf
    experience = Experience(
        pairs=reserve.rows(pairs, _PAIR),
        successors=reserve.rows((*pairs, min(settings["successors"], spec.states)), _SUCCESSOR),
        totals=reserve.record(_TOTALS, best_step=-math.inf, best_ending=-math.inf),
        optimism=reserve.record(_OPTIMISM, unit=1.0),
    )
    choices = reserve.rows((spec.states + 1, spec.actions), _CHOICE, successor=-1)
    return Memory(
        Parameters(DiscreteTuning(), best, settings["discount"], spec.episodic, settings["curiosity"]),
        experience,
        Policy(make_rows(reserve, spec.states), choices),
        Workspace(reserve.record(columns(row=int)), reserve.rows(spec.states + 1, _WORTH)),
    )


def in_use(arrays: Arrays) -> dict[str, int]:
    return rows_in_use(arrays, ["experience.pairs", "experience.successors", "policy.choices"])


def check(m: Memory, arrays: Arrays) -> None:
    states, pairs, successors = (
        len(m.policy.rows.states),
        arrays["experience.pairs"],
        arrays["experience.successors"],
    )
    check_rows(m.policy.rows, arrays)
    require(
        within(successors["state"], 0, states) and within(successors["count"], 0, math.inf),
        "experience.successors",
    )
    require(
        within(pairs["endings"], 0, math.inf) and (pairs["endings"] <= pairs["tries"]).all(),
        "experience.pairs",
    )
    require(pairs["tries"].any(axis=1).all(), "experience.pairs", "a state in which nothing was tried")
    require(arrays["experience.optimism"]["unit"][0] > 0, "experience.optimism", "a unit that is not above 0")
    require(within(arrays["policy.choices"]["successor"], -1, states), "policy.choices")


def check_workspace(m: Memory, arrays: Arrays) -> None:
    require(arrays["workspace.sweep"]["row"][0] <= len(arrays["policy.choices"]), "workspace.sweep")


def rebuild_scratch(m: Memory) -> None:
    worth, used, optimism = m.workspace.scratch, m.policy.rows.used.rows, m.experience.optimism
    index_rows(m.policy.rows)
    for column in ("value", "optimistic"):
        worth[column][:used] = m.policy.choices[column][:used].max(axis=1)
    worth["optimistic"][-1] = optimism.hope / optimism.unit
