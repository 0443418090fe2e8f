"""The planner on a discrete plant: it counts where each action leads, and sweeps the Bellman equation.

Each pair has two values. The plain one trusts the counts. The optimistic one adds an imagined step
to the best that can be hoped for, as in R-max (Brafman and Tennenholtz 2002), whose weight fades as
real steps are counted.
"""

import math

from controller.learners.base import Memory
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.planner.discrete_memory import Parameters, Policy
from controller.learners.state_rows import claim_row, row_of
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array


@inlined
def evaluate(p: Parameters, policy: Policy, state: Array, values: Array) -> None:
    for action in range(len(values)):
        values[action] = policy.choices[row_of(policy.rows, state), action].value


@inlined
def add_optimism(p: Parameters, policy: Policy, state: Array, values: Array, unit: float) -> None:
    if p.curiosity > 0.0:
        for action in range(len(values)):
            values[action] = policy.choices[row_of(policy.rows, state), action].optimistic * unit


@inlined
def predict_state(p: Parameters, policy: Policy, state: Array, action: int) -> None:
    successor = policy.choices[row_of(policy.rows, state), action].successor
    if successor >= 0:
        state[0] = successor


@inlined
def write_deviations(m: Memory, state: Array, values: Array, deviations: Array, unit: float) -> None:
    """What an action could gain at best, shrunk by its tries."""
    row, pairs = row_of(m.policy.rows, state), m.experience.pairs
    for action in range(len(values)):
        tries = pairs[row, action].tries if row < len(pairs) else 0.0
        deviations[action] = max(m.experience.optimism.hope - values[action], unit) / (1.0 + tries)


@inlined
def _action_values(m: Memory, row: int, action: int) -> tuple[float, float]:
    """Q(s, a) = r + γ Σ P(s' | s, a) V(s') of a tried pair, plain and optimistic."""
    pair, successors, o = m.experience.pairs[row, action], m.experience.successors, m.experience.optimism
    plain, optimistic, counted = 0.0, 0.0, 0.0
    for slot in range(successors.shape[2]):
        successor = successors[row, action, slot]
        if successor.count == 0.0:
            break
        worth = m.workspace.scratch[m.policy.rows.scratch[successor.state]]
        plain += successor.count * worth.value
        optimistic += successor.count * worth.optimistic
        counted += successor.count
    carry = m.parameters.discount * (1.0 - pair.endings / pair.tries) / counted if counted > 0.0 else 0.0
    plain, optimistic = pair.reward + carry * plain, pair.reward + carry * optimistic * o.unit
    weight = o.doubt / (o.doubt + pair.tries * pair.tries)
    return plain, optimistic + max(o.second_hope - optimistic, 0.0) * weight


@compiled
def _back_up(m: Memory, row: int) -> None:
    """An untried action is put a little below the worst tried one, so a greedy choice passes it over."""
    pairs, choices, o = m.experience.pairs, m.policy.choices, m.experience.optimism
    lowest, best, most_hoped = math.inf, -math.inf, -math.inf
    for action in range(pairs.shape[1]):
        choice, optimistic = choices[row, action], o.hope
        if pairs[row, action].tries:
            choice.value, optimistic = _action_values(m, row, action)
            lowest, best = min(lowest, choice.value), max(best, choice.value)
        choice.optimistic = optimistic / o.unit
        most_hoped = max(most_hoped, choice.optimistic)
    for action in range(pairs.shape[1]):
        if not pairs[row, action].tries:
            choices[row, action].value = lowest - m.parameters.tuning.untried_gap * o.unit
    m.workspace.scratch[row].value, m.workspace.scratch[row].optimistic = best, most_hoped


@inlined
def _count_successor(successors: Array, state: int) -> None:
    """With no slot free, a new successor takes over the rarest one's, count and all."""
    slot = 0
    while slot < len(successors) - 1 and successors[slot].count and successors[slot].state != state:
        slot += 1
    count = successors[slot].count + 1
    while slot and successors[slot - 1].count < count:
        successors[slot].count, successors[slot].state = (
            successors[slot - 1].count,
            successors[slot - 1].state,
        )
        slot -= 1
    successors[slot].count, successors[slot].state = count, state


@inlined
def _best_value(m: Memory, reward: float) -> float:
    """The most that a state can be worth, given the best reward. It comes once, if only endings pay."""
    if m.parameters.episodic and m.experience.totals.best_step <= 0.0:
        return max(reward, 0.0)
    return float(max(reward / (1.0 - m.parameters.discount), reward))


@inlined
def _revise_optimism(m: Memory, unit: float) -> None:
    """The best value that a state might have, and how little one try of an action proves.

    Doubt is near zero where actions repeat their outcomes. It grows with the data for a while, so
    that a pair whose first tries were unlucky is tried again.
    """
    p, o, totals = m.parameters, m.experience.optimism, m.experience.totals
    seen = max(totals.best_step, totals.best_ending, p.declared_best)
    # With no declared range, an untried action may pay better than any so far.
    unseen = seen if p.declared_best > -math.inf else seen + (abs(seen) or unit)
    o.hope, o.second_hope, o.unit = _best_value(m, unseen), _best_value(m, seen or unseen), unit
    m.workspace.scratch[-1].optimistic = o.hope / unit
    randomness = (totals.varied + p.tuning.prior_randomness) / (totals.retried + 1.0)
    tries = totals.steps / (m.policy.rows.used.rows * m.experience.pairs.shape[1])
    o.doubt = p.curiosity * p.tuning.doubt * randomness**2 * math.sqrt(min(tries, p.tuning.doubting_tries))


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    row, totals = claim_row(m.policy.rows, t.state), m.experience.totals
    pair, successors = m.experience.pairs[row, t.action], m.experience.successors[row, t.action]
    totals.steps += 1
    surprise = t.reward - pair.reward
    pair.tries += 1.0
    pair.reward += surprise / pair.tries
    pair.reward_squares += surprise * (t.reward - pair.reward)
    if t.discount:
        _count_successor(successors, int(t.next_state[0]))
        m.policy.choices[row, t.action].successor = successors[0].state
        totals.best_step = max(totals.best_step, t.reward)
    else:
        pair.endings += 1.0
        totals.best_ending = max(totals.best_ending, t.reward)
    if pair.tries == 2.0:
        totals.retried += 1
        totals.varied += pair.reward_squares > 0.0 or max(successors[0].count, pair.endings) < pair.tries
    _revise_optimism(m, reward_unit(ex))
    _back_up(m, row)


@compiled
def plan(m: Memory, ex: Explorer) -> None:
    """Sweep on through the visited states, newest first, since those tend to lie nearest the goal."""
    tuning, sweep, rows = m.parameters.tuning, m.workspace.sweep, m.policy.rows.used.rows
    backups = tuning.successors_a_slice // (tuning.usual_successors * m.experience.pairs.shape[1])
    for _ in range(min(max(backups, 1), tuning.most_sweeps * rows)):
        sweep.row = (sweep.row or rows) - 1
        _back_up(m, sweep.row)
