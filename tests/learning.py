"""Small plants and a bare loop, for the tests of learners."""

import math
import random
from dataclasses import replace

import numpy as np

from controller.learners.state_rows import index_rows
from protocol.spec import Spec


class Dial:
    """An endless plant with an angle that wraps, noise, rewards of both signs and no declared range."""

    spec = Spec("dial", 3, (-math.pi,), (math.pi,), episodic=False, wraps=(0,), discount=0.9)

    def reset(self, *, seed=None):
        self.random, self.angle = random.Random(seed), 0.0
        return (self.angle,), {}

    def step(self, action):
        self.angle = math.remainder(self.angle + 0.3 * (action - 1) + self.random.gauss(0, 0.05), math.tau)
        return (self.angle,), -math.cos(self.angle), False, False, {}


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


def set_beliefs(learner, state, means, variances):
    """Of an ADFQ learner with a prior mean of 0. Give the states in order, from 0."""
    policy = learner.memory.policy
    policy.rows.states[state], policy.rows.used.rows = state, state + 1
    index_rows(policy.rows)
    policy.offsets[state], learner.memory.experience.variances[state] = means, variances


def snapshot(learner):
    """All that the learner has learned, and its random state, bit for bit."""
    return {name: array.tobytes() for name, array in learner.arrays().items()}
