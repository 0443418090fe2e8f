"""Keeps a lone wild reading or reward from the learner: what is far from all before must recur first.

Learners scale their priors and tables by the largest numbers that they have seen, and most never
forget, so one bad sample would otherwise spoil them for good.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from protocol.spec import Spec

WILD = 4.0
"""A reward this many times the largest of its kind is suspect. Suspects within this factor are alike."""
PLAUSIBLE = 100.0
"""Up to this many times the largest reward, one that was declared or is a first goal's is believed."""
REACH = 0.5
"""A reading is suspect when it lies outside the range covered by this share of that range."""
LONGEST_GLITCH = 4
"""In steps: so close together, wild readings are one glitch, and do not bear each other out."""
TRUSTED_READINGS, TRUSTED_REWARDS = 16, 2
"""For how many steps at the start a learner that is not `wary` takes what it has nothing to compare with."""
NEGLIGIBLE = 1e-20
"""A reward below this is rounding, and shows nothing of the size of the rest."""
SUSPECTS = 8
"""How many are remembered for each dimension, and for each kind of reward."""

RANGE = columns(low=float, high=float)
_SUSPECT = columns(distance=float, step=int)
_PROGRESS = columns(
    steps=int,
    rewards=int,  # How many were believed, of those that are not 0.
    largest=float,  # Of their sizes.
    gain=float,  # Multiplies every reward that the learner is given: see `_believe`.
    goal_known=int,  # Whether an ending has paid no less than a step.
    capped_at=int,  # The step at which a first goal's reward was cut down, if one was.
)


class Rules(NamedTuple):
    wary: bool  # Whether the learner lays itself out by the range that it sees, and so can trust no start.
    watched: Array  # The dimensions in which a reading can be wild: those that don't wrap.
    bounds: Array  # [dimension] as declared
    declared: bool  # Whether the next two were.
    least_reward: float
    best_reward: float
    given_size: float  # Of a reward, as far as the settings tell; 0 if they don't.


class Screen(NamedTuple):
    parameters: Rules
    progress: Record
    covered: Array  # [dimension] the range of the readings that were believed
    sizes: Array  # [ended, positive] the largest reward of each kind that was believed
    wild_readings: Array  # [dimension, suspect], newest first
    wild_rewards: Array  # [ended, positive, suspect], newest first


def make_screen(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], wary: bool) -> Screen:
    n = len(spec.low)
    watched = [i for i in range(n) if i not in spec.wraps]
    rules = Rules(
        wary,
        reserve.array(len(watched), watched, np.int64),
        reserve.rows(n, RANGE, low=spec.low, high=spec.high),
        spec.reward_range is not None,
        *(spec.reward_range or (0.0, 0.0)),
        settings.get("reward_unit") or abs(settings.get("prior_mean") or 0.0),
    )
    return Screen(
        parameters=rules,
        progress=reserve.record(_PROGRESS, gain=1.0),
        covered=reserve.rows(n, RANGE, low=math.inf, high=-math.inf),
        sizes=reserve.array((2, 2)),
        wild_readings=reserve.rows((n, SUSPECTS), _SUSPECT),
        wild_rewards=reserve.rows((2, 2, SUSPECTS), _SUSPECT),
    )


@compiled
def _recurs(suspects: Array, distance: float, step: int, least_age: int, most_age: int) -> bool:
    """Remember a suspect, and return whether one like it came between these many steps ago."""
    found = False
    for i in range(len(suspects) - 1, -1, -1):
        other = suspects[i]
        alike = other.distance < WILD * distance and distance < WILD * other.distance
        found |= alike and least_age <= step - other.step <= most_age
        other.distance, other.step = (
            (suspects[i - 1].distance, suspects[i - 1].step) if i else (distance, step)
        )
    return found


@inlined
def _beyond(low: float, high: float, x: float) -> float:
    return max(low - x, x - high, 0.0)


