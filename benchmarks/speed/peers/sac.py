"""Stable-Baselines3's SAC on the rotary pendulum, with its defaults, and given the true speeds."""

import math
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import SAC

from sim_plant.tasks.rigs import Furuta


class _WithSpeeds(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (5,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.rig, self.held = Furuta(), False

    def _state(self):
        arm, rod, arm_speed, rod_speed = self.rig.x
        return np.float32([arm, math.sin(rod), math.cos(rod), arm_speed / 10, rod_speed / 10])

    def reset(self, *, seed=None, options=None):
        self.rig.reset(seed=seed)
        return self._state(), {}

    def step(self, action):
        _, reward, _, over, _ = self.rig.step(action)
        self.held |= over and self.rig.figures().settled_error < Furuta.held_below
        return self._state(), reward, False, over, {}


def seconds_to_hold(seed, most):
    """Of processor time, to the end of the first episode that holds it. It gives up after `most`."""
    torch.set_num_threads(1)
    sac, began = SAC("MlpPolicy", env := _WithSpeeds(), seed=seed), time.process_time()
    sac.learn(10**9, lambda *_: not env.held and time.process_time() - began < most)
    return time.process_time() - began, env.held
