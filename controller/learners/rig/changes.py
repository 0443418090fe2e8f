"""Noticing that the plant has changed.

Steps that the model has not yet seen feed a CUSUM test (Page 1954) on its misses. On an alarm, the steps
before the misses began lose nearly all their weight, and the policy is held while new ones come in. If the
model of those then contradicts the old steps, the plant has changed. If it explains them, or is only unsure
of them, the plant had merely gone somewhere new, and they get their weight back.
"""

from typing import Any

from controller.numerics.compiling import inlined
from controller.numerics.memory import columns

LEAST_WEIGHT = 1e-5
MOST_SURPRISE = 5.0
"""In deviations. One step counts for no more, so that no single knock raises the alarm."""
SHORTEST_PROBATION, LONGEST_PROBATION = 64, 384
"""In steps since the misses began. A contradiction may end it early."""

WATCH = columns(
    evidence=float,
    since=int,  # The row from which it has been building.
    on_probation=int,
    earlier_change=int,  # `changed_at` and `old_weight` as they were before the alarm
    earlier_weight=float,
    alarmed=int,  # Whether there has been one in this round.
    old_rows=float,  # Over a round: the rows from before the alarm, and their squared surprises, ...
    old_squares=float,
    new_rows=float,  # ... and the same for those since.
    new_squares=float,
)


@inlined
def weight(counts: Any, row: int) -> float:
    return float(counts.old_weight) if row < counts.changed_at else 1.0


@inlined
def note(watch: Any, counts: Any, k: Any, row: int, unseen: bool, surprise: float, stride: int) -> None:
    """`surprise` is the model's miss, in deviations of its noise and its own doubt together."""
    surprise = min(surprise, MOST_SURPRISE)
    if watch.earlier_change <= row < counts.changed_at:
        watch.old_rows, watch.old_squares = watch.old_rows + 1, watch.old_squares + surprise**2
    elif counts.changed_at <= row and not unseen:
        watch.new_rows, watch.new_squares = watch.new_rows + 1, watch.new_squares + surprise**2
    if unseen and not watch.on_probation:
        watch.since = watch.since if watch.evidence else row
        watch.evidence = max(watch.evidence + (surprise - k.alarm_drift) / stride, 0.0)
        if watch.evidence > k.alarm:
            watch.earlier_change, watch.earlier_weight = counts.changed_at, counts.old_weight
            counts.changed_at, counts.old_weight = watch.since, LEAST_WEIGHT
            watch.evidence, watch.on_probation, watch.alarmed = 0.0, 1, 1


@inlined
def revise(watch: Any, counts: Any, k: Any, stride: int) -> None:
    """After each round."""
    if watch.on_probation and not watch.alarmed and watch.new_rows >= SHORTEST_PROBATION * stride:
        usual = max(watch.new_squares / watch.new_rows, 1.0)
        if watch.old_squares > k.contradiction * usual * watch.old_rows:
            counts.changes, watch.on_probation = counts.changes + 1, 0
        elif watch.new_rows >= LONGEST_PROBATION * stride:
            watch.on_probation = 0
            counts.changed_at, counts.old_weight = watch.earlier_change, watch.earlier_weight
    watch.alarmed = 0
    watch.old_rows = watch.old_squares = watch.new_rows = watch.new_squares = 0.0
