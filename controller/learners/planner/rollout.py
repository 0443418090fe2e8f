"""Planning: play out a short stretch in the model, then learn its λ-returns from the last step back."""

import math
from typing import NamedTuple

from controller.learners.base import Memory
from controller.learners.planner.dynamics import predict, stop_at_walls
from controller.learners.planner.lattice import CORNER
from controller.learners.planner.optimism import despair, distrust, is_exploring, reward_bonus
from controller.learners.planner.outcomes import broad_novelty, expect, fine_novelty
from controller.learners.planner.values import OPTIMISTIC, finish_rollout, newest_box, score, teach, worth
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve, columns
from controller.numerics.rng import below, uniform
from controller.numerics.simd import WIDTH, load, store
from protocol.spec import Spec

_STEP = columns(
    action_reward=float,
    state_reward=float,  # For arriving, optimism included.
    discount=float,  # γ times the chance of going on.
    best_value=float,  # The best action's, if another was taken.
)
_DEVIATION = 12**0.5  # Scales a uniform draw to a standard deviation of 1.


class Path(NamedTuple):
    state: Array
    q: Array  # [action]
    spots: Array  # Where each step headed, one after another, with room for the last state's choices.
    steps: Array


def make_path(reserve: Reserve, spec: Spec, length: int) -> Path:
    spots = reserve.array((length + spec.actions) * (spec.dimensions + 1) * CORNER)
    return Path(
        reserve.array(spec.dimensions), reserve.array(spec.actions), spots, reserve.rows(length, _STEP)
    )


@inlined
def _start(m: Memory, state: Array) -> None:
    """Near the plant's present state, or near a kept one, with the rarer ones favoured."""
    tuning, e, w = m.parameters.tuning, m.experience, m.workspace
    draw = uniform(w.rng)
    if draw < tuning.present_starts:
        row, reach = e.counts.newest, tuning.present_reach
        centre = e.states[row] if e.steps[row].ended else e.next_states[row]
    else:
        row, other = below(w.rng, e.counts.kept), below(w.rng, e.counts.kept)
        if draw > 1.0 - tuning.rare_starts and w.estimates[other].visits < w.estimates[row].visits:
            row = other
        centre, reach = e.states[row], tuning.kept_reach
    reach *= uniform(w.rng) ** 2
    box, walls = newest_box(m), m.policy.dynamics.walls
    for i in range(len(state)):
        x = centre[i] + reach * (2 * uniform(w.rng) - 1) / box[i].per_width
        state[i] = min(max(x, walls[i].low), walls[i].high)


@inlined
def _move(m: Memory, state: Array, action: int) -> float:
    """Draw the next state. Return how far it is past anything seen, as a share of the lattice's width."""
    e, d, box = m.experience, m.policy.dynamics, newest_box(m)
    outcomes, caution = d.scratch.outcomes, m.parameters.tuning.caution * e.optimism.cautious
    for i in range(len(state)):
        noise = d.noise[i] + caution * abs(outcomes[0, i] - outcomes[-1, i])
        state[i] = outcomes[action, i] + noise * _DEVIATION * (uniform(m.workspace.rng) - 0.5)
    stop_at_walls(d, state)
    past = 0.0
    for i in range(len(state)):
        if not m.parameters.bounds[i].period:
            side, seen = box[i], e.extremes[i]
            state[i] = min(max(state[i], side.origin), side.origin + 1.0 / side.per_width)
            past = max(past, max(state[i] - seen.high, seen.low - state[i]) * side.per_width)
    return past


@inlined
def _arrive(m: Memory, table: int, state: Array, past: float) -> tuple[float, float]:
    """What a state brings, optimism included, and the chance that the stretch goes on from it."""
    p, o, bonus = m.parameters, m.experience.optimism, reward_bonus(m)
    reward, going = expect(m, state)
    if going == 1.0 and bonus > 0.0:
        shortfall = m.experience.rewards[0].high - reward
        reward += min(shortfall, bonus * fine_novelty(m))
    if table == OPTIMISTIC:  # As in R-max, an unknown state may lead straight to the best that there is.
        unknown = p.tuning.frontier * past + o.novelty_gain * broad_novelty(m)
        chance = going * min(unknown * o.level, 1.0)
        return reward + chance * (o.hope - reward), going * (1.0 - chance)
    if o.watched:  # As in MOReL (Kidambi et al. 2020), it may lead to the worst.
        chance = going * distrust(m) * min(p.tuning.frontier * past + broad_novelty(m), 1.0)
        return reward + chance * (despair(m) - reward), going * (1.0 - chance)
    return reward, going


@compiled
def _play(m: Memory, table: int) -> tuple[int, float]:
    """Hold a random action for a while, then mostly follow the table. Return the length and what is ahead."""
    tuning, path, rng = m.parameters.tuning, m.workspace.scratch, m.workspace.rng
    state, q, spots = path.state, path.q, path.spots
    outcomes, size = m.policy.dynamics.scratch.outcomes, (len(state) + 1) * CORNER
    held, hold = below(rng, len(q)), 1 + int(tuning.longest_hold * uniform(rng) ** 2)
    length, going = 0, 1.0
    while True:
        predict(m.policy.dynamics, state)
        best = score(m.policy.values, m.parameters.lattice, table, outcomes, spots, length * size, q)
        if length == len(path.steps) or going < tuning.least_going:
            return length, q[best]
        action = (
            held if length < hold else below(rng, len(q)) if uniform(rng) < tuning.random_actions else best
        )
        for at in range(length * size, (length + 1) * size, WIDTH):
            store(spots, at, load(spots, at + action * size))
        step = path.steps[length]
        step.state_reward, going = _arrive(m, table, state, _move(m, state, action))
        step.discount = going * m.parameters.discount
        step.action_reward = outcomes[action, -1] + m.policy.values.risks[action]
        step.best_value = -math.inf if action == best else q[best]
        length += 1


@compiled
def rollout(m: Memory) -> None:
    """Learn the λ-return (Sutton and Barto 2018, section 12.1) of each step, from the last one back.

    With V the table's value of where step t heads, its target is G_t = r_t + γ_t A_{t+1}, and it hands
    back A_t = (its action's reward) + G_t - (1 - λ)(G_t - V), where V has just been moved towards G_t.
    After an action that was not the best, A_t is at least the best one's value.
    """
    tuning, o, path, values = m.parameters.tuning, m.experience.optimism, m.workspace.scratch, m.policy.values
    optimistic = is_exploring(m) and uniform(m.workspace.rng) < tuning.optimistic_rollouts
    table, ceiling = (OPTIMISTIC, o.hope) if optimistic else (values.greedy.training, o.ceiling)
    _start(m, path.state)
    length, ahead = _play(m, table)
    corners = len(path.state) + 1
    for t in range(length - 1, -1, -1):
        step, at = path.steps[t], t * corners * CORNER
        target = step.state_reward + step.discount * min(ahead, ceiling)
        error = target - worth(values, table, path.spots, at, corners)
        left = teach(m, table, at, corners, error)
        ahead = max(step.action_reward + target - (1.0 - tuning.trace) * left * error, step.best_value)
    finish_rollout(m, table)
