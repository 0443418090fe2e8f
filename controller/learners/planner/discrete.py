"""The planner on a discrete plant: it counts where each action leads, and sweeps the Bellman equation.

It keeps two tables of values. The PLAIN one trusts the counts. The BOLD one adds to each pair an
imagined step to the best that can be hoped for, whose weight fades as real ones are counted.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from protocol.spec import Spec

PLAIN, BOLD = range(2)
TRIES, REWARD, REWARD_SQUARES, ENDINGS = range(4)
VISITED, CURSOR, RETRIED, VARIED, STEPS = range(5)
BEST_STEP, BEST_ENDING, HOPE, SECOND_HOPE, DOUBT, UNIT = range(6)
_SLICE = 1500  # Successors looked at in one slice.
_NEGLIGIBLE = 0.002  # Taken off the imagined step's weight, so that exploring comes to an end.


class Memory(NamedTuple):
    tallies: Array  # [state, action, TRIES..ENDINGS]
    successors: Array  # [state, action, slot]
    counts: Array  # [state, action, slot], highest first; 0 from the first unused slot on
    values: (
        Array  # [state, PLAIN or BOLD]; BOLD is in units of a reward, since it is needed before one is seen
    )
    visited: Array  # The states in which an action has been tried, in order of discovery.
    known: Array  # [state] whether it is among those
    progress: Array  # [VISITED..STEPS]; of the pairs RETRIED, VARIED had another outcome the second time
    outlook: Array  # [BEST_STEP..UNIT]; HOPE is for a first try, and SECOND_HOPE for later ones
    declared_best: float
    discount: float
    episodic: bool
    curiosity: float


def build(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], seed: int) -> Memory:
    pairs = spec.states, spec.actions
    slots = min(settings["successors"], spec.states)
    return Memory(
        tallies=reserve.array((*pairs, 4)),
        successors=reserve.array((*pairs, slots), 0, np.int32),
        counts=reserve.array((*pairs, slots), 0, np.float32),
        values=reserve.array((spec.states, 2)),
        visited=reserve.array(spec.states, 0, np.int32),
        known=reserve.array(spec.states, 0, np.uint8),
        progress=reserve.array(5, 0, np.int64),
        outlook=reserve.array(6, (-math.inf, -math.inf, 0, 0, 0, 1)),
        declared_best=spec.reward_range[1] if spec.reward_range else -math.inf,
        discount=settings["discount"],
        episodic=spec.episodic,
        curiosity=settings["curiosity"],
    )


@inlined
def _worth(m: Memory, state: int, table: int) -> float:
    if table == PLAIN:
        return float(m.values[state, PLAIN])
    return float(m.values[state, BOLD] * m.outlook[UNIT] if m.known[state] else m.outlook[HOPE])


@inlined
def _action_value(m: Memory, state: int, action: int, table: int) -> float:
    tries = m.tallies[state, action, TRIES]
    if tries == 0.0:
        return float(m.outlook[HOPE]) if table == BOLD else -math.inf
    ahead, counted = 0.0, 0.0
    for slot in range(m.counts.shape[2]):
        count = m.counts[state, action, slot]
        if count == 0.0:
            break
        ahead += count * _worth(m, m.successors[state, action, slot], table)
        counted += count
    value = m.tallies[state, action, REWARD]
    if counted > 0.0:
        value += m.discount * (1.0 - m.tallies[state, action, ENDINGS] / tries) * ahead / counted
    if table == BOLD:
        weight = m.outlook[DOUBT] / (m.outlook[DOUBT] + tries * tries) - _NEGLIGIBLE
        value += max(m.outlook[SECOND_HOPE] - value, 0.0) * max(weight, 0.0)
    return float(value)


@inlined
def _back_up(m: Memory, state: int) -> None:
    for table in (PLAIN, BOLD):
        best = -math.inf
        for action in range(m.tallies.shape[1]):
            best = max(best, _action_value(m, state, action, table))
        m.values[state, table] = best / m.outlook[UNIT] if table == BOLD else best


@compiled
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    """An untried action is put a little below the worst tried one, so a greedy choice passes it over."""
    s, mean, unit = int(state[0]), ex.scratch.mean, reward_unit(ex)
    lowest = m.values[s, PLAIN]
    for action in range(len(mean)):
        mean[action] = _action_value(m, s, action, PLAIN)
        if m.tallies[s, action, TRIES]:
            lowest = min(lowest, mean[action])
    for action in range(len(mean)):
        tries = m.tallies[s, action, TRIES]
        if not tries:
            mean[action] = lowest - 1e-3 * unit * m.known[s]
        if with_deviation:
            ex.scratch.deviation[action] = max(m.outlook[HOPE] - mean[action], unit) / (1.0 + tries)


@compiled
def add_optimism(m: Memory, ex: Explorer, state: Array) -> None:
    if m.curiosity > 0.0:
        for action in range(len(ex.scratch.mean)):
            ex.scratch.mean[action] = _action_value(m, int(state[0]), action, BOLD)


@compiled
def predict_state(m: Memory, state: Array, action: int) -> None:
    """The likeliest successor."""
    if m.counts[int(state[0]), action, 0]:
        state[0] = m.successors[int(state[0]), action, 0]


@inlined
def _count_successor(counts: Array, successors: Array, state: int) -> None:
    """With no slot free, a new successor takes over the rarest one's, count and all."""
    slot = 0
    while slot < len(counts) - 1 and counts[slot] and successors[slot] != state:
        slot += 1
    count = counts[slot] + 1
    while slot and counts[slot - 1] < count:
        counts[slot], successors[slot] = counts[slot - 1], successors[slot - 1]
        slot -= 1
    counts[slot], successors[slot] = count, state


