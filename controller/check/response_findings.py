"""The finding on whether the plant responds to its actions."""

from collections.abc import Iterable, Sequence

import numpy as np

from controller.check.finding import FAIL, OK, SKIPPED, WARN, Finding, label
from controller.check.moving import Motion
from controller.check.plan import Plan
from controller.check.response import sensed
from protocol.controller_session import Reading
from protocol.messages import FAULTED, LAST, WATCHDOG
from protocol.spec import Spec

NAME = "response"
UNSURE = "could not tell"
# A plant's tick and its episodes are all that it says of how slow it is. So it is given this many ticks, ...
_ENOUGH_TICKS = 400
_ENOUGH_WITH_AN_EPISODE = 200  # ... or this many, if they hold a whole episode.
_CREEP = 0.1  # Of a dimension's range: a steady change that is smaller may be a slow response just beginning.


def response(spec: Spec, motion: Motion, plan: Plan) -> Finding:
    ticks, silent = len(motion.steps), [i for i, found in enumerate(motion.responses) if not found]
    if not silent:
        responding = _labels(spec, sorted(set().union(*motion.responses)))
        return Finding(NAME, OK, f"{responding} followed the {'drive' if spec.drives else 'action'}s")
    if spec.states == 1 or spec.actions == 1:
        return Finding(NAME, SKIPPED, "it has only one state, or only one action")
    inputs = _labels(spec, [spec.dimensions + i for i in silent]) if spec.drives else "the actions"
    if doubt := _doubt(spec, motion, plan):
        return Finding(NAME, WARN, f"{UNSURE}: no response to {inputs} showed in {ticks:,} ticks", doubt)
    cause = (
        "the actuator or the sensor is not connected: check the motor's power, its wiring and its driver's "
        "enable pin. If the plant is only very slow, raise --duration"
    )
    if spec.drives and plan.strength < 1:
        cause += f"; if it needs over {plan.strength:.0%} of its drive to move, raise --strength"
    return Finding(NAME, FAIL, f"the state did not respond to {inputs} in {ticks:,} ticks", cause)


def _labels(spec: Spec, indices: Iterable[int]) -> str:
    return ", ".join(label(spec, index) for index in indices)


def _doubt(spec: Spec, motion: Motion, plan: Plan) -> str | None:
    """Why a sound plant might have shown no response."""
    readings = [sample.reading for sample in motion.samples]
    if len(set(plan.actions)) == 1:
        return "that takes two actions to compare; give --action again"
    if motion.stuck:
        return "the states stopped too soon"
    if motion.cornered is not None:
        return f"{label(spec, motion.cornered)} neared its limit, and a reset did not bring it back"
    whole_episode = any(
        reading.flags & LAST and not reading.flags & (WATCHDOG | FAULTED) for reading in readings
    )
    if len(motion.steps) < (_ENOUGH_WITH_AN_EPISODE if whole_episode else _ENOUGH_TICKS):
        return f"a slow plant may need {_ENOUGH_TICKS} ticks; raise --duration"
    if not whole_episode and (index := _creeping(spec, readings)) is not None:
        return f"{label(spec, index)} creeps steadily, as a drift or a slow response would; raise --duration"
    return None


def _creeping(spec: Spec, readings: Sequence[Reading]) -> int | None:
    episode = readings[max(i for i, reading in enumerate(readings) if not reading.steps) :]
    for i in sensed(spec, readings) if spec.low else ():
        series = np.array([reading.state[i] for reading in episode])
        travel = np.ptp([reading.state[i] for reading in readings])
        if np.ptp(series) and travel < _CREEP * (spec.high[i] - spec.low[i]):
            trend = np.corrcoef(series, np.arange(len(series)))[0, 1]
            if trend**2 > 0.5:  # A straight line explains most of it.
                return i
    return None
