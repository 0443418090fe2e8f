"""Where rollouts start: from kept steps, with new setpoints and loads, or from where the last ones ended."""

from controller.learners.rig.dynamics import pace
from controller.learners.rig.experience import Experience
from controller.learners.rig.history import Timing, load_history
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.rollouts import HORIZON, Rollouts
from controller.learners.rig.scaling import level_scale
from controller.learners.rig.taps import FURTHEST, RESOLUTION, blend_scale
from controller.learners.rig.workspace import Parameters, Workspace
from controller.numerics.batch import LANES, copy, fill, load, store
from controller.numerics.compiling import compiled, inlined
from controller.numerics.rng import below, normal, uniform

SETPOINT_SPREADS = 1.5
"""New setpoints cover those that were seen, and this many deviations of their reading each way."""
DRIVE_SCALE_RATE = 0.05


@compiled
def go_on(r: Rollouts) -> None:
    """Every lane starts where it ended."""
    for t in range(WINDOW + 1):
        copy(r.tape[HORIZON + t], r.tape[t])
    store(r.weights, 0, load(r.weights, HORIZON))


@compiled
def start_at(p: Parameters, e: Experience, w: Workspace, row: int, lane: int) -> None:
    timing = Timing(w.dynamics.shape.stride, e.counts.delay, e.counts.rows - 1, -1)
    load_history(e.log, row, timing, p.plant, w.rollouts.tape, lane)


@inlined
def _may_go_on(p: Parameters, w: Workspace, lane: int) -> bool:
    """Whether a lane is likely not to have ended, and is still where the data are."""
    tape, k = w.rollouts.tape, p.tuning
    sound = w.rollouts.weights[0, lane] > 0.5 * k.discount**HORIZON
    for n in range(len(p.plant.readings)):
        i = p.plant.readings[n]
        level, scale = tape[WINDOW, i, lane], level_scale(p, w, i)
        near = abs(level - scale.centre) <= FURTHEST * (scale.spread + RESOLUTION * abs(scale.centre))
        sound &= near or p.plant.periods[i] > 0
        sound &= abs(level - tape[WINDOW - 1, i, lane]) <= k.fastest * pace(w.dynamics, n)
    for wall in p.plant.walls:
        sound &= wall.side * (wall.limit - tape[WINDOW, wall.dimension, lane]) > 0.0
    return bool(sound)


@inlined
def _draw_setpoints(p: Parameters, e: Experience, w: Workspace, lane: int) -> None:
    for i in range(len(p.plant.follows)):
        follow = p.plant.follows[i]
        scale = level_scale(p, w, follow.reading)
        low = max(min(e.setpoints[i].low, scale.centre - SETPOINT_SPREADS * scale.spread), follow.low)
        high = min(max(e.setpoints[i].high, scale.centre + SETPOINT_SPREADS * scale.spread), follow.high)
        w.rollouts.tape[WINDOW, follow.setpoint, lane] = low + (high - low) * uniform(w.rng)


@compiled
def start(p: Parameters, e: Experience, w: Workspace, going_on: float) -> None:
    """Each lane goes on with the chance `going_on`, or else starts from a kept step."""
    r, k, rng, rows = w.rollouts, p.tuning, w.rng, e.counts.rows
    go_on(r)
    for lane in range(LANES):
        if uniform(rng) < going_on and _may_go_on(p, w, lane):
            continue
        row = rows - 1 if uniform(rng) < k.start_now else below(rng, rows)
        start_at(p, e, w, row - e.log.steps[row].age * (uniform(rng) < k.start_first), lane)
        undisturbed = len(p.plant.follows) > 0 and uniform(rng) < k.calm_share
        r.roughness[0, lane] = roughness = 0.0 if undisturbed else uniform(rng) ** k.roughness_power
        for i in range(len(r.offsets)):
            r.offsets[i, lane] = k.drive_offset * r.drive_scales[i].spread * roughness * normal(rng)
        if uniform(rng) < k.new_setpoint:
            _draw_setpoints(p, e, w, lane)
    store(r.weights, 0, 1.0)
    for i in range(0 if going_on else len(r.offsets)):
        drive = load(r.tape, WINDOW, p.plant.applied + i) - load(r.tape, WINDOW - 1, p.plant.applied + i)
        blend_scale(r.drive_scales[i], drive, True, DRIVE_SCALE_RATE)


@compiled
def calm(r: Rollouts) -> None:
    """Take every disturbance off the drives."""
    fill(r.offsets, 0.0)
    fill(r.roughness, 0.0)
