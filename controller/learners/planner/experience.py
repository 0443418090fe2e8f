"""The real steps that the planner keeps, and the extremes that it has seen."""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import below
from protocol.spec import Spec

STATE, NEXT = range(2)
REWARD, ACTION_REWARD, STATE_REWARD, VISITS = range(4)
ACTION, ENDED = range(2)
KEPT, SEEN, NEWEST, ENDINGS, VARIED, WILD = range(6)
LOW, HIGH = range(2)
_REMEMBERED_ENDINGS = 256
_SETTLED, _LONGEST_GLITCH = 16, 4  # In steps.


class Experience(NamedTuple):
    states: Array  # [step, STATE or NEXT, dimension]
    numbers: Array  # [step, REWARD..VISITS]; all but the first are the model's latest word on the step
    labels: Array  # [step, ACTION or ENDED]
    endings: Array  # A ring of the steps that ended an episode.
    counts: Array  # [KEPT..WILD]; VARIED counts rewards that differed from their action's last
    tries: Array  # [action]
    usual: Array  # [action] its last reward, endings aside
    declared: Array  # [dimension, LOW or HIGH]
    periods: Array  # [dimension]; 0 where it doesn't wrap
    extremes: Array  # [dimension, LOW or HIGH]
    touches: Array  # [dimension, LOW or HIGH] how many steps have ended exactly on that extreme
    rewards: Array  # [ENDED or not, LOW or HIGH]


def make_experience(reserve: Reserve, spec: Spec, capacity: int) -> Experience:
    n, unseen = spec.dimensions, (math.inf, -math.inf)
    wraps = np.isin(np.arange(n), spec.wraps)
    return Experience(
        states=reserve.array((capacity, 2, n)),
        numbers=reserve.array((capacity, 4)),
        labels=reserve.array((capacity, 2), 0, np.int16),
        endings=reserve.array(_REMEMBERED_ENDINGS, 0, np.int64),
        counts=reserve.array(6, 0, np.int64),
        tries=reserve.array(spec.actions),
        usual=reserve.array(spec.actions, math.inf),
        declared=reserve.array((n, 2), np.transpose([spec.low, spec.high])),
        periods=reserve.array(n, wraps * np.subtract(spec.high, spec.low)),
        extremes=reserve.array((n, 2), unseen),
        touches=reserve.array((n, 2)),
        rewards=reserve.array((2, 2), unseen),
    )


@inlined
def tame(e: Experience, i: int, x: float) -> float:
    """A reading of dimension i, brought to within a range of its bounds, or wrapped."""
    low, high = e.declared[i, LOW], e.declared[i, HIGH]
    if e.periods[i]:
        return float(x - e.periods[i] * np.floor((x - low) / e.periods[i]))
    return float(min(max(x, 2 * low - high), 2 * high - low))


@inlined
def change(e: Experience, step: int, i: int) -> float:
    """How far dimension i moved in a step, the short way round if it wraps."""
    moved = e.states[step, NEXT, i] - e.states[step, STATE, i]
    return float(moved - e.periods[i] * np.floor(moved / e.periods[i] + 0.5) if e.periods[i] else moved)


@inlined
def spread(e: Experience, i: int) -> float:
    """The range that dimension i has really covered, which may be far less than its declared one."""
    if e.periods[i]:
        return float(e.periods[i])
    declared, size = e.declared[i, HIGH] - e.declared[i, LOW], abs(e.extremes[i, HIGH])
    least = min(max(2e-3 * size, 1e-9 * declared), 1e-3 * declared)
    return float(max(e.extremes[i, HIGH] - e.extremes[i, LOW], least))


@inlined
def is_glitch(e: Experience, t: Transition) -> bool:
    """Whether a step leaps out of bounds and far from all that was seen. If that goes on, it is believed."""
    wild = False
    for i in range(len(t.state)):
        reach = 0.5 * spread(e, i)
        low = min(e.extremes[i, LOW] - reach, e.declared[i, LOW])
        high = max(e.extremes[i, HIGH] + reach, e.declared[i, HIGH])
        wild |= not (e.periods[i] or (low <= t.state[i] <= high and low <= t.next_state[i] <= high))
    e.counts[WILD] = e.counts[WILD] + 1 if wild else 0
    return bool(wild and t.discount and e.counts[SEEN] > _SETTLED and e.counts[WILD] <= _LONGEST_GLITCH)


@inlined
def place_for_step(e: Experience, rng: Array) -> int:
    """The next free place. Once there is none, that of a step from where the plant has often been."""
    if e.counts[KEPT] < len(e.numbers):
        return int(e.counts[KEPT])
    step = below(rng, len(e.numbers))
    for _ in range(3):
        other = below(rng, len(e.numbers))
        if e.numbers[other, VISITS] > e.numbers[step, VISITS]:
            step = other
    return step


@compiled
def record(e: Experience, step: int, t: Transition) -> None:
    """Keep a transition in place `step`."""
    ended = int(t.discount == 0.0)
    for i in range(len(t.state)):
        before, after = tame(e, i, t.state[i]), tame(e, i, t.next_state[i])
        e.states[step, STATE, i], e.states[step, NEXT, i] = before, after
        if min(before, after) < e.extremes[i, LOW]:
            e.extremes[i, LOW], e.touches[i, LOW] = min(before, after), 0
        if max(before, after) > e.extremes[i, HIGH]:
            e.extremes[i, HIGH], e.touches[i, HIGH] = max(before, after), 0
        for side in (LOW, HIGH):
            e.touches[i, side] += after == e.extremes[i, side]
    e.numbers[step, REWARD], e.labels[step, ACTION], e.labels[step, ENDED] = t.reward, t.action, ended
    e.rewards[ended, LOW] = min(e.rewards[ended, LOW], t.reward)
    e.rewards[ended, HIGH] = max(e.rewards[ended, HIGH], t.reward)
    if ended:
        e.endings[e.counts[ENDINGS] % len(e.endings)] = step
        e.counts[ENDINGS] += 1
    else:
        e.counts[VARIED] += math.inf > e.usual[t.action] != t.reward
        e.usual[t.action] = t.reward
    e.tries[t.action] += 1
    e.counts[KEPT], e.counts[NEWEST] = max(e.counts[KEPT], step + 1), step
    e.counts[SEEN] += 1
