"""The hand-written backpropagation, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from controller.learners.rig.rollouts import HORIZON
from controller.learners.rig.training import STEPS_A_SLICE
from sim_plant import load_task
from tests.learners.rig.driving import tuned
from tests.learning import drive

# With these, nothing cuts a gradient or adds to it, and the critic's values are 0.
EXACT = {
    "steepest": 1e9,
    "saturation_price": 0.0,
    "overdrive": 1.0,
    "value_scale": 1e-9,
}


@pytest.mark.parametrize("task", ["ball-beam", "furuta", "gym:Pendulum-v1"])
def test_the_policys_gradient_is_that_of_the_imagined_return(task):
    plant = load_task(task)
    low, high = (
        [end if i in plant.spec.wraps else sign * np.inf for i, end in enumerate(ends)]
        for ends, sign in ((plant.spec.low, -1), (plant.spec.high, 1))
    )
    spec = replace(plant.spec, low=low, high=high, limits=())  # Passing a limit has no gradient.
    learner = tuned(spec, {"slices": 12, "dither": 1}, policy_rate=0.0, least_policy_rate=0.0, **EXACT)
    drive(learner, plant, 250)
    w, random = learner.memory.workspace, np.random.default_rng(0)
    w.actor.weights[:] += random.normal(0, 0.01, w.actor.weights.shape)
    seed, drive_scales = w.rng.copy(), w.rollouts.drive_scales.copy()

    def play(steps):
        w.rng[:], w.rollouts.drive_scales[:], w.actor.gradient[:] = seed, drive_scales, 0.0
        w.schedule.job = w.schedule.step = w.schedule.fit_slices = w.schedule.candidate_return = 0
        w.fit.progress.stride = w.dynamics.shape.stride
        learner.plan(steps // STEPS_A_SLICE)
        return w.schedule.candidate_return

    play(2 * HORIZON)
    weights, gradient = w.actor.weights.copy(), w.actor.gradient.astype(float)
    for part in np.array_split(np.arange(len(weights)), 4):  # So that no layer hides behind another.
        direction = np.zeros_like(gradient)
        direction[part] = gradient[part] / np.linalg.norm(gradient[part])
        slope, returns = (gradient * direction).sum(), []
        nudge = min(0.5 / slope, 0.02)
        for sign in (1, -1):
            w.actor.weights[:] = weights + sign * nudge * direction
            returns.append(play(HORIZON))
        assert (returns[0] - returns[1]) / (2 * nudge) == pytest.approx(slope, rel=0.1)
