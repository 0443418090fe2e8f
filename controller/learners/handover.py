"""When a policy hands a plant back to the baseline: as it nears a limit, or does clearly worse.

The rig learner runs these functions compiled, and the planner's supervisor runs them as Python.
"""

import math
from typing import Any

from controller.numerics.compiling import inlined
from controller.numerics.memory import columns

LEAST_STEPS = 600
"""Before any takeover. A model of one transient can be wrong in ways that its own doubt does not show."""
SURE = 3.0
"""For a takeover, the policy's mean advantage must be this many of its standard errors."""
RUNNING_RATE = 1 / 64
"""Of the running mean reward by which a policy is compared with a baseline."""
LOOK_AHEAD = 4
"""In steps. A limit is near if the present speed would bring a reading ..."""
NEAR = 0.5
"""... within this share of the limit's width of it by then."""
PATIENCE = 32
"""For how many steps the running reward may stay under the floor and fall. A new setpoint takes fewer."""
LONGEST_WAIT = 64 * PATIENCE
STRANGE_WAIT = 2 * PATIENCE
"""For how many steps the baseline deals with an error unlike any that the model was fitted to."""

REWARDS = {
    "baseline_rows": int,  # How many paid steps a baseline has driven, ...
    "baseline_mean": float,  # ... their mean reward, ...
    "baseline_running": float,  # ... its running mean, ...
    "baseline_worst": float,  # ... and the least that this has been.
}
HANDOVER = columns(
    baseline_drives=int,
    wait=int,  # How many more steps the baseline keeps the plant.
    penalty=int,  # That wait after the last time that the policy did worse. It doubles each time.
    running=float,  # The mean reward since the policy took over, less the floor.
    worse=int,  # For how many steps it has been clearly worse.
)


@inlined
def note_baseline(rewards: Any, reward: float) -> None:
    rewards.baseline_rows += 1
    rate = 1 / rewards.baseline_rows
    rewards.baseline_mean += (reward - rewards.baseline_mean) * rate
    rewards.baseline_running += (reward - rewards.baseline_running) * max(rate, RUNNING_RATE)
    worst = rewards.baseline_worst if rate < RUNNING_RATE else rewards.baseline_running
    rewards.baseline_worst = min(worst, rewards.baseline_running)


@inlined
def floor(mean: float, worst: float) -> float:
    """What is clearly worse than a baseline: below its worst by half of what that is below its mean."""
    return worst - 0.5 * (mean - worst)


@inlined
def nears(wall: Any, level: float, travel: float) -> bool:
    """`travel` is how far the reading has moved in the last LOOK_AHEAD steps."""
    return bool(wall.side * (wall.limit - level - travel) < NEAR * wall.width and wall.side * travel > 0.0)


@inlined
def revise(h: Any, trust: Any, near_limit: bool, reward: float) -> None:
    """Once a step. `reward` is NaN if it is not known, or is that of an ending."""
    if h.baseline_drives:
        h.running, h.worse = 0.0, 0
    elif not math.isnan(reward):
        margin = reward - trust.floor
        h.running += RUNNING_RATE * (margin - h.running)
        h.worse = h.worse + 1 if margin < 0.0 and h.running < 0.0 else 0
    if h.worse > PATIENCE:
        h.wait = h.penalty = min(max(2 * h.penalty, PATIENCE), LONGEST_WAIT)
    h.wait = max(h.wait - 1, PATIENCE * near_limit)
    h.baseline_drives = h.wait > 0 or not trust.earned