@inlined
def _wild_ends(s: Screen, i: int, before: float, after: float) -> tuple[bool, bool]:
    """Whether dimension i is not to be believed before a step, and after it."""
    covered, bounds, step = s.covered[i], s.parameters.bounds[i], s.progress.steps
    unseen = covered.low > covered.high
    low, high = (before, before) if unseen else (covered.low, covered.high)
    start, end, reach = _beyond(low, high, before), _beyond(low, high, after), REACH * (high - low)
    if max(start, end) <= reach:
        return False, False
    outside = _beyond(bounds.low, bounds.high, before if start > end else after) > 0.0
    unremarkable = step <= TRUSTED_READINGS or abs(after - before) <= WILD * (high - low)
    if unremarkable and not (outside or s.parameters.wary):
        return False, False
    # A stray outside the bounds is believed only if it lasts: a bad wire gives the same one again and again.
    if _recurs(s.wild_readings[i], max(start, end), step, LONGEST_GLITCH, SUSPECTS if outside else step):
        return False, False
    return unseen or start > reach, end > reach


@inlined
def _believe(s: Screen, reward: float, ended: int) -> float:
    """Widen what is usual to take in `reward`, and return it in the learner's units.

    A first reward has nothing to be compared with. If the second shows that it was wild, all later
    ones are scaled up to match, which for a learner is the same as shrinking what it made of the first.
    """
    p, rules, size = s.progress, s.parameters, abs(reward)
    first_was_wild = p.rewards == 1 and size > NEGLIGIBLE and WILD * WILD * size < p.largest
    if first_was_wild and not (rules.declared or rules.given_size):
        p.gain, p.largest = p.largest / size, 0.0
        s.sizes[0, 0] = s.sizes[0, 1] = s.sizes[1, 0] = s.sizes[1, 1] = 0.0
    s.sizes[ended, int(reward > 0.0)] = max(s.sizes[ended, int(reward > 0.0)], size)
    p.rewards, p.largest = p.rewards + (size > NEGLIGIBLE), max(p.largest, size)
    if ended and p.largest and reward >= -s.sizes[0, 0]:
        p.goal_known = 1
    return float(reward * p.gain)


@inlined
def _screen_reward(s: Screen, reward: float, ended: int) -> float:
    p, rules, size, positive = s.progress, s.parameters, abs(reward), int(reward > 0.0)
    usual = max(s.sizes[0, positive], s.sizes[ended, positive], rules.given_size)
    believed = size <= WILD * usual
    if not (believed or _recurs(s.wild_rewards[ended, positive], size, p.steps, 1, p.steps)):
        scale = max(p.largest, rules.given_size)
        plausible = size <= PLAUSIBLE * scale or not scale
        first_goal = ended == 1 and reward > 0.0 and not (p.goal_known or s.sizes[0, 1])
        if not rules.declared:
            trusted = p.steps <= (ended if rules.wary else TRUSTED_REWARDS) and not p.largest
            believed = plausible and (trusted or first_goal)
        elif rules.least_reward <= reward <= rules.best_reward:
            believed = plausible or first_goal
        else:
            believed = size <= WILD * (rules.best_reward if positive else -rules.least_reward)
        if not believed:
            if not first_goal or rules.declared:
                return math.nan
            # It may be long before a goal is found again, so it counts, within reason.
            p.goal_known, p.capped_at = 1, p.steps
            return float(PLAUSIBLE * scale * p.gain)
    return _believe(s, reward, ended)


@compiled
def screen(s: Screen, state: Array, reward: float, next_state: Array, ended: bool) -> float:
    """The reward to learn from this step, or NaN if the step is to be passed over.

    An ending counts even if its last reading is wild. `next_state` is then set to `state`.
    """
    s.progress.steps += 1
    wild_before = wild_after = False
    for i in s.parameters.watched:
        before, after = _wild_ends(s, i, state[i], next_state[i])
        wild_before, wild_after = wild_before or before, wild_after or after
    if wild_before or (wild_after and not ended):
        return math.nan
    if wild_after:
        for i in range(len(state)):
            next_state[i] = state[i]
    for i in s.parameters.watched:
        s.covered[i].low = min(s.covered[i].low, state[i], next_state[i])
        s.covered[i].high = max(s.covered[i].high, state[i], next_state[i])
    return _screen_reward(s, reward, int(ended))
