"""A gantry crane. Carry a hanging load to a mark, and leave it still.

controller trials examples/crane.py:Crane --episodes 40
"""

import math

import gymnasium as gym
import numpy as np

TICK, RAIL, MARK, ROPE, STEPS = 0.05, 1.2, 0.9, 0.5, 150


class Crane(gym.Env):
    """The state is the trolley's place and speed in m and m/s, and the rope's angle and rate in degrees."""

    observation_space = gym.spaces.Box(np.float32([0, -5, -180, -1000]), np.float32([RAIL, 5, 180, 1000]))
    action_space = gym.spaces.Discrete(3)  # left, off, right
    step_seconds = TICK  # It is a simulation: a step covers this time at any --rate.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.angle = self.np_random.uniform([0.1, -0.15], [0.3, 0.15])
        self.speed, self.rate, self.steps = 0.0, 0.0, 0
        return self.sense(), {}

    def sense(self):
        return np.float32([self.place, self.speed, math.degrees(self.angle), math.degrees(self.rate)])

    def step(self, action):
        before = self.speed
        self.speed += TICK * (1.5 * (action - 1) - 2 * self.speed)
        self.place += TICK * self.speed
        if not 0 <= self.place <= RAIL:  # The end stops.
            self.place, self.speed = min(max(self.place, 0), RAIL), 0.0
        kick = (self.speed - before) * math.cos(self.angle) + TICK * 9.81 * math.sin(self.angle)
        self.rate += self.np_random.normal(0, 0.005) - kick / ROPE - TICK * 0.05 * self.rate
        self.angle += TICK * self.rate
        self.steps += 1
        cost = abs(self.place + ROPE * math.sin(self.angle) - MARK) + 0.5 * abs(self.angle)
        return self.sense(), -cost, False, self.steps >= STEPS, {}
