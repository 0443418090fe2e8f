import gymnasium
import numpy as np


class Echo(gymnasium.Env):
    """It always sees the same thing, and notes each action."""

    def __init__(self, observation_space, action_space, observation=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.observation, self.calls = observation, []

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        self.calls.append(action)
        return self.observation, np.float32(1), np.False_, False, {}
