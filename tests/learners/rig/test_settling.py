"""Settling on a setpoint, and the budget for travel that a PID in the model sets."""

import numpy as np
import pytest

from benchmarks.rigs.plants import SpringCart
from controller import make_learner
from controller.learners.rig import settling
from controller.learners.rig.tuning import Tuning
from controller.numerics.compiling import as_python
from controller.numerics.memory import Reserve
from sim_plant.tasks.pid import pid_episodes
from sim_plant.tasks.rigs import Flywheel
from tests.learners.rig.driving import episode, figures
from tests.learning import SEED

NOISE, MOST = 0.01, 0.5


def shift_after(errors, saturated=False):
    trim = Reserve(1).record(settling.TRIM)
    for error in errors:
        as_python(settling.integrate)(trim, error, NOISE, MOST, saturated, Tuning())
    return float(trim.shift)


def test_a_step_that_is_being_closed_does_not_wind_the_trim_up():
    assert shift_after(0.9 ** np.arange(28)) == 0
    assert shift_after(np.ones(500), saturated=True) == 0


@pytest.mark.parametrize("error", [NOISE / 2, -NOISE / 2, 1.0, -1.0])
def test_an_error_that_stays_is_trimmed_up_to_a_bound(error):
    assert 0 < shift_after(np.full(40, error)) * np.sign(error) < MOST
    assert shift_after(np.full(6000, error)) == MOST * np.sign(error)


@pytest.fixture(scope="module")
def flywheel():
    learner = make_learner(Flywheel().spec, settings={"slices": 24}, seed=SEED)
    figures(learner, Flywheel(), 3, SEED)
    return learner


def test_a_frozen_policy_takes_out_a_load_that_it_never_met(flywheel):
    class Braked(Flywheel):
        setpoint_ranges = ((800.0, 800.001),)

        def move(self, dt, drives):
            super().move(dt, [drives[0] - 0.2])

    steps = episode(flywheel, Braked(), SEED, learning=False)
    assert abs(np.mean([speed - wanted for (speed, wanted), *_ in steps[-60:]])) < Flywheel.sensor_noise / 2


def test_nothing_pulls_to_the_setpoint_if_the_reward_peaks_elsewhere(flywheel):
    def below(step, reading):
        speed, wanted = reading[0]
        return (*reading[:3], -abs(speed - wanted + 100) / 1000, reading[4])

    learner = make_learner(Flywheel().spec, settings={"slices": 24}, seed=SEED)
    figures(learner, Flywheel(), 2, SEED, spoil=below)
    assert flywheel.memory.policy.noises[0] > 0 and learner.memory.policy.noises[0] == 0


def test_on_a_plant_that_rings_it_keeps_to_about_a_pids_travel():
    ours = figures(make_learner(SpringCart().spec, seed=SEED), SpringCart(), 8, SEED)
    theirs = pid_episodes(SpringCart(), 8, SEED)
    error, _, travel = np.sum(ours[-2:], axis=0)[:3] / np.sum(theirs[-2:], axis=0)[:3]
    assert error < 1.3 and travel < 1.5
