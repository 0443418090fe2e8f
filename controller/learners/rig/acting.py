"""The learner on the live plant: the newest readings, and the drives that it chooses for them.

Readings wait in an inbox, which is not saved, until a slice of training keeps them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners import handover
from controller.learners.rig import network, settling
from controller.learners.rig.history import Log, Timing, load_history, make_log, shortest
from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.policy import Policy, decide, saturate, within_authority
from controller.numerics.batch import batches, load, store
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import normal

INBOX_ROWS = 1024
"""A power of two, with room for the longest history and the drives in flight."""
LONGEST_GAP = 16
"""Up to this many lost states are filled in with a straight line. After more, the history starts anew."""
LONGEST_GLITCH = 2
"""In ticks. A wild reading that lasts longer is believed."""
AT_WALL = 0.08
"""A reading this near a limit, as a share of the limit's width, may be against an end stop."""
NEVER = 2**30

PROGRESS = columns(
    written=int,  # Rows ever written to the inbox, ...
    kept=int,  # ... and those of them that have been dealt with.
    decided_at=int,  # The step of the episode, in strides, that the held drives were chosen for.
    glitch=int,  # For how many ticks the readings have been wild.
    saturated=int,  # Whether the policy last wanted all of a drive.
    delay=int,
)


class Live(NamedTuple):
    inbox: Log
    progress: Record
    handover: Record
    state: Array  # Python leaves its arguments in these three, ...
    applied: Array
    in_flight: Array  # [tick, drive]
    chosen: Array  # ... and finds the drives here.
    dither: Array  # [drive]
    sums: Array  # [follow]
    trims: Array  # [follow] settling.TRIM
    tape: Array
    x: Array
    trace: Array
    raw: Array
    units: Array


def make_live(reserve: Reserve, plant: Layout, inputs: int, most_in_flight: int) -> Live:
    n, m = len(plant.periods), len(plant.drives)
    return Live(
        inbox=make_log(reserve, INBOX_ROWS, n, m),
        progress=reserve.record(PROGRESS),
        handover=reserve.record(handover.HANDOVER),
        state=reserve.array(n),
        applied=reserve.array(m),
        in_flight=reserve.array((most_in_flight, m)),
        chosen=reserve.array(m),
        dither=reserve.array(m),
        sums=reserve.array(len(plant.follows), 0, np.float32),
        trims=reserve.rows(len(plant.follows), settling.TRIM),
        tape=batches(reserve, WINDOW + 2, plant.zero + 1),
        x=batches(reserve, inputs),
        trace=batches(reserve, network.TRACE),
        raw=batches(reserve, m),
        units=batches(reserve, network.UNITS),
    )


@inlined
def _clear_integrals(live: Live) -> None:
    for i in range(len(live.sums)):
        live.sums[i] = live.trims[i].shift = live.trims[i].anchor = 0.0


@inlined
def _is_wild(live: Live, plant: Layout, leaps: Array, before: Array, ticks: int) -> bool:
    wild = False
    for i in plant.readings:
        wild |= abs(shortest(live.state[i] - before[i], plant.periods[i])) > ticks * leaps[i] > 0.0
    live.progress.glitch = live.progress.glitch + 1 if wild else 0
    return bool(0 < live.progress.glitch <= LONGEST_GLITCH)


@inlined
def _at_wall(plant: Layout, state: Array) -> bool:
    near = False
    for wall in plant.walls:
        near |= wall.side * (wall.limit - state[wall.dimension]) < AT_WALL * wall.width
    return near


@compiled
def observe(
    live: Live, plant: Layout, leaps: Array, ticks: int, known: bool, reward: float, ended: bool
) -> None:
    """Take `live.state`, `ticks` after the last one. If it is wild or not `known`, the last stands in."""
    inbox, p = live.inbox, live.progress
    last = (p.written - 1) % INBOX_ROWS
    before, age, clear = inbox.states[last], inbox.steps[last].age, inbox.steps[last].clear
    if ticks == 0 or ticks > LONGEST_GAP or p.written == 0:
        age, clear, ticks = -1, NEVER * (ticks == 0), 1
        p.decided_at, p.glitch, p.saturated = -1, 0, 0
        _clear_integrals(live)
        live.dither[:] = 0.0
    elif known and not ended:
        known = not _is_wild(live, plant, leaps, before, ticks)
    for tick in range(1, ticks + 1):
        row = p.written % INBOX_ROWS
        for i in range(len(before)):
            to_go = shortest(live.state[i] - before[i], plant.periods[i]) * (1.0 - tick / ticks)
            inbox.states[row, i] = live.state[i] - to_go if known else before[i]
        for i in range(len(live.applied)):
            inbox.drives[row, i] = live.applied[i]
        step, real = inbox.steps[row], tick == ticks
        age, clear = min(age + 1, NEVER), clear + 1 if real and known else 0
        step.age, step.ended = age, ended and real and age > 0
        step.paid = real and age > 0 and (known or ended) and not math.isnan(reward)
        step.seen, step.by_baseline = real and known, live.handover.baseline_drives
        step.reward = reward if step.paid else 0.0
        step.clear = clear = 0 if _at_wall(plant, inbox.states[row]) else min(clear, NEVER)
        p.written += 1


