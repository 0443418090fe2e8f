"""Each published update against an answer found another way."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, stats

from controller.learners import make_learner
from protocol.spec import Spec
from sim_plant.tasks.grid import Grid
from sim_plant.tasks.loop import Loop
from sim_plant.tasks.puddle_world import PuddleWorld
from tests.learning import SEED, drive, set_beliefs

DISCOUNT = 0.9
PLAIN = {"preset": "none", "discount": DISCOUNT, "reward_unit": 1, "epsilon": 1, "epsilon_decay": 1}


def adfq_update(name, means, variances, reward, terminated=False, **settings):
    """The new mean and variance of belief 0, when the others are those of the next state's actions."""
    actions = len(means) - 1
    settings = PLAIN | {"prior_mean": 0, "variance_floor": 1e-15} | settings
    learner = make_learner(Spec("two states", actions, states=2), name, settings)
    set_beliefs(learner, 0, means[0], variances[0])
    set_beliefs(learner, 1, means[1:], variances[1:])
    learner.learn(0, 0, reward, 1, 0, terminated)
    mean, deviation = learner.values(0)
    return mean[0], deviation[0] ** 2


def two_action_closed_form(means, variances, reward):
    """The posterior is a mixture of two extended skew-normal densities, whose moments are known."""
    targets, spreads = reward + DISCOUNT * means[1:], DISCOUNT**2 * variances[1:]
    variance = 1 / (1 / variances[0] + 1 / spreads)
    mean = variance * (means[0] / variances[0] + targets / spreads)
    scale = np.sqrt(variance + spreads[::-1])
    z = (mean - targets[::-1]) / scale
    log_weight = stats.norm.logpdf(targets, means[0], np.sqrt(variances[0] + spreads)) + stats.norm.logcdf(z)
    weight = np.exp(log_weight - log_weight.max())
    hazard = np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(z))
    first = mean + variance / scale * hazard
    second = variance - (variance / scale) ** 2 * hazard * (z + hazard)
    overall = np.average(first, weights=weight)
    return overall, np.average(second + (first - overall) ** 2, weights=weight)


def test_adfq_numeric_matches_the_two_action_closed_form():
    random = np.random.default_rng(0)
    for _ in range(300):  # Deviations from 0.01 to 10, so some targets lie hundreds of them apart.
        means, variances, reward = random.normal(0, 2, 3), 10 ** random.uniform(-4, 2, 3), random.normal()
        mean, variance = two_action_closed_form(means, variances, reward)
        ours = adfq_update("adfq-numeric", means, variances, reward, noise=0)
        assert ours[0] == pytest.approx(mean, abs=1e-4 * math.sqrt(variance))
        assert ours[1] == pytest.approx(variance, rel=1e-3)


def test_adfq_numeric_matches_brute_force_with_four_actions_and_noise():
    means, variances, noise = np.array([0.3, 1.0, 0.2, 0.8, -1.0]), np.array([1.0, 0.2, 2.0, 0.05, 3.0]), 0.3
    q = np.linspace(-8, 10, 1201)
    below = stats.norm.cdf(q[:, None], 0.5 + DISCOUNT * means[1:], DISCOUNT * np.sqrt(variances[1:])).prod(1)
    likelihood = stats.norm.pdf(q[:, None], (q[1:] + q[:-1]) / 2, math.sqrt(noise)) @ np.diff(below)
    posterior = stats.norm.pdf(q, means[0], math.sqrt(variances[0])) * likelihood
    posterior /= integrate.trapezoid(posterior, q)
    mean = integrate.trapezoid(q * posterior, q)
    expected = mean, integrate.trapezoid((q - mean) ** 2 * posterior, q)
    assert adfq_update("adfq-numeric", means, variances, 0.5, noise=noise) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("name", ["adfq", "adfq-numeric"])
def test_adfq_ignores_the_next_state_on_termination(name):
    belief = adfq_update(name, [1, 50, 70], [3, 9, 9], 5, terminated=True, noise=1)
    assert belief == pytest.approx((4, 0.75))


def test_adfq_approx_in_its_literal_form_and_with_the_heaviside_factor():
    """The prior is N(0, 1) and the targets N(0, 1) and N(2, 1): components N(0, ½) and N(1, ½)."""
    beliefs = [0, 0, 2 / DISCOUNT], [1, DISCOUNT**-2, DISCOUNT**-2]
    assert adfq_update("adfq", *beliefs, 0, noise=0, heaviside=1) == pytest.approx((1 / (1 + math.e), 0.5))
    assert adfq_update("adfq", *beliefs, 0, noise=0) == pytest.approx((1, 0.5))


