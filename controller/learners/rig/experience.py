"""The steps that the learner keeps, and which of them make way when there is no more room."""

from typing import Any, NamedTuple

import numpy as np

from controller.learners import handover
from controller.learners.rig.history import Log, copy_row, make_log, shortest
from controller.learners.rig.layout import Layout
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from protocol.spec import Spec

STRETCHES = 16
"""A full log gives up one of this many stretches."""
WILD_REWARD = 10.0
"""A reward this many times the largest so far is passed over, unless one as large has come before."""
SETTLED_ROWS = 16
"""No reward is called wild before this many are known."""
KEPT_ENDINGS = 128
STRANGE, LEAST_STRANGE = 2.0, 0.125
"""An error is strange past this many times the largest of its sign so far, plus this share of their range."""

COUNTS = columns(
    rows=int,
    seen=int,  # Rows ever kept.
    episodes=int,
    endings=int,  # Terminations ever kept.
    changed_at=int,  # The rows before this one may be of a plant that has since changed, ...
    old_weight=float,  # ... and count for this much in a fit.
    changes=int,  # How often such a change has been confirmed.
    delay=int,  # How many ticks late the drives last landed.
    largest_reward=float,
    wild_reward=float,  # The size of the last reward that was passed over.
    **handover.REWARDS,
)
RANGE = columns(low="f4", high="f4")


class Experience(NamedTuple):
    log: Log
    endings: Array  # A ring of the rows at which episodes terminated. One that has gone is 0.
    setpoints: Array  # [follow] RANGE that its setpoints have covered
    errors: Array  # [follow] RANGE of its setpoint less its reading
    counts: Record


def make_experience(reserve: Reserve, spec: Spec, rows: int) -> Experience:
    return Experience(
        log=make_log(reserve, rows, spec.dimensions, len(spec.drives)),
        endings=reserve.array(KEPT_ENDINGS, 0, np.int64),
        setpoints=reserve.rows(len(spec.follows), RANGE),
        errors=reserve.rows(len(spec.follows), RANGE),
        counts=reserve.record(COUNTS, old_weight=1.0),
    )


@inlined
def _believed(counts: Any, reward: float) -> bool:
    size = abs(reward)
    if counts.seen > SETTLED_ROWS and size > WILD_REWARD * counts.largest_reward > 0.0:
        before, counts.wild_reward = counts.wild_reward, size
        if not 0.5 * size <= before <= 2 * size:
            return False
    counts.largest_reward = max(counts.largest_reward, size)
    return True


@compiled
def keep(e: Experience, plant: Layout, source: Log, row: int, follows_on: bool) -> None:
    """Append a row of `source`. Unless it `follows_on` from the last one kept, its history is unknown."""
    counts, at = e.counts, e.counts.rows
    copy_row(source, row, e.log, at)
    step = e.log.steps[at]
    counts.episodes += step.age == 0
    age = min(step.age, e.log.steps[at - 1].age + 1) if follows_on and at else 0
    if age < step.age:
        step.age, step.clear = age, min(step.clear, age)
    if step.ended:
        e.endings[counts.endings % len(e.endings)] = at
        counts.endings += 1
    elif step.paid:
        step.paid = _believed(counts, step.reward)
        if step.paid and step.by_baseline:
            handover.note_baseline(counts, step.reward)
    for i in range(len(plant.follows)):
        follow, covered = plant.follows[i], e.setpoints[i]
        setpoint = min(max(e.log.states[at, follow.setpoint], follow.low), follow.high)
        covered.low = min(covered.low, setpoint) if counts.seen else setpoint
        covered.high = max(covered.high, setpoint) if counts.seen else setpoint
    counts.rows += 1
    counts.seen += 1


@inlined
def meets_strange_error(e: Experience, plant: Layout) -> bool:
    """Whether the newest row's error is unlike all before it. The next one like it will not be."""
    state, strange = e.log.states[e.counts.rows - 1], False
    for i in range(len(plant.follows)):
        follow, seen = plant.follows[i], e.errors[i]
        error = shortest(state[follow.setpoint] - state[follow.reading], plant.periods[follow.reading])
        margin = LEAST_STRANGE * (seen.high - seen.low)
        strange |= not STRANGE * seen.low - margin <= error <= STRANGE * seen.high + margin
        seen.low, seen.high = min(seen.low, error), max(seen.high, error)
    return strange


@inlined
def _excitation(e: Experience, plant: Layout, start: int, end: int) -> float:
    """The variance of the drives over some rows. Those of a plant that has changed show nothing."""
    variance = 0.0
    for i in range(len(plant.drives)):
        first = second = 0.0
        for row in range(start, end):
            drive = (e.log.drives[row, i] - plant.drives[i].middle) / plant.drives[i].half
            first, second = first + drive / (end - start), second + drive * drive / (end - start)
        variance += second - first * first
    return variance * (e.counts.old_weight if end <= e.counts.changed_at else 1.0)


@compiled
def make_room(e: Experience, plant: Layout) -> int:
    """Drop the least excited stretch of the older half, so that a long calm doesn't erase what was learned.

    Returns how many rows went.
    """
    counts, length = e.counts, len(e.log.steps) // STRETCHES
    start, least = 0, np.inf
    for candidate in range(0, STRETCHES // 2 * length, length):
        excitation = _excitation(e, plant, candidate, candidate + length)
        if excitation < least:
            start, least = candidate, excitation
    counts.rows -= length
    for row in range(start, counts.rows):
        copy_row(e.log, row + length, e.log, row)
        step = e.log.steps[row]
        if step.age > row - start:
            step.age, step.clear = row - start, min(step.clear, row - start)
    for i in range(len(e.endings)):
        if e.endings[i] >= start:
            e.endings[i] = e.endings[i] - length if e.endings[i] >= start + length else 0
    counts.changed_at = max(counts.changed_at - length, min(counts.changed_at, start))
    return length
