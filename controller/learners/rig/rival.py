"""A PID that is tuned in the model, and the budget for travel that it sets.

A policy can buy a quick response with travel where no PID can, as on a plant that rings. While it has less
error than this PID but more travel, the price on travel rises, until it is the better at both.

The PID is tuned by antithetic evolution strategies: each pair of lanes shares a start, and tries the same
random change of the gains in both directions. The policy is then played from those starts.
"""

import math
from typing import Any, NamedTuple

from controller.learners.rig.layout import WINDOW, Layout
from controller.learners.rig.rollouts import HORIZON, Rollouts, normals, travel
from controller.learners.rig.taps import FURTHEST, difference
from controller.numerics.batch import LANES, add_to, batches, clip, exp, fill, load, minimum, store, total
from controller.numerics.compiling import compiled
from controller.numerics.memory import Array, Record, Reserve, columns

PROPORTIONAL, INTEGRAL, DERIVATIVE, LAG = range(4)
FIRST_GAINS = (1.0, 0.25 / HORIZON, HORIZON / 8, 2.0)
"""In steps, and in full drives for the distance that a full drive covers in a rollout."""
NUDGE, TUNING_RATE, WIDEST = 0.2, 0.3, 8.0
"""In the logarithm of a gain: the deviation of a change, that of a step, and the most that it may wander."""
RATE = 0.15
"""At which the running figures, and the price, follow each round."""
BUDGET = 0.85
"""The share of the PID's travel that the policy may use. The rest allows for the model's errors."""
HOPELESS = 3.0
"""A PID with this many times the policy's error sets no budget."""
MOST_SMOOTHING = 8.0
"""The price on travel rises to at most this many times what it was."""
SHARP = 1e6
"""It makes a step out of a ramp."""
ERROR, TRAVEL, COST = range(3)

STANDING = columns(pid_error=float, pid_travel=float, error=float, travel=float)


class Rival(NamedTuple):
    responses: Array  # [loop] how far a full drive moves its reading in a rollout, with its sign
    logs: Array  # [loop, term] of the gains, to the first ones
    nudges: Array  # [loop, term] each lane's change of those, in deviations
    gains: Array  # [loop, term]
    integrals: Array  # [loop]
    speeds: Array  # [loop] filtered
    totals: Array  # [ERROR..COST] of the run under way
    standing: Record  # Running means of error and travel.


def make_rival(reserve: Reserve, plant: Layout) -> Rival:
    """Each drive holds the setpoint of its own number. Unless they pair off so, there is no PID."""
    loops = len(plant.drives) if len(plant.drives) == len(plant.follows) else 0
    return Rival(
        responses=reserve.array(loops),
        logs=reserve.array((loops, len(FIRST_GAINS))),
        nudges=batches(reserve, loops, len(FIRST_GAINS)),
        gains=batches(reserve, loops, len(FIRST_GAINS)),
        integrals=batches(reserve, loops),
        speeds=batches(reserve, loops),
        totals=batches(reserve, 3),
        standing=reserve.record(STANDING),
    )


@compiled
def note_responses(v: Rival, r: Rollouts, plant: Layout) -> None:
    """After rollouts at full drive."""
    for i in range(len(v.responses)):
        reading = plant.follows[i].reading
        moved = load(r.tape, WINDOW + HORIZON, reading) - load(r.tape, WINDOW, reading)
        response = total(moved * load(r.offsets, i)) / LANES
        if math.isfinite(response):
            v.responses[i] += RATE * (response - v.responses[i])


@compiled
def _pair(rows: Array, sign: float) -> None:
    """Each odd lane takes the value of the lane before it, times `sign`."""
    for row in range(len(rows)):
        for lane in range(0, rows.shape[1], 2):
            rows[row, lane + 1] = sign * rows[row, lane]


