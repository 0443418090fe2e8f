"""Where a log's episodes begin, how many steps lie between its lines, and how long a step is."""

import math

import numpy as np

from controller.logs.columns import Layout, time_unit
from controller.logs.samples import Samples
from controller.numerics.memory import Array
from protocol.errors import UsageError
from protocol.text import plain

LONGEST_GAP = 100
"""In steps. After a longer pause, a new episode begins."""
_LATE = 1.5  # A line this many usual intervals after the last shows that some were lost.
_UNITS = 1.0, 1e-3, 1e-6


def steps_and_period(samples: Samples, layout: Layout, expected: float | None) -> tuple[Array, float | None]:
    """The steps before each line, which are 0 at an episode's start, and their length in seconds if known.

    A clock that names no unit is taken to count in the one that is nearest to the `expected` step.
    """
    others, period = layout.others, None
    # In a recording's own table the clock is the controller's, which a simulated plant need not follow.
    clock = None if layout.applied and "step" in others else others.get("time")
    steps = np.where(samples.after_header & ("episode" not in others), 0, samples.steps)
    if clock:
        intervals = np.diff(samples.written(clock))
        if not (intervals > 0).any():
            raise UsageError(f"its {plain(clock.title)} never rises; to do without it, add --column time=")
        on_time = intervals <= _LATE * np.median(intervals[intervals > 0])
        usual = float(intervals[on_time & (intervals >= 0)].mean())  # The clock may be coarser than this.
        steps = np.where(on_time, intervals >= 0, np.round(intervals / usual))
        unit = 1.0 if samples.tells_the_time else time_unit(clock)
        periods = [usual * abs(unit) for unit in ((unit,) if unit else _UNITS if expected else _UNITS[:1])]
        period = min(periods, key=lambda period: abs(math.log(period / (expected or 1.0))))
    if "step" in others:
        steps = np.round(np.diff(samples.written(others["step"])))
    steps = np.where((steps > 0) & (steps <= LONGEST_GAP), steps, 0)
    if "episode" in others:
        steps[samples.changes(others["episode"])] = 0
    return np.concatenate(([0], steps)).astype(int), period
