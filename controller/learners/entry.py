"""The one compiled function that Python calls, into which each learner's parts are fitted."""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.exploration import Explorer, choose, needs_deviation, note_step, reward_unit
from controller.learners.screen import screen
from controller.numerics.compiling import fetch, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from protocol.spec import Spec

ACT, STEP, LEARN, EVALUATE, EVALUATE_MEANS, PLAN = range(6)  # What Python may ask of `run`.
BAD_STATE, BAD_ACTION, BAD_REWARD = -1, -2, -3
MAX_IN_FLIGHT = 32
LARGEST = 3.5e38
"""Inputs end where float32 does, so that their squares stay finite."""
LEAST_SLICES = 2
"""Of planning, for each step learned from. With fewer, a planner may never learn at all."""
MOST_OWED = 32
"""When this many of those have found no time, `learn` does them, even if a tick is missed for it."""


class Transition(NamedTuple):
    """One step of the plant. A discrete state is an array of one whole number."""

    state: Array
    action: int
    reward: float
    next_state: Array
    next_action: int
    discount: float  # 0 on termination, so that no learner branches on it
    doubtful: bool  # Whether the reward is a first goal's that was too large to believe, and was cut down


class Inputs(NamedTuple):
    """Where Python leaves its arguments."""

    state: Array
    next_state: Array
    landing: Array  # The state in which the next action will land.
    in_flight: Array
    states: int
    discount: float
    least_slices: int
    owed: Record  # The `slices` by which planning is behind its least share
    forced: Record  # The `slices` that `learn` has done


def make_inputs(reserve: Reserve, spec: Spec, discount: float, slices: int) -> Inputs:
    state, next_state, landing = (reserve.array(spec.dimensions) for _ in range(3))
    owed, forced = (reserve.record(columns(slices=int)) for _ in range(2))
    in_flight, least = reserve.array(MAX_IN_FLIGHT, 0, np.int64), min(slices, LEAST_SLICES)
    return Inputs(state, next_state, landing, in_flight, spec.states, discount, least, owed, forced)


# A learner replaces the functions below. The first three make a choice, so they are given only the policy.


@inlined
def evaluate(parameters: Any, policy: Any, state: Array, values: Array) -> None:
    """Write each action's value, and change nothing else but scratch arrays."""
    raise NotImplementedError


@inlined
def add_optimism(parameters: Any, policy: Any, state: Array, values: Array, unit: float) -> None:
    """After `evaluate`, raise the values of actions that are worth trying. A greedy choice skips this."""


@inlined
def predict_state(parameters: Any, policy: Any, state: Array, action: int) -> None:
    """Move `state` on by one step of `action`. A learner with no model leaves it."""


@inlined
def write_deviations(m: Any, state: Array, values: Array, deviations: Array, unit: float) -> None:
    """After `evaluate`, write each value's standard deviation, if the learner is `uncertain`."""


@inlined
def update(m: Any, ex: Explorer, t: Transition) -> None:
    """Learn from one transition, in bounded time."""
    raise NotImplementedError


@inlined
def plan(m: Any, ex: Explorer) -> None:
    """Do one short slice of the work that needs no new data. A learner with no model has none."""


@inlined
def _valid(io: Inputs, state: Array) -> bool:
    if io.states:
        return bool(0 <= state[0] < io.states and state[0] == math.floor(state[0]))
    valid = True
    for x in state:
        valid &= abs(x) < LARGEST
    return valid


@inlined
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def _slices_due(io: Inputs, asked: int, learned: bool) -> int:
    """Those `asked` for, or those that must now be forced."""
    io.owed.slices = max(io.owed.slices + io.least_slices * learned - asked, 0)
    if io.owed.slices < MOST_OWED:
        return asked
    due, io.owed.slices = io.owed.slices, 0
    io.forced.slices += due
    return int(due)


def run(address: int, op: int, action: int, reward: float, n: int, ended: bool) -> int:
    """Carry out `op`, and return an action or one of the BAD codes, having then changed nothing.

    `n` is the next action for LEARN, the count of actions in flight for ACT, and of slices for PLAN.
    """
    m, ex, glitches, io = fetch(address)
    learns, actions = op == STEP or op == LEARN, len(ex.scratch.mean)  # noqa: SIM109
    if (op != PLAN and not _valid(io, io.next_state)) or (learns and not _valid(io, io.state)):
        return BAD_STATE
    if learns and not (0 <= action < actions and 0 <= n < actions):
        return BAD_ACTION
    if not abs(reward) < LARGEST:
        return BAD_REWARD
    chosen = n if op == LEARN else 0
    if op != LEARN and op != PLAN and not ended:
        _copy(io.next_state, io.landing)
        for i in range(n):
            if not 0 <= io.in_flight[i] < actions:
                return BAD_ACTION
            predict_state(m.parameters, m.policy, io.landing, io.in_flight[i])
        values, unit = ex.scratch.mean, reward_unit(ex)
        evaluate(m.parameters, m.policy, io.landing, values)
        if op == EVALUATE or (op <= STEP and needs_deviation(ex)):
            write_deviations(m, io.landing, values, ex.scratch.deviation, unit)
        if op <= STEP:
            add_optimism(m.parameters, m.policy, io.landing, values, unit)
            chosen = choose(ex)
    if learns:
        reward, discount = screen(glitches, io.state, reward, io.next_state, ended), io.discount * (not ended)
        note_step(ex, glitches.progress.largest * glitches.progress.gain)
        if not math.isnan(reward):
            doubtful = glitches.progress.capped_at == glitches.progress.steps
            update(m, ex, Transition(io.state, action, reward, io.next_state, chosen, discount, doubtful))
    if op <= STEP:
        _copy(io.next_state, io.state)
    for _ in range(_slices_due(io, max(n, 0) if op == PLAN else 0, learns)):
        plan(m, ex)
    return chosen