@inlined
def _load_newest(live: Live, plant: Layout, stride: int, delay: int) -> None:
    """Put the newest history on lane 0 of the tape, with the `delay` drives in `live.in_flight`."""
    inbox, newest = live.inbox, live.progress.written - 1
    for tick in range(delay):
        row = (newest + 1 + tick) % INBOX_ROWS
        inbox.steps[row].age = inbox.steps[newest % INBOX_ROWS].age + 1 + tick
        for i in range(len(live.chosen)):
            inbox.drives[row, i] = live.in_flight[tick, i]
    load_history(inbox, newest, Timing(stride, delay, newest + delay, INBOX_ROWS - 1), plant, live.tape, 0)


@inlined
def _trim_setpoints(live: Live, policy: Policy, plant: Layout, k: Any) -> None:
    for i in range(len(live.trims)):
        reading, setpoint, tape = plant.follows[i].reading, plant.follows[i].setpoint, live.tape
        error = shortest(tape[WINDOW, setpoint, 0] - tape[WINDOW, reading, 0], plant.periods[reading])
        most = k.most_trim * policy.scales[i].spread * (policy.noises[i] > 0.0)
        settling.integrate(live.trims[i], error, policy.noises[i], most, live.progress.saturated > 0, k)
        tape[WINDOW, setpoint, 0] += live.trims[i].shift


@inlined
def _decide(
    live: Live, policy: Policy, taps: Array, plant: Layout, k: Any, rng: Array, delay: int, explore: bool
) -> None:
    tape = live.tape
    _load_newest(live, plant, policy.style.stride, delay)
    for i in range(len(live.sums)):
        tape[WINDOW, plant.sums + i, 0] = live.sums[i]
    _trim_setpoints(live, policy, plant, k)
    decide(
        policy.weights, policy.scales, taps, plant, k, tape, WINDOW, live.x, live.trace, live.raw, live.units
    )
    for i in range(len(live.sums)):
        live.sums[i] = tape[WINDOW + 1, plant.sums + i, 0]
    live.progress.saturated = 0
    for i in range(len(live.chosen)):
        store(live.raw, i, saturate(load(live.raw, i), k))
        live.progress.saturated |= abs(live.raw[i, 0]) >= 1.0
        store(live.raw, i, within_authority(load(live.raw, i), plant.drives[i], policy.style.authority))
        if explore and policy.style.dither:  # An Ornstein-Uhlenbeck process of deviation 1.
            kick = math.sqrt(k.dither_rate * (2 - k.dither_rate)) * normal(rng)
            live.dither[i] += kick - k.dither_rate * live.dither[i]


@inlined
def _nears_limit(plant: Layout, tape: Array) -> bool:
    near = False
    for wall in plant.walls:
        level = tape[WINDOW, wall.dimension, 0]
        near |= handover.nears(wall, level, level - tape[WINDOW - handover.LOOK_AHEAD, wall.dimension, 0])
    return near


@compiled
def choose(
    live: Live, policy: Policy, taps: Array, plant: Layout, k: Any, rng: Array,
    delay: int, explore: bool, has_baseline: bool,
) -> None:  # fmt: skip
    """Write the drives for the newest reading to `live.chosen`, where a baseline's are found."""
    p, stride = live.progress, policy.style.stride
    newest = live.inbox.steps[(p.written - 1) % INBOX_ROWS]
    if newest.age:  # The plant waits for an episode's first answer, so none is in flight then.
        p.delay = delay
    if newest.age // stride != p.decided_at or newest.age == NEVER:
        p.decided_at = newest.age // stride
        _decide(live, policy, taps, plant, k, rng, delay, explore)
        if has_baseline:
            reward = newest.reward if newest.paid and not newest.ended else math.nan
            handover.revise(live.handover, policy.trust, _nears_limit(plant, live.tape), reward)
    if not has_baseline or not policy.trust.earned:
        live.handover.baseline_drives = has_baseline
    dither = explore * policy.style.dither * (k.baseline_dither if has_baseline else 1.0)
    for i in range(len(live.chosen)):
        span, drive = plant.drives[i], float(live.raw[i, 0])
        if live.handover.baseline_drives:
            drive = (live.chosen[i] - span.middle) / span.half
            _clear_integrals(live)
        live.chosen[i] = min(
            max(span.middle + span.half * (drive + dither * live.dither[i]), span.low), span.high
        )
