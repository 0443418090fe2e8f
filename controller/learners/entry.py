"""The one compiled function that Python calls, into which each learner's parts are fitted."""

import math
from typing import Any, NamedTuple

from controller.learners.exploration import Explorer, choose, needs_deviation, note_step
from controller.numerics.compiling import fetch, inlined
from controller.numerics.memory import Array

ACT, STEP, LEARN, EVALUATE, EVALUATE_MEANS, PLAN = range(6)
BAD_STATE, BAD_ACTION, BAD_REWARD = -1, -2, -3
MAX_IN_FLIGHT = 32
LARGEST = 3.5e38
"""Inputs end where float32 does, so that their squares stay finite."""


class Transition(NamedTuple):
    """One step of the plant. A discrete state is an array of one whole number."""

    state: Array
    action: int
    reward: float
    next_state: Array
    next_action: int
    discount: float  # 0 on termination, so that no learner branches on it


class Inputs(NamedTuple):
    """Where Python leaves its arguments."""

    state: Array
    next_state: Array
    landing: Array  # The state in which the next action will land.
    in_flight: Array
    states: int
    discount: float


@inlined
def evaluate(m: Any, ex: Explorer, state: Array, with_deviation: bool) -> None:
    """Write each action's value to `ex.scratch.mean` and, if asked, its deviation to `ex.scratch.deviation`.

    It must change nothing else but scratch arrays.
    """
    raise NotImplementedError


@inlined
def add_optimism(m: Any, ex: Explorer, state: Array) -> None:
    """After `evaluate`, raise the means of actions that are worth trying. A greedy choice skips this."""


@inlined
def update(m: Any, ex: Explorer, t: Transition) -> None:
    """Learn from one transition, in bounded time."""
    raise NotImplementedError


@inlined
def plan(m: Any, ex: Explorer) -> None:
    """Do one short slice of the work that needs no new data. A learner with no model has none."""


@inlined
def starved(m: Any) -> bool:
    """Whether the ticks have left no time to plan for so long that learning must bring a slice with it."""
    return False


@inlined
def predict_state(m: Any, state: Array, action: int) -> None:
    """Move `state` on by one step of `action`. A learner with no model leaves it."""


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


def run(address: int, op: int, action: int, reward: float, n: int, ended: bool) -> int:
    """Carry out `op`, and return an action or one of the BAD codes, having then changed nothing.

    `n` is the next action for LEARN, the count of actions in flight for ACT, and of slices for PLAN.
    """
    m, ex, io = fetch(address)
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
            predict_state(m, io.landing, io.in_flight[i])
        evaluate(m, ex, io.landing, op == EVALUATE or (op <= STEP and needs_deviation(ex)))
        if op <= STEP:
            add_optimism(m, ex, io.landing)
            chosen = choose(ex)
    if learns:
        note_step(ex, reward)
        update(
            m, ex, Transition(io.state, action, reward, io.next_state, chosen, 0.0 if ended else io.discount)
        )
    if op <= STEP:
        _copy(io.next_state, io.state)
    for _ in range(n if op == PLAN else int(learns and starved(m))):
        plan(m, ex)
    return chosen