@inlined
def _varies(m: Memory, state: int, action: int) -> bool:
    """Whether a pair has had more than one outcome."""
    tries, _, squares, endings = m.tallies[state, action]
    return bool(squares > 0.0 or max(m.counts[state, action, 0], endings) < tries)


@inlined
def _best_value(m: Memory, reward: float) -> float:
    """The most that a state can be worth, given the best reward. It comes once, if only endings pay."""
    if m.episodic and m.outlook[BEST_STEP] <= 0.0:
        return max(reward, 0.0)
    return max(reward / (1.0 - m.discount), reward)


@inlined
def _revise_outlook(m: Memory, ex: Explorer) -> None:
    """The best value that a state might have, and how little one try of an action proves.

    Doubt is near zero where actions repeat their outcomes. It grows with the data for a while, so
    that a pair whose first tries were unlucky is tried again.
    """
    o = m.outlook
    seen, o[UNIT] = max(o[BEST_STEP], o[BEST_ENDING], m.declared_best), reward_unit(ex)
    # With no declared range, an untried action may pay better than any so far.
    unseen = seen if m.declared_best > -math.inf else seen + (abs(seen) or o[UNIT])
    o[HOPE], o[SECOND_HOPE] = _best_value(m, unseen), _best_value(m, seen or unseen)
    chancy = (m.progress[VARIED] + 0.05) / (m.progress[RETRIED] + 1.0)
    tries = m.progress[STEPS] / (m.progress[VISITED] * m.tallies.shape[1])
    o[DOUBT] = m.curiosity * 1.6 * chancy**2 * math.sqrt(min(tries, 100.0))


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    s, ended = int(t.state[0]), t.discount == 0.0
    if not m.known[s]:
        m.known[s], m.visited[m.progress[VISITED]] = 1, s
        m.progress[VISITED] += 1
    tally = m.tallies[s, t.action]
    m.progress[STEPS] += 1
    surprise = t.reward - tally[REWARD]
    tally[TRIES] += 1.0
    tally[REWARD] += surprise / tally[TRIES]
    tally[REWARD_SQUARES] += surprise * (t.reward - tally[REWARD])
    tally[ENDINGS] += ended
    if not ended:
        _count_successor(m.counts[s, t.action], m.successors[s, t.action], int(t.next_state[0]))
    if tally[TRIES] == 2.0:
        m.progress[RETRIED] += 1
        m.progress[VARIED] += _varies(m, s, t.action)
    best = BEST_ENDING if ended else BEST_STEP
    m.outlook[best] = max(m.outlook[best], t.reward)
    _revise_outlook(m, ex)
    _back_up(m, s)


@compiled
def plan(m: Memory, ex: Explorer) -> None:
    """Sweep on through the visited states, newest first, since those tend to lie nearest the goal."""
    visited = m.progress[VISITED]
    for _ in range(min(max(_SLICE // (4 * m.tallies.shape[1]), 1), 4 * visited)):
        m.progress[CURSOR] = (m.progress[CURSOR] or visited) - 1
        _back_up(m, m.visited[m.progress[CURSOR]])
