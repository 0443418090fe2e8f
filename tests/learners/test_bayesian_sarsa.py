import copy
import math
from collections import Counter

import numpy as np
import pytest

from controller import Spec, make_learner
from sim_plant import load_task
from tests.learners.paper_sarsa import PaperSarsa
from tests.learning import SEED, drive


@pytest.mark.parametrize(
    ("task", "variances", "gamma", "f0"),
    [("mountain-car", (0.1, 0.007), 0.99, 0.0), ("puddle-world", (0.05, 0.05), 0.98, -3.0)],
)
def test_it_matches_the_papers_equations(task, variances, gamma, f0):
    plant, rng, kinds = load_task(task), np.random.default_rng(0), Counter()
    spec = plant.spec
    ours = make_learner(spec, "bayesian-sarsa", {"prior_mean": f0, "reward_unit": 1, "noise": 0.02})
    paper = PaperSarsa(variances, gamma, 1e-3, 0.02, f0)
    state, action = plant.reset(seed=0)[0], 0
    for step in range(1, 601):
        following, reward, ended, _, _ = plant.step(action)
        ended, next_action = ended or step % 40 == 0, ours.act(following)
        ours.learn(state, action, reward, following, next_action, ended)
        kinds[bool(paper.learn((state, action), reward, (following, next_action), ended)), ended] += 1
        assert ours.dictionary_size == len(paper.x)
        if step % 20 == 1:
            for where in (following, rng.uniform(spec.low, spec.high)):
                mean, variance = np.transpose([paper.predict((where, a)) for a in range(spec.actions)])
                np.testing.assert_allclose(ours.values(where)[0], mean, rtol=1e-6, atol=1e-6)
                np.testing.assert_allclose(ours.values(where)[1] ** 2, variance, atol=1e-6)
        state, action = following, next_action
        if ended:
            plant.reset()
            state = plant.state = tuple(rng.uniform(spec.low, spec.high))
    assert len(kinds) == 4, "admitted and rejected samples, terminal and not"


def test_one_terminal_sample_by_hand():
    learner = make_learner(Spec("bandit", 2, (0,), (1,)), "bayesian-sarsa", {"noise": 1, "length_scale": 0.5})
    learner.learn((0.0,), 1, 1.0, (0.0,), 0, terminated=True)
    np.testing.assert_allclose(learner.values((0.0,)), [[0, 0.5], [1, math.sqrt(0.5)]])
    assert learner.values((1.0,))[0][1] == pytest.approx(0.5 * math.exp(-2), rel=1e-13)


def test_the_two_ends_of_an_angle_are_one_point():
    learner = make_learner(Spec("wheel", 1, (-180,), (180,), wraps=(0,)), "bayesian-sarsa")
    learner.learn((179.0,), 0, 1.0, (179.0,), 0, terminated=True)
    assert learner.values((-179.0,))[0] == pytest.approx(learner.values((177.0,))[0])


def test_the_capacity_is_hard_however_the_points_fall_among_the_actions():
    rng = np.random.default_rng(1)
    for actions in (np.zeros(200, int), np.arange(200) % 5, np.r_[np.arange(5), np.full(195, 4)]):
        settings = {"capacity": 37, "length_scale": 0.01}
        learner = make_learner(Spec("wide", 5, (0, 0), (1, 1)), "bayesian-sarsa", settings)
        states = rng.random((200, 2))
        for state, action in zip(states, actions, strict=True):
            learner.learn(state, action, 1.0, state, 0, terminated=True)
        assert learner.dictionary_size == 37
        assert learner.values(states[30])[0][actions[30]] == pytest.approx(1 / 1.02, rel=0.02)


def test_a_deep_copy_learns_apart_from_its_original():
    original = make_learner(Spec("bandit", 1, (0,), (1,)), "bayesian-sarsa")
    original.act((0.5,))
    twin = copy.deepcopy(original)
    twin.step((0.5,), 1.0, terminated=True)
    assert (original.values((0.5,))[0], twin.values((0.5,))[0]) == (0, pytest.approx(1 / 1.02))


def test_falls_that_it_took_while_exploring_do_not_spoil_its_values_for_good():
    plant = load_task("gym:CliffWalking-v1")
    steps = drive(make_learner(plant.spec, "bayesian-sarsa", seed=SEED), plant, 60_000, SEED)
    assert sum(step[4] for step in steps[-1000:]) > 40, "the safe way round takes 17 steps"
