"""A lone wild reward or reading costs a learner an episode or two, and a rare one that recurs is learned."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest

from controller.learners import make_learner
from protocol.spec import Spec
from sim_plant.tasks.grid import Grid
from sim_plant.tasks.mountain_car import MountainCar
from tests.learning import SEED, choosers, drive, returns, snapshot

CORNER = ["S...", ".#..", "....", "...G"]
WILD_REWARDS = (65535.0, 1000.0, -1000.0, -3e38)


class Glitching:
    """A plant whose `at`-th step, or `at`-th ending, reports a wild reward or first reading."""

    def __init__(self, plant, at=0, ending=False, reward=None, reading=None):
        self.plant, self.left, self.ending, self.reward, self.reading = plant, at, ending, reward, reading
        self.reset = plant.reset

    def step(self, action):
        state, reward, terminated, *rest = self.plant.step(action)
        if terminated == self.ending:
            self.left -= 1
            if self.left == 0:
                state = state if self.reading is None else (self.reading, *state[1:])
                reward = reward if self.reward is None else self.reward
        return state, reward, terminated, *rest


def car_spec(declared):
    return MountainCar.spec if declared else replace(MountainCar.spec, reward_range=None)


def lengths(learner, plant, episodes):
    """The steps of each episode."""
    return -np.array(returns(learner, plant, episodes, score=lambda reward: -1))


def learned(learner):
    return {name: data for name, data in snapshot(learner).items() if name.startswith("policy.")}


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "undeclared"])
@pytest.mark.parametrize(
    ("name", "task"), [(name, plant) for plant in ("car", "grid") for name in choosers(
        MountainCar.spec if plant == "car" else Grid("corner", CORNER).spec
    )]
)  # fmt: skip
def test_once_rewards_are_known_a_wild_one_leaves_every_policy_as_it_was(name, task, declared):
    plant = MountainCar() if task == "car" else Grid("corner", CORNER)
    spec = plant.spec if declared else replace(plant.spec, reward_range=None)
    trained = make_learner(spec, name, seed=SEED)
    *_, (state, action, _, following, _) = (s for s in drive(trained, plant, 3000, SEED) if not s[4])
    for ended in (False, True):
        learner = copy.deepcopy(trained)
        for reward in WILD_REWARDS:
            learner.learn(state, action, reward, following, 0, ended)
            assert learned(learner) == learned(trained), reward


@pytest.mark.parametrize("name", choosers(MountainCar.spec))
@pytest.mark.parametrize("bound", [1.2, 100])
def test_a_wild_reading_leaves_every_policy_as_it_was(name, bound):
    learner = make_learner(
        replace(MountainCar.spec, low=(-bound, -0.07), high=(bound, 0.07)), name, seed=SEED
    )
    *_, (state, action, _, following, _) = drive(learner, MountainCar(), 300, SEED)
    before = learned(learner)
    for wild in ((90, 0), (-1e30, 0), (0, 1000)):
        learner.learn(state, action, -1, wild, 0)
        learner.learn(wild, action, -1, following, 0)
        assert learned(learner) == before, wild


FAULTS = {
    "a first reward": {"at": 1, "reward": 65535.0},
    "a second reward": {"at": 2, "reward": -1000.0},
    "an early reward": {"at": 7, "reward": 1000.0},
    "the first goal's reward": {"at": 1, "ending": True, "reward": 65535.0},
    "the first goal's cost": {"at": 1, "ending": True, "reward": -1000.0},
}
READING_FAULTS = {
    "a first reading": {"at": 1, "reading": 90.0},
    "an early reading": {"at": 5, "reading": -90.0},
    "the first goal's reading": {"at": 1, "ending": True, "reading": 90.0},
    "a late reading": {"at": 1200, "reading": 90.0},
}


@pytest.mark.parametrize("fault", FAULTS | READING_FAULTS)
def test_the_planner_drives_the_car_as_well_after(fault):
    spec = Spec("loose car", 3, (-100, -100), (100, 100))
    plant = Glitching(MountainCar(), **(FAULTS | READING_FAULTS)[fault])
    assert np.median(lengths(make_learner(spec, seed=SEED), plant, 16)[-5:]) <= 120
    assert plant.left <= 0


@pytest.mark.parametrize("name", ["bayesian-sarsa", "lspi"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_published_learner_drives_the_car_as_well_after(name, fault):
    plant = Glitching(MountainCar(), **FAULTS[fault])
    assert np.median(lengths(make_learner(car_spec(False), name, seed=SEED), plant, 70)[-10:]) <= 170


@pytest.mark.parametrize("name", choosers(Grid("corner", CORNER).spec))
@pytest.mark.parametrize("fault", FAULTS)
def test_a_sparse_reward_with_no_declared_range_is_learned_after(name, fault):
    plant = Grid("corner", CORNER, slip=0)
    learner = make_learner(replace(plant.spec, reward_range=None), name, seed=SEED)
    assert np.median(lengths(learner, Glitching(plant, **FAULTS[fault]), 120)[-10:]) <= 8
    assert 0.01 < learner.values(plant.reset()[0])[0].max() < 1.1, "not scaled by the wild reward"


@pytest.mark.parametrize("name", choosers(Spec("lever", 2, states=1)))
@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("rare", [5000, -5000])
def test_a_rare_large_reward_that_recurs_is_learned(name, ended, rare):
    learner = make_learner(Spec("lever", 2, states=1, discount=0.01), name)
    for _ in range(300):
        for _ in range(20):
            learner.learn(0, 0, -1.0, 0, 0)
        learner.learn(0, 1, rare, 0, 0, ended)
    assert learner.values(0)[0][1] == pytest.approx(rare, rel=0.05)


@pytest.mark.parametrize(("cost", "counted"), [(0, 1000), (-0.1, 10), (-20, 1000)])
def test_a_first_goal_counts_at_once_up_to_a_hundred_steps_worth(cost, counted):
    learner = make_learner(Spec("lever", 2, states=1))
    for _ in range(20):
        learner.learn(0, 0, cost, 0, 0)
    learner.learn(0, 1, 1000, 0, 0, terminated=True)
    assert learner.values(0)[0][1] == pytest.approx(counted)


def test_a_reward_that_is_only_rounding_does_not_make_the_first_one_wild():
    learner = make_learner(Spec("lever", 2, states=1), "adfq")
    for reward in (-1.0, -1e-313, -1.0):
        learner.learn(0, 0, reward, 0, 0, terminated=True)
    assert -1 < learner.values(0)[0][0] < -0.5


def test_a_pulse_inside_the_bounds_is_believed_when_it_recurs_and_a_bad_wire_never_is():
    learner = make_learner(Spec("bumper", 1, (-1, 0), (1, 100)))
    for step in range(1, 400):
        pulse, wire = 50.0 * (step % 100 == 0), 65535.0 * (step % 100 == 50)
        learner.act((0.0, 0.0)) if step == 1 else learner.step((math.sin(step / 9) + wire, pulse), 0.0)
    assert learner.memory.experience.extremes["high"] == pytest.approx([1, 50], abs=0.01)
