"""The planner learns from few real steps, on plants with the awkward traits of real ones."""

import math
import random

import numpy as np
import pytest

from controller.learners import default_learner, make_learner
from controller.learners.planner.dynamics import DETAIL
from protocol.spec import Spec
from sim_plant.tasks.grid import Grid
from sim_plant.tasks.loop import Loop
from sim_plant.tasks.mountain_car import MountainCar
from sim_plant.tasks.puddle_world import PuddleWorld
from tests.learning import drive


def returns(learner, plant, episodes, delay=0):
    """Each episode's return. Actions land `delay` ticks late, and action 1 is applied until they do."""
    totals = []
    for episode in range(episodes):
        state, in_flight, total, over = plant.reset(seed=episode)[0], [1] * delay, 0.0, False
        while not over:
            action, *in_flight = *in_flight, learner.act(state, in_flight)
            following, reward, terminated, truncated, _ = plant.step(action)
            learner.learn(state, action, reward, following, 0, terminated)
            learner.plan(learner.slices)
            state, total, over = following, total + reward, terminated or truncated
        learner.end_episode()
        totals.append(total)
    return totals


class Oven:
    """It never ends, works in a sliver of its bounds, and pays only in a band far from where it starts."""

    spec = Spec("oven", 2, (0, 0), (5000, 5000), episodic=False)

    def reset(self, *, seed=None):
        self.random, self.state = random.Random(seed), (293.0, 293.0)
        return self.state, {}

    def step(self, action):
        coil, air = self.state
        warming = 0.03 * (coil - air) - 0.012 * (air - 293) + self.random.gauss(0, 0.05)
        self.state = coil + 4 * action - 0.1 * (coil - air), air + warming
        return self.state, (abs(self.state[1] - 350) < 2) - 0.05 * action, False, False, {}


class Stick:
    """An upright stick. It earns the same on every step until it falls."""

    spec = Spec("stick", 3, (-1, -10), (1, 10))

    def reset(self, *, seed=None):
        self.random, self.state, self.steps = random.Random(seed), (0.02, 0.0), 0
        return self.state, {}

    def step(self, action):
        angle, rate = self.state
        rate += 0.02 * (20 * angle + 4 * (action - 1)) + self.random.gauss(0, 0.01)
        self.state, self.steps = (angle + 0.02 * rate, rate), self.steps + 1
        return self.state, 1.0, abs(angle) > 0.3, self.steps == 200, {}


@pytest.mark.parametrize("delay", [0, 3])
def test_mountain_car_is_near_its_best_within_ten_episodes(delay):
    totals = returns(make_learner(MountainCar.spec), MountainCar(), 15, delay)
    assert np.mean(totals[10:]) >= -110


def test_it_learns_to_go_round_the_puddles():
    assert np.mean(returns(make_learner(PuddleWorld.spec), PuddleWorld(), 40)[30:]) >= -38


def test_it_finds_a_hidden_reward_in_loose_bounds_though_acting_costs():
    rewards = [step[2] for step in drive(make_learner(Oven.spec), Oven(), 2500)]
    assert np.mean(rewards[-500:]) > 0.9


def test_it_learns_to_survive():
    assert returns(make_learner(Stick.spec), Stick(), 20)[-3:] == [200] * 3


def test_it_learns_a_reward_that_hangs_on_state_and_action_together():
    learner, rng = make_learner(Spec("sorter", 2, (-1,), (1,), discount=0.5)), np.random.default_rng(0)
    for state, following in rng.uniform(-1, 1, (600, 2, 1)):
        action = learner.act(state)
        learner.learn(state, action, float(action == (state[0] > 0)), following, 0)
        learner.plan(learner.slices)
    assert [learner.greedy([x]) for x in (-0.9, -0.3, 0.3, 0.9)] == [0, 0, 1, 1]


def test_it_still_learns_when_no_tick_has_time_to_plan():
    learner = make_learner(MountainCar.spec)
    learner.slices = 0
    assert min(returns(learner, MountainCar(), 40)[-5:]) > -500, "it reaches the goal, as chance never does"


def test_learning_goes_on_when_the_kept_steps_and_the_dictionary_are_full():
    learner = make_learner(Stick.spec, settings={"kept_steps": 256, "detail_points": 3})
    assert returns(learner, Stick(), 20)[-3:] == [200] * 3
    assert learner.memory.workspace.fit.dictionary.sizes[DETAIL] <= 3
    assert learner.dictionary_size <= learner.dictionary_capacity


def test_a_sensors_glitch_is_passed_over_but_a_lasting_move_is_believed():
    learner = make_learner(MountainCar.spec)
    returns(learner, MountainCar(), 3)
    extremes = learner.memory.experience.extremes
    learner.learn((0, 0), 1, -1.0, (9999, 0), 1)
    learner.learn((9999, 0), 1, -1.0, (0, 0), 1)
    assert extremes[0]["high"] == 0.5
    for _ in range(5):
        learner.learn((2, 0), 1, -1.0, (2, 0), 1)
    assert extremes[0]["high"] == 2


def test_it_is_less_sure_where_it_has_not_been():
    learner = make_learner(MountainCar.spec)
    returns(learner, MountainCar(), 10)
    assert learner.values((-0.52, 0))[1].max() < 0.2 * learner.values((-1.15, 0.065))[1].min()


def test_discrete_values_are_those_of_dynamic_programming():
    learner = make_learner(Loop.spec, settings={"discount": 0.9})
    drive(learner, Loop(), 200)
    best = 2 * 0.9**4 / (1 - 0.9**5)
    assert learner.values(0)[0] == pytest.approx([0.9**4 + 0.9**5 * best, best])


def test_a_greedy_choice_takes_the_known_way_while_exploring_takes_the_untried():
    learner = make_learner(Spec("fork", 2, states=2))
    learner.learn(0, 1, -5.0, 1, 0, terminated=True)
    assert (learner.greedy(0), learner.act(0)) == (1, 0)


def test_it_chooses_for_the_cell_where_its_action_will_land():
    plant = Grid("bend", ["S.", "#G"], slip=0)
    learner = make_learner(plant.spec)
    drive(learner, plant, 100)
    start = plant.reset()[0]
    first = learner.greedy(start)
    assert learner.greedy(start, [first]) == learner.greedy(plant.step(first)[0]) != first


def test_a_pair_with_more_successors_than_slots_keeps_the_commonest():
    learner = make_learner(Spec("spray", 1, states=20), settings={"successors": 4})
    for rare in range(1, 19):
        for following in (19, rare, 19):
            learner.learn(0, 0, 0.0, following, 0)
    successors = learner.memory.experience.successors[0, 0]
    assert (successors[0].tolist(), successors["count"].sum()) == ((19, 36), 54)


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (MountainCar.spec, "planner"),
        (Loop.spec, "planner"),
        (Spec("wide", 2, (0,) * 21, (math.pi,) * 21), "bayesian-sarsa"),
        (Spec("many actions", 33, (0,), (1,)), "bayesian-sarsa"),
        (Spec("vast", 4, states=300_000), "q-learning"),
    ],
)
def test_the_default_learner_follows_the_plants_size(spec, name):
    assert default_learner(spec)[0] == name
