"""Notices that the plant has changed: steps keep surprising a model that had settled.

The steps from before then are stale. They still say where the rewards and endings are, but in the
dynamics they count only where there is nothing newer, and they are the first to make room.
"""

from controller.learners.base import Memory
from controller.learners.planner.dynamics import stop_at_walls
from controller.learners.planner.experience import change
from controller.learners.planner.fitting import BEGIN
from controller.learners.planner.optimism import is_exploring
from controller.learners.planner.outcomes import fine_novelty
from controller.numerics.compiling import inlined
from controller.numerics.memory import columns

USUAL = columns(
    motion=float,  # The mean size of a dimension's recent changes.
    noise=float,  # The model's, but slow to rise, since a changed plant soon passes for a noisy one.
)


@inlined
def _surprising(m: Memory, row: int, settled: bool) -> bool:
    """Whether the model's error on a step is large beside both the usual noise and the usual motion."""
    tuning, e, d = m.parameters.tuning, m.experience, m.policy.dynamics
    expected, surprising = d.scratch.outcomes[e.steps[row].action, : len(d.noise)], False
    stop_at_walls(d, expected)
    for i in range(len(expected)):
        moved, usual = change(m, row, i), m.workspace.usual[i]
        usual.motion += (abs(moved) - usual.motion) / tuning.change_memory
        rising = settled and usual.noise < d.noise[i]
        usual.noise = usual.noise + (d.noise[i] - usual.noise) / tuning.noise_memory if rising else d.noise[i]
        error = e.states[row, i] + moved - expected[i]
        surprising |= abs(error) > max(tuning.change_error * usual.noise, tuning.least_change * usual.motion)
    return surprising


@inlined
def watch_for_change(m: Memory, row: int) -> None:
    """Call it with the newest step predicted and located. Only a familiar place can show a change."""
    tuning, counts, fitting = m.parameters.tuning, m.experience.counts, m.workspace.fit.round
    settled = not is_exploring(m) and counts.seen > counts.changed_at + tuning.settling_steps
    surprising = _surprising(m, row, settled)
    if settled and fine_novelty(m) < tuning.familiar:
        counts.surprises += (surprising - counts.surprises) / tuning.change_memory
    if counts.surprises > tuning.change_share:
        counts.changed_at = max(counts.seen - int(tuning.change_share * tuning.change_memory), 0)
        counts.changes, counts.surprises = counts.changes + 1, 0.0
        fitting.stage, fitting.outdated = BEGIN, 1
