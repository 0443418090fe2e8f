"""Small plants and a bare loop, for the tests of learners."""

import math
import os
import random
from dataclasses import replace

import numpy as np

from controller.learners import LEARNERS, learner_class
from controller.learners.state_rows import index_rows
from protocol.spec import Spec

SEED = int(os.environ.get("TEST_SEED", 0))
"""Of every test of learning. Each must hold on any seed: try a new one with TEST_SEED from 0 to 9."""


def choosers(spec):
    """The names of the learners that serve a plant with numbered actions."""
    return [name for name in LEARNERS if not learner_class(name).objection(spec)]


class Dial:
    """An endless plant with an angle that wraps, noise, rewards of both signs and no declared range."""

    spec = Spec("dial", 3, (-math.pi,), (math.pi,), episodic=False, wraps=(0,), discount=0.9)

    def reset(self, *, seed=None):
        self.random, self.angle = random.Random(seed), 0.0
        return (self.angle,), {}

    def step(self, action):
        self.angle = math.remainder(self.angle + 0.3 * (action - 1) + self.random.gauss(0, 0.05), math.tau)
        return (self.angle,), -math.cos(self.angle), False, False, {}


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


class Rescaled:
    """A plant in other units, with its reward range declared or not."""

    def __init__(self, plant, state=1.0, reward=1.0, declared=True):
        self.plant, self.state, self.reward, spec = plant, state, reward, plant.spec
        self.spec = replace(
            spec,
            low=np.multiply(spec.low, state),
            high=np.multiply(spec.high, state),
            reward_range=np.multiply(spec.reward_range, reward) if declared and spec.reward_range else None,
        )

    def _scaled(self, state):
        return state if self.spec.discrete else np.multiply(state, self.state)

    def reset(self, *, seed=None):
        return self._scaled(self.plant.reset(seed=seed)[0]), {}

    def step(self, action):
        state, reward, *rest = self.plant.step(action)
        return self._scaled(state), reward * self.reward, *rest


def drive(learner, plant, steps, seed=0):
    """Let the learner control the plant. Returns each (state, action, reward, next state, terminated)."""
    state = plant.reset(seed=seed)[0]
    action, transitions = learner.act(state), []
    for _ in range(steps):
        following, reward, terminated, truncated, _ = plant.step(action)
        transitions.append((state, action, reward, following, terminated))
        state, action = following, learner.step(following, reward, terminated, truncated)
        if terminated or truncated:
            state = plant.reset()[0]
            action = learner.act(state)
    return transitions


def returns(learner, plant, episodes, delay=0, score=float):
    """Each episode's return. Actions land `delay` ticks late, and action 1 is applied until they do."""
    totals = []
    for episode in range(episodes):
        state, in_flight, total, over = plant.reset(seed=1000 * SEED + episode)[0], [1] * delay, 0.0, False
        chosen = learner.act(state, in_flight)
        while not over:
            action, *in_flight = *in_flight, chosen
            following, reward, terminated, truncated, _ = plant.step(action)
            chosen = learner.act(following, in_flight)
            learner.learn(state, action, reward, following, chosen, terminated)
            learner.plan(learner.slices)
            state, total, over = following, total + score(reward), terminated or truncated
        learner.end_episode()
        totals.append(total)
    return totals


def set_beliefs(learner, state, means, variances):
    """Of an ADFQ learner with a prior mean of 0. Give the states in order, from 0."""
    policy = learner.memory.policy
    policy.rows.states[state], policy.rows.used.rows = state, state + 1
    index_rows(policy.rows)
    policy.offsets[state], learner.memory.experience.variances[state] = means, variances


def snapshot(learner):
    """All that the learner has learned, and its random state, bit for bit."""
    return {name: array.tobytes() for name, array in learner.arrays().items()}
