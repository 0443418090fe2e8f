"""A steel ball held under an electromagnet. It is unstable, and the coil's current lags its voltage.

controller trials examples/maglev.py:Maglev --episodes 40
"""

import gymnasium as gym
import numpy as np

TICK, TARGET_MM, STEPS = 0.004, 10.0, 250


class Maglev(gym.Env):
    """The state is the gap in mm, the ball's downward speed in mm/s, and the current in mA."""

    observation_space = gym.spaces.Box(np.float32([0, -2000, 0]), np.float32([50, 2000, 3000]))
    action_space = gym.spaces.Discrete(3)  # 0, 6 or 12 V
    step_seconds = TICK  # It is a simulation: a step covers this time at any --rate.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap, self.speed, self.current, self.steps = self.np_random.uniform(8.5, 11.5), 0.0, 600.0, 0
        return self.sense(), {}

    def sense(self):
        return np.float32([self.gap, self.speed, self.current] + self.np_random.normal(0, [0.01, 0.5, 2]))

    def step(self, action):
        self.current += 0.15 * (600 * action - self.current)
        lift = (self.current / 600 * (TARGET_MM + 6) / (self.gap + 6)) ** 2
        self.speed += TICK * 9810 * (1 - lift)
        self.gap += TICK * self.speed
        self.steps += 1
        lost = not 3 < self.gap < 20  # It has stuck to the magnet, or dropped.
        reward = 0.0 if lost else 1 - abs(self.gap - TARGET_MM) / 10
        return self.sense(), reward, lost, not lost and self.steps >= STEPS, {}
