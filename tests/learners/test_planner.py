"""The planner learns from few real steps, on plants with the awkward traits of real ones."""

import math
from dataclasses import replace

import numpy as np
import pytest

from controller.learners import default_learner, make_learner
from controller.learners.entry import LEAST_SLICES, MOST_OWED
from controller.learners.planner.dynamics import DETAIL
from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant.tasks.grid import Grid
from sim_plant.tasks.loop import Loop
from sim_plant.tasks.mountain_car import MountainCar
from sim_plant.tasks.puddle_world import PuddleWorld
from tests.learning import SEED, Oven, Stick, drive, returns


def planner(spec, **settings):
    return make_learner(spec, settings=settings, seed=SEED)


@pytest.mark.parametrize("delay", [0, 3])
def test_mountain_car_is_near_its_best_within_ten_episodes(delay):
    totals = returns(planner(MountainCar.spec), MountainCar(), 15, delay)
    assert np.mean(totals[10:]) >= -110


def test_it_learns_to_go_round_the_puddles():
    assert np.mean(returns(planner(PuddleWorld.spec), PuddleWorld(), 40)[30:]) >= -38


def test_it_finds_a_hidden_reward_in_loose_bounds_though_acting_costs():
    rewards = [step[2] for step in drive(planner(Oven.spec), Oven(), 2500, SEED)]
    assert np.mean(rewards[-500:]) > 0.9


def test_it_learns_to_survive():
    assert returns(planner(Stick.spec), Stick(), 20)[-3:] == [200] * 3


def test_it_learns_a_reward_that_hangs_on_state_and_action_together():
    learner, rng = planner(Spec("sorter", 2, (-1,), (1,), discount=0.5)), np.random.default_rng(SEED)
    for state, following in rng.uniform(-1, 1, (600, 2, 1)):
        action = learner.act(state)
        learner.learn(state, action, float(action == (state[0] > 0)), following, 0)
        learner.plan(learner.slices)
    assert [learner.greedy([x]) for x in (-0.9, -0.3, 0.3, 0.9)] == [0, 0, 1, 1]


def test_it_still_learns_when_no_tick_has_time_to_plan():
    hurried, easy = planner(MountainCar.spec), planner(MountainCar.spec)
    hurried.slices = 0
    steps = -np.array(returns(hurried, MountainCar(), 20, score=lambda reward: -1))
    assert np.median(steps[-5:]) < 130
    assert 0 <= LEAST_SLICES * steps.sum() - hurried.forced_slices < MOST_OWED
    returns(easy, MountainCar(), 1)
    assert easy.forced_slices == 0


def test_it_needs_no_bounds():
    spec = replace(Stick.spec, low=(-math.inf, -10), high=(math.inf, math.inf))
    assert np.median(returns(planner(spec), Stick(), 20)[-5:]) == 200


class Ledge:
    """A walk that crashes with a state that is not read: past an edge, or else whenever it takes action 1."""

    spec = Spec("ledge", 2, (-1,), (1,))

    def __init__(self, edge):
        self.edge = edge

    def reset(self, *, seed=None):
        self.place, self.steps = 0.0, 0
        return (self.place,), {}

    def step(self, action):
        self.steps += 1
        place = self.place + (0.2 * action - 0.1 if self.edge else 0.03)
        if abs(place) > 0.55 if self.edge else action:
            return (self.place,), -100.0, True, False, {}
        self.place = place
        return (place,), 1.0, False, self.steps == 30, {}


@pytest.mark.parametrize("edge", [True, False], ids=["at an edge", "on one action"])
def test_it_learns_to_avoid_a_crash_whose_last_state_is_unknown(edge):
    totals = returns(planner(Ledge.spec), Ledge(edge), 40)
    assert min(totals) < 0
    assert totals[-10:] == [30] * 10


