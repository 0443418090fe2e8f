"""Which taps the policy, the dynamics and the outcomes read. A history stands in for the missing speeds."""

import itertools
from collections.abc import Iterator, Sequence

from controller.learners.rig.layout import Layout
from controller.learners.rig.taps import (
    ABSOLUTE,
    CENTRE_AND_SPREAD,
    GIVEN,
    LINEAR,
    SINE,
    SQUARED,
    SQUASHED,
    Tap,
)

# Each run of lags cuts the past into stretches, and a stretch is one tap. A model is fitted to the step
# that led to the present, so its readings reach back one step less than a history does.
MODEL_READING_LAGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 31)
MODEL_DRIVE_LAGS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
POLICY_LAGS = (0, 1, 2, 4, 8, 16, 32)
START_LAGS = (0, 2, 8, 31)
HISTORY_TAPS = 40
"""About how many taps of history all readings, or all drives, share. Many sensors leave little to infer."""
ERROR_BOOSTS = (4.0, 24.0)
"""The policy sees each error squashed at these gains, so that it can be firm with small ones."""
FRICTION_BOOST = 16.0
"""The model sees each speed squashed at this gain: nearly its sign, as dry friction is."""


def _constant(plant: Layout) -> Tap:
    return Tap(plant.zero, 0, plant.zero, 0, learned=GIVEN, centre=-1.0, spread=1.0)


def _levels(plant: Layout) -> Iterator[Tap]:
    """An angle gives its sine and its cosine."""
    for i in plant.readings:
        if period := plant.periods[i]:
            for centre in (0.0, -period / 4):
                yield Tap(i, 0, plant.zero, 0, SINE, GIVEN, centre=centre, spread=period)
        else:
            yield Tap(i, 0, plant.zero, 0, learned=CENTRE_AND_SPREAD)


def _errors(plant: Layout, shape: int = LINEAR, boost: float = 1.0) -> list[Tap]:
    return [
        Tap(i, 0, j, 0, shape, boost=boost, period=plant.periods[i]) for i, j, *_ in plant.follows.tolist()
    ]


def _stretches(lags: Sequence[int], channels: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise(lags))[: max(HISTORY_TAPS // channels, 2)]


def _changes(plant: Layout, stretches: Sequence[tuple[int, int]]) -> list[Tap]:
    return [Tap(i, -near, i, -far) for near, far in stretches for i in plant.readings]


def _drives(plant: Layout, first: int, now: int, stretches: Sequence[tuple[int, int]]) -> list[Tap]:
    """Mean drives, over stretches that count back from the time `now`."""
    channels = range(first, first + len(plant.drives))
    return [
        Tap(i, now - near, i, now - far, learned=GIVEN, spread=far - near)
        for near, far in stretches
        for i in channels
    ]


def policy_taps(plant: Layout) -> list[Tap]:
    """The first are those that the summed errors add up."""
    sums = [
        Tap(plant.sums + i, 0, plant.zero, 0, learned=GIVEN, spread=1.0) for i in range(len(plant.follows))
    ]
    return [
        *(tap for boost in ERROR_BOOSTS for tap in _errors(plant, SQUASHED, boost)),
        *_errors(plant),
        *sums,
        *_levels(plant),
        *_changes(plant, _stretches(POLICY_LAGS, 2 * len(plant.readings))),
        *_drives(plant, plant.sent, 0, _stretches(POLICY_LAGS, 2 * len(plant.drives))),
        _constant(plant),
    ]


def linear_taps(plant: Layout) -> list[Tap]:
    """The first are each reading's last change, whose spread is the unit of the model's output."""
    return [
        *_changes(plant, _stretches(MODEL_READING_LAGS, len(plant.readings))),
        *_drives(plant, plant.applied, 1, _stretches(MODEL_DRIVE_LAGS, len(plant.drives))),
        *_levels(plant),
        *(tap._replace(shape=SQUASHED, boost=FRICTION_BOOST) for tap in _changes(plant, [(0, 2)])),
        *(
            Tap(plant.clock, -near, plant.clock, -far, learned=GIVEN, centre=far - near, spread=far - near)
            for near, far in itertools.pairwise(START_LAGS)
        ),
        _constant(plant),
    ]


def kernel_taps(plant: Layout) -> list[Tap]:
    """Where the plant is, how fast it moves, and what drives it."""
    return [*_levels(plant), *_changes(plant, [(0, 2)]), *_drives(plant, plant.applied, 1, [(0, 1), (1, 3)])]


def outcome_taps(plant: Layout) -> list[Tap]:
    """The usual terms of a cost, read at the state that a step led to: of errors, levels and then drives."""
    levels, drives = list(_levels(plant)), _drives(plant, plant.applied, 0, [(0, 1)])
    # Effort counts from the idle drive.
    efforts = [
        tap._replace(centre=(idle - middle) / half)
        for tap, (middle, half, idle, *_) in zip(drives, plant.drives.tolist(), strict=True)
    ]
    return [
        *(tap for shape in (ABSOLUTE, SQUARED, LINEAR) for tap in _errors(plant, shape)),
        *levels,
        *(tap._replace(shape=SQUARED) for tap in levels if tap.shape == LINEAR),
        *(tap._replace(shape=shape) for shape in (ABSOLUTE, SQUARED, LINEAR) for tap in efforts),
        _constant(plant),
    ]
