"""What the rig learner learns, on short runs. benchmarks/rigs has the long ones."""

import itertools
import math

import numpy as np
import pytest

from controller import make_learner
from protocol import Spec
from sim_plant.tasks.pid import Pid, pid_episodes
from sim_plant.tasks.rigs import Flywheel, Furuta, Servo
from tests.learners.rig.driving import episode, figures
from tests.learners.test_learners import allocations
from tests.learning import SEED, Stick, drive

HALF = {"slices": 24}


def error_ratio(rig, learner, episodes, **options):
    """Of the last two episodes, to the tuned PID's."""
    ours, theirs = figures(learner, rig(), episodes, SEED, **options), pid_episodes(rig(), episodes, SEED)
    return np.sum(ours[-2:], axis=0)[0] / np.sum(theirs[-2:], axis=0)[0]


def test_it_matches_a_tuned_pid_in_a_few_episodes():
    assert error_ratio(Servo, make_learner(Servo().spec, seed=SEED), 4) < 1.25


def test_it_swings_a_pendulum_up_from_two_encoders():
    learner, plant = make_learner(Furuta().spec, seed=SEED), Furuta()
    held = (
        episode(learner, plant, SEED + n) and plant.figures().settled_error < plant.held_below
        for n in range(5)
    )
    assert any(held)


def test_it_learns_from_endings_alone():
    class Driven(Stick):
        spec = Spec("stick", low=[-math.inf] * 2, high=[math.inf] * 2, drives=[(-1, 1)])

        seeds = itertools.count(1000 * SEED)

        def reset(self, *, seed=None):
            return super().reset(seed=next(self.seeds))

        def step(self, action):
            return super().step(action[0] + 1)

    steps = drive(make_learner(Driven.spec, seed=SEED), Driven(), 800, SEED)
    falls = np.flatnonzero([terminated for *_, terminated in steps])
    assert falls[0] < 150 and np.diff([*falls, len(steps)]).max() > 300


@pytest.mark.parametrize(
    "spoil",
    [
        lambda n, r: (r[0], r[1], r[2], 65535.0, r[4]) if n == 100 else r,
        lambda n, r: ((1e6, r[0][1]), *r[1:]) if n == 100 else r,
        lambda n, r: (None, *r[1:3], math.nan, r[4]) if n % 9 == 4 else r,
    ],
    ids=["a wild reward", "a wild reading", "lost states"],
)
def test_bad_samples_cost_little(spoil):
    learner, plant = make_learner(Flywheel().spec, settings=HALF, seed=SEED), Flywheel()
    episode(learner, plant, SEED)
    episode(learner, plant, spoil=spoil)
    ours, theirs = figures(learner, plant, 2, None), pid_episodes(Flywheel(), 4, SEED)[2:]
    assert np.sum(ours, axis=0)[0] < 1.3 * np.sum(theirs, axis=0)[0]
    assert learner.changes == 0


def test_it_notices_a_change_and_learns_the_new_plant():
    class Worn(Flywheel):
        good_episodes = 3

    learner = make_learner(Worn().spec, settings=HALF, seed=SEED)
    assert error_ratio(Worn, learner, 7) < 1.3
    assert learner.changes == 1


def weak_pid(rig):
    pid = Pid(rig.pid.scaled(1 / 3), rig.span, rig.start[0])
    return lambda state: (min(max(pid.drive(*state), -1.0), 1.0),)


@pytest.fixture(scope="module")
def taken_over():
    """The arrays of a learner that has started from a weak PID, and who drove each of its steps."""
    learner, plant = make_learner(Servo().spec, seed=SEED), Servo()
    steps = [step for n in range(3) for step in episode(learner, plant, SEED + n, baseline=weak_pid(plant))]
    return learner.arrays(), [by_baseline for *_, by_baseline in steps]


def test_a_baseline_drives_first_and_the_learner_takes_over(taken_over):
    assert all(taken_over[1][:600]) and not any(taken_over[1][-300:-200] + taken_over[1][-100:])


def test_the_baseline_gets_the_first_step_of_an_unmet_size_and_not_the_next(taken_over):
    class Far(Servo):
        setpoint_ranges = ((-1.5, -1.5 + 1e-6),)

    learner, plant = make_learner(Servo().spec, settings=HALF), Far()
    learner.restore(taken_over[0])
    learner.memory.experience.errors["low"] = -0.1
    first, second = (episode(learner, plant, SEED, baseline=weak_pid(plant)) for _ in range(2))
    assert all(step[-1] for step in first[1:60]) and not any(step[-1] for step in second[:10])


@pytest.mark.parametrize("fault", ["runs at a limit", "does nothing"])
def test_a_policy_that_goes_wrong_hands_back(fault, taken_over):
    class Far(Servo):
        steps, setpoint_ranges = 800, ((2.0, 2.0 + 1e-6),)

    learner, plant = make_learner(Servo().spec, settings=HALF), Far()
    learner.restore(taken_over[0])
    weights = learner.memory.policy.weights
    weights[:] = 0.0
    constant = np.flatnonzero(learner.memory.parameters.taps.policy["centre"] == -1)[0]
    weights[-1, constant] = 0.6 * (fault == "runs at a limit")
    steps = episode(learner, plant, SEED, learning=False, baseline=weak_pid(plant))
    assert not steps[0][-1] and any(by_baseline for *_, by_baseline in steps)
    assert plant.figures().stops == 0


def test_it_does_not_take_over_from_a_baseline_that_taught_it_nothing():
    class Still(Servo):
        steps, setpoint_ranges = 800, ((0.0, 1e-6),)

    learner = make_learner(Servo().spec, settings=HALF | {"dither": 0}, seed=SEED)
    steps = episode(learner, Still(), SEED, baseline=lambda state: (0.0,))
    assert all(by_baseline for *_, by_baseline in steps)


def test_no_step_allocates():
    learner = make_learner(Servo().spec, settings={"slices": 8})
    assert allocations(learner, Servo(), 300) == 0
    assert learner.dictionary_size > 0 and learner.memory.workspace.schedule.updates > 50
