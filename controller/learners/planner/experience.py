"""The real steps that the planner keeps, and the extremes that it has seen."""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.learners.screen import RANGE
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below
from protocol.spec import Spec

STEP = columns(
    reward=float,
    number=int,  # How many steps were seen before it.
    action=int,
    ended=int,
    guessed=int,  # Whether its next state was not read, and is the model's guess.
    doubtful=int,  # Whether its reward stands only until the next goal is reached.
)
_COUNTS = columns(
    kept=int,
    seen=int,
    newest=int,  # The row of the last step.
    endings=int,
    doubtful=int,  # The row of the step that was doubtful, if it still is.
    varied=int,  # Rewards that differed from their action's last.
    changes=int,  # How often the plant was seen to change,
    changed_at=int,  # and the number of the first step since the last time.
    surprises=float,  # The share of recent steps that the model got far wrong.
)
_ACTION = columns(
    tries=float,
    last_reward=float,  # Endings aside.
    endings=float,
    ending_rewards=float,  # Their sum.
    blamed=int,  # Whether its endings are put down to it, and not to where it led.
)
_EXTREMES = columns(low=float, high=float, low_touches=float, high_touches=float)  # Steps that ended on them.
_OPTIMISM = columns(
    level=float,  # Fades from 1 to 0, where exploring is over.
    episodes=float,  # The time that it takes to fade by a factor of e.
    clock=float,  # In episodes.
    hope=float,  # What an unknown state may be worth.
    ceiling=float,  # The most that a known one can be.
    novelty_gain=float,
    bonus_level=float,  # Fades from 1 to 0 once exploring is over.
    reward_error=float,  # The mean square, of predicted rewards.
    cautious=int,  # Whether only failure tells states apart.
    watched=int,  # How many of the steps seen were driven by another.
)
_REMEMBERED_ENDINGS = 256


class Experience(NamedTuple):
    states: Array  # [row, dimension]
    next_states: Array  # [row, dimension]
    steps: Array  # [row]
    endings: Array  # A ring of the rows of the steps that ended an episode
    counts: Record
    actions: Array  # [action]
    extremes: Array  # [dimension]
    rewards: Array  # [ended] their range
    optimism: Record


def make_experience(reserve: Reserve, spec: Spec, capacity: int, curious: bool) -> Experience:
    unseen = {"low": math.inf, "high": -math.inf}
    return Experience(
        states=reserve.array((capacity, spec.dimensions)),
        next_states=reserve.array((capacity, spec.dimensions)),
        steps=reserve.rows(capacity, STEP),
        endings=reserve.array(_REMEMBERED_ENDINGS, 0, np.int64),
        counts=reserve.record(_COUNTS),
        actions=reserve.rows(spec.actions, _ACTION, last_reward=math.inf),
        extremes=reserve.rows(spec.dimensions, _EXTREMES, **unseen),
        rewards=reserve.rows(2, RANGE, **unseen),
        optimism=reserve.record(
            _OPTIMISM, level=curious, episodes=math.inf, novelty_gain=1, bonus_level=curious
        ),
    )


@inlined
def _tame(bounds: Record, x: float) -> float:
    """A reading brought to within a range of its bounds, or wrapped."""
    if bounds.period:
        return float(x - bounds.period * np.floor((x - bounds.low) / bounds.period))
    return float(min(max(x, 2 * bounds.low - bounds.high), 2 * bounds.high - bounds.low))


@inlined
def change(m: Any, row: int, i: int) -> float:
    """How far dimension i moved in a step, the short way round if it wraps."""
    moved, period = (
        m.experience.next_states[row, i] - m.experience.states[row, i],
        m.parameters.bounds[i].period,
    )
    return float(moved - period * np.floor(moved / period + 0.5) if period else moved)


@compiled
def spread(m: Any, i: int) -> float:
    """The range that dimension i, which doesn't wrap, has covered. It may be far less than its bounds."""
    tuning, bounds, seen = m.parameters.tuning, m.parameters.bounds[i], m.experience.extremes[i]
    declared = bounds.high - bounds.low
    least = max(
        tuning.least_range * abs(seen.high),
        tuning.least_range_low * (declared if declared < math.inf else 1.0),
    )
    return float(max(seen.high - seen.low, min(least, tuning.least_range_high * declared)))


@inlined
def is_stale(e: Experience, row: int) -> bool:
    """Whether a step was taken before the plant last changed."""
    return bool(e.steps[row].number < e.counts.changed_at)


@inlined
def row_for_step(m: Any) -> int:
    """The next free row, or else that of a stale step, or of one from where the plant has often been."""
    e, w = m.experience, m.workspace
    if e.counts.kept < len(e.steps):
        return int(e.counts.kept)
    row = below(w.rng, len(e.steps))
    for _ in range(m.parameters.tuning.rivals):
        other = below(w.rng, len(e.steps))
        if is_stale(e, other) != is_stale(e, row):
            row = other if is_stale(e, other) else row
        elif w.estimates[other].visits > w.estimates[row].visits:
            row = other
    return row


@inlined
def record(m: Any, row: int, t: Transition) -> None:
    """Keep a transition in `row`. An ending that did not move is one whose last state was not read."""
    e, ended = m.experience, int(t.discount == 0.0)
    step, guessed = e.steps[row], ended == 1
    for i in range(len(t.state)):
        guessed &= t.state[i] == t.next_state[i]
    for i in range(len(t.state)):
        bounds, seen = m.parameters.bounds[i], e.extremes[i]
        before, after = _tame(bounds, t.state[i]), _tame(bounds, t.next_state[i])
        e.states[row, i], e.next_states[row, i] = before, after
        if min(before, after) < seen.low:
            seen.low, seen.low_touches = min(before, after), 0.0
        if max(before, after) > seen.high:
            seen.high, seen.high_touches = max(before, after), 0.0
        seen.low_touches += after == seen.low and not guessed
        seen.high_touches += after == seen.high and not guessed
    step.reward, step.number, step.action = t.reward, e.counts.seen, t.action
    step.ended, step.guessed = ended, guessed
    step.doubtful, e.counts.doubtful = t.doubtful, row if t.doubtful else e.counts.doubtful
    rewards, action = e.rewards[ended], e.actions[t.action]
    rewards.low, rewards.high = min(rewards.low, t.reward), max(rewards.high, t.reward)
    if ended:
        e.endings[e.counts.endings % len(e.endings)] = row
        e.counts.endings += 1
        action.endings, action.ending_rewards = action.endings + 1, action.ending_rewards + t.reward
    else:
        e.counts.varied += math.inf > action.last_reward != t.reward
        action.last_reward = t.reward
    action.tries += 1
    e.counts.kept, e.counts.newest = max(e.counts.kept, row + 1), row
    e.counts.seen += 1