@compiled
def begin(v: Rival, r: Rollouts, plant: Layout, noise: Array, rng: Array) -> None:
    """Pair the lanes that have just been started, and give each its gains."""
    fill(v.totals, 0.0)
    fill(v.speeds, 0.0)
    for t in range(len(r.tape) - HORIZON):
        _pair(r.tape[t], 1.0)
    for i in range(len(v.responses)):
        sent, nudges = plant.sent + i, v.nudges[i]
        store(v.integrals, i, load(r.tape, WINDOW, sent) - load(r.tape, WINDOW - 1, sent))
        for term in range(len(nudges)):
            store(nudges, term, normals(noise, rng))
        _pair(nudges, -1.0)
        for term in range(len(nudges)):
            unit = FIRST_GAINS[term] / (1.0 if term == LAG else v.responses[i] or math.inf)
            store(v.gains, i, term, unit * exp(v.logs[i, term] + NUDGE * load(nudges, term)))


@compiled
def decide(v: Rival, taps: Array, plant: Layout, tape: Array, t: int, drives: Array) -> None:
    """Its D term is filtered and acts on the reading, and its I term stops while the drive is saturated."""
    for i in range(len(v.responses)):
        reading, gains, error = plant.follows[i].reading, v.gains[i], -difference(taps[i], tape, t)
        speed = load(tape, t, reading) - load(tape, t - 1, reading)
        add_to(v.speeds, i, (speed - load(v.speeds, i)) / (1 + load(gains, LAG)))
        damping = load(gains, DERIVATIVE) * load(v.speeds, i)
        wanted = load(gains, PROPORTIONAL) * error + load(v.integrals, i) - damping
        store(drives, i, clip(wanted, 1.0))
        free = 1 - minimum(abs(wanted - load(drives, i)) * SHARP, 1.0)
        store(v.integrals, i, clip(load(v.integrals, i) + free * load(gains, INTEGRAL) * error, 1.0))


@compiled
def follow(v: Rival, taps: Array, scales: Array, plant: Layout, tape: Array, t: int) -> None:
    """After the step from row t. Errors are in their spreads."""
    for i in range(len(v.responses)):
        error = abs(difference(taps[i], tape, t + 1)) / (scales[i].spread or 1.0)
        add_to(v.totals, ERROR, minimum(error, FURTHEST))
        add_to(v.totals, TRAVEL, 0.5 * abs(travel(tape, t, plant.sent + i)))


@compiled
def tune(v: Rival, k: Any) -> None:
    """After the PID's run. The better lane of each pair stands for it, since the other may be unstable."""
    store(v.totals, COST, load(v.totals, ERROR) + k.travel_price * load(v.totals, TRAVEL))
    costs, usual = v.totals[COST], total(load(v.totals, COST)) / LANES
    error = moved = squares = 0.0
    for lane in range(0, LANES, 2):
        better = lane + (costs[lane + 1] < costs[lane])
        error, moved = error + 2 * v.totals[ERROR, better], moved + 2 * v.totals[TRAVEL, better]
        costs[lane] = saving = min(max(costs[lane + 1] - costs[lane], -usual), usual)
        squares += saving * saving
    if not 0.0 < squares < math.inf:
        return
    v.standing.pid_error += RATE * (error - v.standing.pid_error)
    v.standing.pid_travel += RATE * (moved - v.standing.pid_travel)
    for i in range(len(v.responses)):
        for term in range(v.logs.shape[1]):
            slope = 0.0
            for lane in range(0, LANES, 2):
                slope += costs[lane] * v.nudges[i, term, lane]
            step = TUNING_RATE * slope / math.sqrt(squares * LANES / 2)
            v.logs[i, term] = min(max(v.logs[i, term] + step, -WIDEST), WIDEST)


@compiled
def revise_price(v: Rival, gauge: Any) -> None:
    """After the policy's run."""
    s, error, moved = v.standing, total(load(v.totals, ERROR)), total(load(v.totals, TRAVEL))
    if not math.isfinite(error + moved):
        return
    s.error += RATE * (error - s.error)
    s.travel += RATE * (moved - s.travel)
    if min(s.error, s.pid_error, s.pid_travel) > 0.0:
        lead = s.pid_error / s.error
        rise = max(min(s.travel / (BUDGET * s.pid_travel), lead, HOPELESS / lead), 0.5)
        gauge.smoothing = min(max(gauge.smoothing * rise**RATE, 1.0), MOST_SMOOTHING)
