"""Whether the policy would do better than the baseline, which the model cannot run.

Rollouts of the policy start from steps that the baseline drove, and meet the setpoints that it met. Their
rewards are set against those that it really earned. Each lane has its own draw of the model, so where there
are no data they scatter, and the test fails.
"""

import math

from controller.learners.handover import LEAST_STEPS, SURE
from controller.learners.rig.experience import Experience
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.outcomes import REWARD
from controller.learners.rig.policy import Policy
from controller.learners.rig.starts import calm, start_at
from controller.learners.rig.workspace import Parameters, Workspace
from controller.numerics.batch import LANES, store
from controller.numerics.compiling import compiled, inlined
from controller.numerics.rng import below

TRIES = 16
"""At finding a kept step that the baseline drove."""
PASSES = 4
"""The policy takes over once it has passed this many audits in a row."""


@inlined
def is_due(e: Experience, policy: Policy) -> bool:
    enough = e.counts.seen >= LEAST_STEPS * policy.style.stride
    return bool(e.counts.baseline_rows and enough and policy.trust.passes < PASSES)


@compiled
def begin(p: Parameters, e: Experience, w: Workspace) -> None:
    for lane in range(LANES):
        for _ in range(TRIES):
            row = below(w.rng, e.counts.rows)
            if e.log.steps[row].by_baseline:
                break
        start_at(p, e, w, row, lane)
        w.audit[lane].row, w.audit[lane].advantage = row, 0.0
    calm(w.rollouts)
    store(w.rollouts.weights, 0, 1.0)


@compiled
def follow(p: Parameters, e: Experience, w: Workspace, step: int) -> None:
    """After a step. A lane's row becomes 0 where the baseline's record ends."""
    r, stride, steps = w.rollouts, w.dynamics.shape.stride, e.log.steps
    for lane in range(LANES):
        a = w.audit[lane]
        row = a.row + stride
        if a.row and row < e.counts.rows and steps[row].age >= stride and steps[row].by_baseline:
            a.row = row
            coming = row + stride if row + stride < e.counts.rows else row
            for pair in p.plant.follows:  # A rollout holds its setpoints, so each is set a step ahead.
                r.tape[WINDOW + step + 1, pair.setpoint, lane] = e.log.states[coming, pair.setpoint]
            if steps[row].paid and not steps[row].ended:
                a.advantage += (r.outcome[step, REWARD, lane] - steps[row].reward) / r.gauge.unit
            a.advantage -= (1 - r.going[step, lane]) * p.tuning.crash_price
        else:
            a.row = 0


@compiled
def conclude(policy: Policy, w: Workspace) -> None:
    mean = squares = 0.0
    for a in w.audit:
        mean, squares = mean + a.advantage / LANES, squares + a.advantage**2 / LANES
    passed = mean > SURE * math.sqrt(max(squares - mean * mean, 0.0) / LANES)
    policy.trust.passes = policy.trust.passes + 1 if passed else 0
    policy.trust.earned = policy.trust.passes >= PASSES