def test_q_learning_by_hand():
    learner = make_learner(Loop.spec, "q-learning", PLAIN | {"prior_mean": 1, "rate": 0.5, "rate_halving": 1})
    learner.learn(0, 1, 3.0, 5, 0)
    assert learner.values(0)[0] == pytest.approx([1, 2.45])
    learner.learn(0, 1, 0.45, 5, 0, terminated=True)
    assert learner.values(0)[0] == pytest.approx([1, 1.95])


@pytest.mark.parametrize(
    ("kappa", "variance", "noise", "drift"), [(1, 10, 1, 0), (0, 1e-2, 1e-4, 1e-4), (3, 1, 0.1, 0.01)]
)
def test_ktd_q_matches_a_plain_unscented_filter(kappa, variance, noise, drift):
    plant = Grid("small", ["S.F", "#.G"], slip=0.2)
    settings = {"prior_mean": 0.5, "prior_variance": variance, "noise": noise, "kappa": kappa, "drift": drift}
    learner, states = make_learner(plant.spec, "ktd-q", PLAIN | settings), plant.spec.states
    n = states * 4
    mean, covariance = np.full(n, 0.5), variance * np.eye(n)
    weights = np.array([kappa] + [0.5] * 2 * n) / (n + kappa)
    steps = drive(learner, plant, 300)
    for state, action, reward, following, terminated in steps:
        covariance[state * 4 + action, state * 4 + action] += drift
        root = np.linalg.cholesky((n + kappa) * covariance).T
        points = np.vstack([mean, mean + root, mean - root])
        q = points.reshape(-1, states, 4)
        predicted = q[:, state, action] - (not terminated) * DISCOUNT * q[:, following].max(axis=1)
        errors = predicted - weights @ predicted
        spread = weights @ errors**2 + noise
        gain = (weights * errors) @ (points - mean) / spread
        mean = mean + gain * (reward - weights @ predicted)
        covariance -= spread * np.outer(gain, gain)
    assert sum(step[4] for step in steps) > 5
    ours = np.hstack([learner.values(state) for state in range(states)])
    np.testing.assert_allclose(ours, [mean, np.sqrt(covariance.diagonal())], atol=1e-8)


def test_lspi_matches_a_batch_solve():
    """The batch takes each sample's next action from a solve of the samples before it."""
    learner = make_learner(PuddleWorld.spec, "lspi", PLAIN | {"centres": "4,3", "width": 0.7, "ridge": 0.05})
    centres = np.array(list(itertools.product(np.linspace(0, 1, 4), np.linspace(0, 1, 3))))

    def features(state):
        bases = np.exp(-0.5 * (((state - centres) / (0.7 / 3, 0.7 / 2)) ** 2).sum(axis=1))
        return np.kron(np.eye(4), bases / bases.sum())

    random = np.random.default_rng(0)
    a, b = 0.05 * np.eye(48), np.zeros(48)
    for _ in range(500):
        state, following = random.random((2, 2))
        action, reward, terminated = int(random.integers(4)), random.normal(), random.random() < 0.1
        learner.learn(state, action, reward, following, 0, terminated)
        phi, options = features(state)[action], features(following)
        greedy = options[(options @ np.linalg.solve(a, b)).argmax()]
        a += np.outer(phi, phi - (not terminated) * DISCOUNT * greedy)
        b += phi * reward
    for state in random.random((20, 2)):
        np.testing.assert_allclose(
            learner.values(state)[0], features(state) @ np.linalg.solve(a, b), atol=1e-8
        )


def best_loop_values():
    plant, q = Loop(), np.zeros((9, 2))
    for _, state, action in itertools.product(range(300), range(9), range(2)):
        plant.state = state
        following, reward, *_ = plant.step(action)
        q[state, action] = reward + DISCOUNT * q[following].max()
    assert q[0, 1] == pytest.approx(2 * DISCOUNT**4 / (1 - DISCOUNT**5))
    return q


@pytest.mark.parametrize("name", ["q-learning", "adfq", "adfq-numeric", "ktd-q", "lspi"])
def test_values_learned_from_random_actions_match_dynamic_programming(name):
    learner = make_learner(Loop.spec, name, PLAIN | {"reward_unit": "auto"}, SEED)
    drive(learner, Loop(), 100_000)
    np.testing.assert_allclose([learner.values(s)[0] for s in range(9)], best_loop_values(), rtol=0.01)


def test_bayesian_sarsa_learns_the_values_of_the_policy_that_it_is_shown():
    learner, plant = make_learner(Loop.spec, "bayesian-sarsa", PLAIN), Loop()
    for _, state, action in itertools.product(range(5000), range(9), range(2)):
        plant.state = state
        following, reward, *_ = plant.step(action)
        learner.learn(state, action, reward, following, 1)
    np.testing.assert_allclose([learner.values(s)[0] for s in range(9)], best_loop_values(), rtol=0.01)
