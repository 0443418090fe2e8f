"""The rig learner in a user's own loop, and as it is stored."""

import copy
import math

import numpy as np
import pytest

from controller import load_learner, make_learner, save_learner
from controller.learners.restoring import lasting
from protocol import Spec, UsageError
from sim_plant import load_task
from tests.learning import drive, snapshot

QUICK = {"slices": 6}


def servo_learner(steps=0, settings=QUICK):
    plant = load_task("servo")
    learner = make_learner(plant.spec, settings=settings)
    drive(learner, plant, steps)
    return learner


def test_it_is_the_default_for_drives_and_keeps_inside_their_ranges():
    class Lopsided:
        spec = Spec("lopsided", low=[-math.inf] * 2, high=[math.inf] * 2, drives=[(2, 5), (-300, 0)])

        def reset(self, *, seed=None):
            self.state = np.zeros(2)
            return self.state, {}

        def step(self, action):
            self.state = 0.9 * self.state + action
            return self.state, 100 * self.state[0] - self.state[1], False, False, {}

    learner = make_learner(Lopsided.spec, settings=QUICK)
    actions = np.array([action for _, action, *_ in drive(learner, Lopsided(), 400)])
    assert learner.name == "rig"
    assert (actions >= (2, -300)).all() and (actions <= (5, 0)).all()
    assert actions[-50:].mean(axis=0) == pytest.approx((5, -300), rel=0.1)


def test_it_starts_from_the_idle_drive():
    learner = make_learner(Spec("heater", low=[0], high=[100], drives=[(0, 255)]))
    assert learner.act([20]) == (0.0,)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda learner: learner.act((0.0, math.nan)), "a state must be 2 finite numbers"),
        (lambda learner: learner.greedy((0.0,)), "a state must be 2 finite numbers"),
        (lambda learner: learner.step((0.0, 0.0), math.inf), "a reward must be 1 finite number"),
        (lambda learner: learner.learn((0, 0), "up", 0, (0, 0), 0), "an action must be 1 finite number"),
        (lambda learner: learner.act((0, 0), [0.0] * 33), "at most 32 actions"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, cause):
    learner, twin = servo_learner(20), servo_learner(20)
    with pytest.raises(UsageError, match=cause):
        call(learner)
    assert learner.step((0.1, 1.0), -1) == twin.step((0.1, 1.0), -1)
    assert snapshot(learner) == snapshot(twin)


def test_acting_first_and_learning_afterwards_keeps_the_same_steps():
    plant = load_task("servo")
    learner, states, rewards = make_learner(plant.spec, settings=QUICK), [plant.reset(seed=0)[0]], []
    actions = [learner.act(states[0])]
    for _ in range(30):
        state, reward, *_ = plant.step(actions[-1])
        actions.append(learner.act(state))
        learner.plan(1)
        learner.learn(states[-1], actions[-2], reward, state, actions[-1])
        states.append(state)
        rewards.append(reward)
    kept = learner.arrays()
    assert kept["experience.log.steps"]["age"].tolist() == list(range(31))
    np.testing.assert_allclose(kept["experience.log.states"], states, rtol=1e-6)
    np.testing.assert_allclose(kept["experience.log.drives"][1:], actions[:-1], rtol=1e-6)
    np.testing.assert_allclose(kept["experience.log.steps"]["reward"][1:], rewards, rtol=1e-6)


def test_greedy_leaves_the_learning_as_it_was():
    learner, twin = servo_learner(100), servo_learner(100)
    choices = [learner.greedy((0.0, setpoint)) for setpoint in (1.0, -1.0)]
    assert choices[0] != choices[1]
    assert learner.step((0.1, 1.0), -1) == twin.step((0.1, 1.0), -1)
    assert snapshot(learner) == snapshot(twin)


def test_a_policy_without_its_workspace_chooses_the_same_and_waits_for_a_new_model(tmp_path):
    learner = servo_learner(400)
    save_learner(learner, tmp_path / "whole")
    bare = make_learner(learner.spec, settings=QUICK)
    bare.restore(lasting(load_learner(tmp_path / "whole").arrays()))
    bare.plan(2000)
    assert bare.greedy((0.0, 1.0)) == learner.greedy((0.0, 1.0))
    assert bare.dictionary_size > 0


def test_a_rollout_that_overflowed_costs_only_the_workspace(tmp_path):
    learner = servo_learner(100)
    learner.memory.workspace.rollouts.dtape[3] = math.inf
    save_learner(learner, tmp_path / "saved")
    assert load_learner(tmp_path / "saved").greedy((0.0, 1.0)) == learner.greedy((0.0, 1.0))


def test_a_full_log_makes_room_and_stays_sound():
    learner = servo_learner(2500, {"slices": 1, "kept_steps": 1024})
    counts = learner.memory.experience.counts
    assert 900 < counts.rows <= 1024 < counts.seen
    again = make_learner(learner.spec, settings=learner.settings)
    again.restore(learner.arrays())
    assert snapshot(again) == snapshot(copy.deepcopy(learner))


def test_kept_steps_are_scored_again():
    learner = servo_learner(50)
    learner.rescore(lambda before, drives, state: state[0] - before[0] + 10 * drives[0])
    log = {name.rpartition(".")[2]: array for name, array in learner.arrays().items() if ".log." in name}
    expected = np.diff(log["states"][:, 0]) + 10 * log["drives"][1:, 0]
    np.testing.assert_allclose(log["steps"]["reward"][1:], expected, atol=1e-5)


def test_the_model_predicts_an_episode_open_loop():
    plant = load_task("flywheel")
    learner = make_learner(plant.spec, settings={"slices": 12})
    steps = drive(learner, plant, 450)[300:]
    states, drives = np.array([step[3] for step in steps]), np.array([step[1] for step in steps])
    hidden = states.copy()
    hidden[3:, 0] = 0.0
    misses = learner.predict(hidden, drives, 2)[:, 0] - states[3:, 0]
    assert np.abs(misses).mean() < 0.1 * np.abs(states[3:, 0] - states[2, 0]).mean()