def test_the_policy_holds_while_its_tables_are_laid_out_afresh():
    learner = planner(MountainCar.spec)
    returns(learner, MountainCar(), 12)
    box = learner.memory.policy.values.boxes[-1].copy()
    for _ in range(6):
        learner.learn((1.5, 0), 1, -1.0, (1.5, 0), 1)
    assert learner.memory.policy.values.boxes[-1, 0]["per_width"] < 0.8 * box[0]["per_width"]
    learner.plan(learner.slices)
    assert greedy_steps(learner) < 130
    assert min(returns(learner, MountainCar(), 2)) > -150
    returns(learner, MountainCar(), 8)
    greedy = learner.memory.policy.values.greedy
    assert greedy.acting == greedy.training
    assert greedy_steps(learner) < 130


def greedy_steps(learner):
    plant = MountainCar()
    state, over = plant.reset()[0], False
    while not over:
        state, _, *ends, _ = plant.step(learner.greedy(state))
        over = any(ends)
    return plant.steps


def test_a_learner_that_lost_its_workspace_keeps_its_policy():
    learner, twin = planner(MountainCar.spec), planner(MountainCar.spec)
    returns(learner, MountainCar(), 12)
    twin.restore({name: array for name, array in learner.arrays().items() if "workspace" not in name})
    assert np.median(returns(twin, MountainCar(), 3)) > -120
    assert np.median(returns(twin, MountainCar(), 10)[-3:]) > -120
    assert twin.changes == 0


class SwappedCar(MountainCar):
    def step(self, action):
        return super().step(2 - action)


def test_it_notices_that_the_plant_has_changed_and_learns_it_anew():
    learner = planner(MountainCar.spec)
    returns(learner, MountainCar(), 15)
    assert learner.changes == 0
    assert np.median(returns(learner, SwappedCar(), 6)[-3:]) > -130
    assert learner.changes > 0


def test_learning_goes_on_when_the_kept_steps_and_the_dictionary_are_full():
    learner = planner(Stick.spec, kept_steps=256, detail_points=3)
    assert returns(learner, Stick(), 20)[-3:] == [200] * 3
    assert learner.memory.workspace.fit.dictionary.sizes[DETAIL] <= 3
    assert learner.dictionary_size <= learner.dictionary_capacity


def test_a_sensors_glitch_is_passed_over_but_a_lasting_move_is_believed():
    learner = planner(MountainCar.spec)
    returns(learner, MountainCar(), 3)
    extremes = learner.memory.experience.extremes
    learner.learn((0, 0), 1, -1.0, (9999, 0), 1)
    learner.learn((9999, 0), 1, -1.0, (0, 0), 1)
    assert extremes[0]["high"] == 0.5
    for _ in range(5):
        learner.learn((2, 0), 1, -1.0, (2, 0), 1)
    assert extremes[0]["high"] == 2


def test_its_model_foretells_an_episode_from_the_actions_alone():
    learner = planner(MountainCar.spec)
    steps = drive(learner, MountainCar(), 1500, SEED)
    end = max(at for at, step in enumerate(steps) if step[4])
    states, actions = (np.array([step[i] for step in steps[end - 30 : end]]) for i in (3, 1))
    blind = np.where(np.arange(30)[:, None] > 9, np.nan, states)
    assert np.abs(learner.predict(blind, actions, 9) - states[10:]).max() < 0.05 * np.ptp(states[10:, 0])


def test_it_is_less_sure_where_it_has_not_been():
    learner = planner(MountainCar.spec)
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


@pytest.mark.parametrize(
    ("spec", "name", "flag"),
    [
        (Spec("wide", 2, (0,) * 21, (math.inf,) * 21), None, "--bounds 0=LOW:HIGH"),
        (Spec("open", 2, (0, -math.inf), (1, 0)), "lspi", "--bounds 1=LOW:HIGH. These can: planner"),
        (
            Spec("open", 2, (0, -math.inf), (1, 0)),
            "bayesian-sarsa",
            "--bounds 1=LOW:HIGH. These can: planner",
        ),
        *((Spec("motor", 0, (0,), (1,), drives=[(0, 1)]), name, "--levels") for name in ("planner", "lspi")),
    ],
)
def test_a_learner_that_cannot_serve_a_plant_says_what_to_add(spec, name, flag):
    with pytest.raises(UsageError, match=flag):
        make_learner(spec, name)
