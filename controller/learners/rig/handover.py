"""When the policy hands a plant back to the baseline: as it nears a limit, or does clearly worse."""

from typing import Any

from controller.learners.rig.experience import RUNNING_RATE
from controller.learners.rig.layout import WINDOW, Layout
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, columns

LOOK_AHEAD = 4
"""In steps. A limit is near if the present speed would bring a reading ..."""
NEAR = 0.5
"""... within this share of the limit's width of it by then."""
PATIENCE = 32
"""For how many steps the running reward may stay under the floor and fall. A new setpoint takes fewer."""
LONGEST_WAIT = 64 * PATIENCE

HANDOVER = columns(
    baseline_drives=int,
    wait=int,  # How many more steps the baseline keeps the plant.
    penalty=int,  # That wait after the last time that the policy did worse. It doubles each time.
    running=float,  # The mean reward since the policy took over, less the floor.
    worse=int,  # For how many steps it has been clearly worse.
)


@inlined
def floor(counts: Any) -> float:
    """As far below the baseline's worst stretch as half of that is below its mean."""
    return float(counts.baseline_worst - 0.5 * (counts.baseline_mean - counts.baseline_worst))


@inlined
def _nears_limit(plant: Layout, tape: Array) -> bool:
    near = False
    for wall in plant.walls:
        level = tape[WINDOW, wall.dimension, 0]
        ahead = level + (level - tape[WINDOW - LOOK_AHEAD, wall.dimension, 0])
        near |= wall.side * (wall.limit - ahead) < NEAR * wall.width and wall.side * (ahead - level) > 0.0
    return near


@inlined
def revise(h: Any, trust: Any, plant: Layout, tape: Array, newest: Any) -> None:
    """Once a step, with the newest history on lane 0 of `tape`."""
    if h.baseline_drives:
        h.running, h.worse = 0.0, 0
    elif newest.paid and not newest.ended:
        margin = newest.reward - trust.floor
        h.running += RUNNING_RATE * (margin - h.running)
        h.worse = h.worse + 1 if margin < 0.0 and h.running < 0.0 else 0
    if h.worse > PATIENCE:
        h.wait = h.penalty = min(max(2 * h.penalty, PATIENCE), LONGEST_WAIT)
    h.wait = max(h.wait - 1, PATIENCE * _nears_limit(plant, tape))
    h.baseline_drives = h.wait > 0 or not trust.earned
