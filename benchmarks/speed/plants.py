"""A plant of any size that no learner was tuned to, and a dictionary of any size for it."""

import random

from controller import Spec, make_learner


class Wander:
    """A noisy point in a cube, pushed along one axis by each action, and paid for staying near the middle."""

    def __init__(self, dimensions):
        self.spec = Spec("wander", 4, (-1,) * dimensions, (1,) * dimensions, discount=0.95)
        self.random = random.Random(0)

    def reset(self, *, seed=None):
        self.state, self.steps = [self.random.uniform(-1, 1) for _ in self.spec.low], 0
        return tuple(self.state), {}

    def step(self, action):
        self.state[action // 2] += 0.1 if action % 2 else -0.1
        self.state = [max(-1, min(x + self.random.gauss(0, 0.02), 1)) for x in self.state]
        self.steps += 1
        return tuple(self.state), -sum(x * x for x in self.state), False, self.steps == 50, {}


def wander2():
    return Wander(2)


def wander4():
    return Wander(4)


def wander6():
    return Wander(6)


def full_sarsa(dimensions, points):
    """Bayesian SARSA with a dictionary that is full at `points`."""
    plant, settings = Wander(dimensions), {"capacity": points, "length_scale": 0.015 * dimensions}
    learner = make_learner(plant.spec, "bayesian-sarsa", settings)
    while learner.dictionary_size < points:
        state, action = plant.reset()[0], plant.random.randrange(4)
        following, reward, *_ = plant.step(action)
        learner.learn(state, action, reward, following, action)
    return learner
