"""How optimistic the planner is about what it hasn't seen, and how that fades.

It explores in two stages. While it is bold, an unvisited state may be worth its hope, so it goes out
of its way to look. After that it only expects a better reward where its model has been unsure.
Neither fades until the plant has shown something to seek or avoid.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.exploration import DECAYS, Explorer, reward_unit
from controller.learners.planner.experience import ENDINGS, HIGH, LOW, SEEN, VARIED, Experience
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from protocol.spec import Spec

BOLDNESS, CHEER, HOPE, KEENNESS, MISSES, CLOCK, CEILING, CAUTION, PATIENCE = range(9)
BROAD, FINE = range(2)
_LONGEST_EPISODE = 500  # Time is counted in episodes, and a longer one counts as several.
_BOLD_EPISODES, _AFTER_GOAL, _CHEERFUL_STEPS = 2.5, 1.0, 1000.0  # Each a time to fade by a factor of e.
_USUAL_NOVELTY = 0.02


class Mood(NamedTuple):
    levels: Array  # [BOLDNESS..PATIENCE]
    weights: Array  # [BROAD or FINE, grid] what it counts for to be new on each grid
    curiosity: float
    discount: float
    episodic: bool


def make_mood(reserve: Reserve, spec: Spec, curiosity: float, discount: float) -> Mood:
    levels = np.zeros(9)
    levels[[BOLDNESS, CHEER]], levels[KEENNESS] = curiosity > 0, 1
    weights = (1, 1, 0.5, 0.25, 0.1, 0.03, 0.01, 0.003), (0, 0, 0, 0, 0, 0, 0.5, 0.5)
    return Mood(reserve.array(9, levels), reserve.array((2, 8), weights), curiosity, discount, spec.episodic)


@inlined
def is_bold(mood: Mood) -> bool:
    return bool(mood.levels[BOLDNESS] > 0.0 and mood.curiosity > 0.0)


@inlined
def best_for_ever(mood: Mood, e: Experience) -> float:
    """The value of earning the best reward seen on every step, and never ending."""
    return float(e.rewards[0, HIGH] / (1.0 - mood.discount)) if e.counts[SEEN] > e.counts[ENDINGS] else 0.0


@inlined
def reward_bonus(mood: Mood) -> float:
    """How much better than its estimate the reward may be, in a wholly new place."""
    return float(4.0 * mood.levels[CHEER] * math.sqrt(mood.levels[MISSES]))


@inlined
def note_miss(mood: Mood, e: Experience, miss: float) -> None:
    """Keep a running mean square of the errors in predicting rewards."""
    mood.levels[MISSES] += (miss * miss - mood.levels[MISSES]) * max(1.0 / e.counts[SEEN], 1e-3)


@inlined
def note_novelty(mood: Mood, novelty: float) -> None:
    """When the coarse grids hold nothing new, grow keener until the finer ones matter."""
    met = min(mood.levels[KEENNESS] * novelty, 1.0)
    keenness = mood.levels[KEENNESS] * math.exp(0.05 * (_USUAL_NOVELTY - met))
    mood.levels[KEENNESS] = min(max(keenness, 1.0), 1000.0)


@inlined
def note_reward(mood: Mood, e: Experience, reward: float) -> None:
    """Stay bold for as long as rewards keep beating the record. Call this before recording the step."""
    worst, best = e.rewards[0, LOW], e.rewards[0, HIGH]
    if is_bold(mood) and worst <= best < reward:
        mood.levels[BOLDNESS] = min(mood.levels[BOLDNESS] + (reward - best) / (reward - worst), 1.0)


@compiled
def revise(mood: Mood, e: Experience, ex: Explorer) -> bool:
    """Let time pass. Return whether what it explores for has changed, which leaves its values stale."""
    levels, horizon, lasting = mood.levels, 1.0 / (1.0 - mood.discount), best_for_ever(mood, e)
    worst_ending, best_ending = e.rewards[1, LOW], e.rewards[1, HIGH]
    can_fail, varied = worst_ending < lasting, e.counts[VARIED] > 0
    levels[CEILING] = max(lasting, best_ending)
    hope = max(levels[CEILING], 0.0) if mood.episodic else levels[CEILING]
    if best_ending > lasting:  # It has found a goal.
        patience = _AFTER_GOAL
    elif can_fail and not varied and lasting <= 0.0:  # It has found only what to avoid.
        patience, hope = 2 * _BOLD_EPISODES, max(hope, 2 * lasting - worst_ending)
    elif can_fail or varied:
        spread = max(e.rewards[0, HIGH] - e.rewards[0, LOW], 0.0)
        patience, hope = _BOLD_EPISODES, max(hope, lasting + 0.2 * spread * horizon)
    else:
        patience, hope = math.inf, lasting + reward_unit(ex) * horizon
    # Where only failure tells states apart, nothing else would keep it away from the brink.
    levels[HOPE], levels[CAUTION] = hope, 0.25 * (can_fail and not varied)
    changed, levels[PATIENCE] = is_bold(mood) and patience != levels[PATIENCE], patience
    clock = max(ex.progress[DECAYS], e.counts[SEEN] / _LONGEST_EPISODE)
    elapsed, levels[CLOCK] = (clock - levels[CLOCK]) / max(mood.curiosity, 1e-9), clock
    if is_bold(mood):
        levels[BOLDNESS] *= math.exp(-elapsed / patience)
        levels[BOLDNESS] *= levels[BOLDNESS] > 0.05
    else:
        levels[CHEER] *= math.exp(-1.0 / (_CHEERFUL_STEPS * max(mood.curiosity, 1e-9)))
        levels[CHEER] *= levels[CHEER] > 0.01
    return bool(changed)
