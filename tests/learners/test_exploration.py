"""Each exploration rule's choices against the distribution that defines it."""

import numpy as np
import pytest
from scipy import special, stats

from controller.learners import make_learner
from controller.learners.exploration import WINDOW
from protocol.errors import UsageError
from protocol.spec import Spec
from tests.learning import set_beliefs

DRAWS = 20_000
MEANS, DEVIATIONS = np.array([1.0, 1.5, 0.0]), np.array([1.0, 0.25, 2.0])
GREEDY = np.array([0, 1, 0])


def learner_with_beliefs(means=MEANS, episodic=True, **settings):
    spec = Spec("one state", 3, states=1, episodic=episodic)
    learner = make_learner(spec, "adfq", {"prior_mean": 0, "reward_unit": 2} | settings)
    set_beliefs(learner, 0, means, (DEVIATIONS / 2) ** 2)
    return learner


def assert_shares(learner, expected):
    shares = np.bincount([learner.act(0) for _ in range(DRAWS)], minlength=3) / DRAWS
    np.testing.assert_allclose(shares, expected, atol=0.012)


def chance_of_being_best():
    q = np.linspace(-12, 12, 4001)[:, None]
    density, below = stats.norm.pdf(q, MEANS, DEVIATIONS), stats.norm.cdf(q, MEANS, DEVIATIONS)
    chances = [(density[:, a] * np.delete(below, a, axis=1).prod(axis=1)).sum() for a in range(3)]
    return chances / np.sum(chances)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("epsilon-greedy", 0.7 * GREEDY + 0.1),
        ("boltzmann", special.softmax(MEANS / (0.4 * 2))),
        ("bayesian", chance_of_being_best()),
        ("semi-bayesian", 0.7 * GREEDY + 0.3 * chance_of_being_best()),
        ("active", DEVIATIONS / DEVIATIONS.sum()),
    ],
)
def test_a_rule_chooses_with_the_right_chances(rule, expected):
    assert_shares(learner_with_beliefs(exploration=rule, epsilon=0.3, temperature=0.4), expected)


def test_ties_are_broken_evenly():
    assert_shares(learner_with_beliefs([1, 0, 1], epsilon=0), [0.5, 0, 0.5])


def test_boltzmann_copes_with_values_far_above_its_temperature():
    assert_shares(learner_with_beliefs(MEANS * 1e6, exploration="boltzmann"), GREEDY)


def test_epsilon_decays_with_each_episode():
    learner = learner_with_beliefs(epsilon=0.6, epsilon_decay=0.5)
    learner.end_episode()
    learner.end_episode()
    assert_shares(learner, 0.85 * GREEDY + 0.05)


def test_epsilon_decays_by_windows_of_steps_where_there_are_no_episodes():
    learner = learner_with_beliefs(episodic=False, epsilon=0.6, epsilon_decay=0.5, discount=0)
    for _ in range(2 * WINDOW):
        learner.learn(0, 1, 1.5, 0, 1)
    learner.end_episode()
    assert_shares(learner, 0.85 * GREEDY + 0.05)


@pytest.mark.parametrize("rule", ["bayesian", "semi-bayesian", "active"])
@pytest.mark.parametrize("name", ["q-learning", "lspi"])
def test_a_rule_that_needs_uncertainty_names_the_learners_that_have_it(name, rule):
    with pytest.raises(UsageError, match=f"cannot use {rule}.*These can: bayesian-sarsa, adfq, adfq-numeric"):
        make_learner(Spec("table", 2, states=3), name, {"exploration": rule})
