"""Noticing that the plant has changed.

Steps that the model has not yet seen feed a CUSUM test (Page 1954) on its errors. On an alarm, the steps
before the errors began lose nearly all their weight. They win it back if the next model still explains them.
"""

from typing import Any

from controller.numerics.compiling import inlined
from controller.numerics.memory import columns

LEAST_WEIGHT = 1e-3
MOST_SURPRISE = 5.0
"""In deviations. One step counts for no more, so that no single knock raises the alarm."""
CONFIRMED_AFTER, CONFIRMED_BELOW = 100, 0.05
"""A change is confirmed if, so many steps on, the old ones have less than this weight."""

WATCH = columns(
    evidence=float,
    since=int,  # The row from which it has been building.
    unconfirmed=int,  # Whether there has been an alarm that is not yet borne out.
    alarmed=int,  # Whether there has been one in this round.
    old_rows=float,  # Over a round: the rows from before the change, and their squared errors, ...
    old_squares=float,
    new_rows=float,  # ... and the same for those since.
    new_squares=float,
)


@inlined
def weight(counts: Any, row: int) -> float:
    return float(counts.old_weight) if row < counts.changed_at else 1.0


@inlined
def note(
    watch: Any, counts: Any, k: Any, row: int, unseen: bool, error: float, surprise: float, stride: int
) -> None:
    """Both `error` and `surprise` are in deviations: of the noise, and of that with the model's own doubt."""
    square = min(error, MOST_SURPRISE) ** 2
    if row < counts.changed_at:
        watch.old_rows, watch.old_squares = watch.old_rows + 1, watch.old_squares + square
    elif not unseen:
        watch.new_rows, watch.new_squares = watch.new_rows + 1, watch.new_squares + square
    if unseen:
        watch.since = watch.since if watch.evidence else row
        watch.evidence = max(watch.evidence + (min(surprise, MOST_SURPRISE) - k.alarm_drift) / stride, 0.0)
        if watch.evidence > k.alarm:
            counts.changed_at, counts.old_weight = watch.since, LEAST_WEIGHT
            watch.evidence, watch.unconfirmed, watch.alarmed = 0.0, 1, 1


@inlined
def revise(watch: Any, counts: Any, stride: int) -> None:
    """After each round: weigh the old steps by how well they were explained, beside the new ones."""
    if watch.new_rows > 0.0 and watch.old_squares > 0.0 and not watch.alarmed:
        ratio = watch.new_squares / watch.new_rows * watch.old_rows / watch.old_squares
        counts.old_weight = min(max(ratio**3, LEAST_WEIGHT), 1.0)
        if watch.unconfirmed and watch.new_rows > CONFIRMED_AFTER * stride:
            watch.unconfirmed = 0
            counts.changes += counts.old_weight < CONFIRMED_BELOW
    watch.alarmed = 0
    watch.old_rows = watch.old_squares = watch.new_rows = watch.new_squares = 0.0
