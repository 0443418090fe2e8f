"""A plant of any size that no learner was tuned to, and a dictionary of any size for it."""

import random

from controller import Spec, make_learner


class Wander:
    """A noisy point in a cube that is paid for staying near the middle.

    Each action is a push of its own, along one axis. With `drives`, each drive pushes along one.
    """

    def __init__(self, dimensions, actions=4, drives=0):
        box = (-1,) * dimensions, (1,) * dimensions
        self.spec = Spec("wander", 0 if drives else actions, *box, discount=0.95, drives=((-1, 1),) * drives)
        self.random = random.Random(0)

    def reset(self, *, seed=None):
        self.state, self.steps = [self.random.uniform(-1, 1) for _ in self.spec.low], 0
        return tuple(self.state), {}

    def step(self, action):
        if self.spec.drives:
            for number, drive in enumerate(action):
                self.state[number % len(self.state)] += 0.1 * drive
        else:
            weakness, axis = divmod(action // 2, len(self.state))
            self.state[axis] += (0.1 if action % 2 else -0.1) / (1 + weakness)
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
