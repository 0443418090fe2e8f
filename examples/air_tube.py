"""A table-tennis ball in a tube over a fan. It pays only while the ball floats within 4 cm of a mark.

controller trials examples/air_tube.py:AirTube --levels 4 --episodes 40
"""

import gymnasium as gym
import numpy as np

TICK, TOP_CM, MARK_CM, STEPS = 0.05, 100.0, 65.0, 200


class AirTube(gym.Env):
    """The state is the ball's height in cm, its speed in cm/s, and the fan's in rpm."""

    observation_space = gym.spaces.Box(np.float32([0, -500, 0]), np.float32([TOP_CM, 500, 10_000]))
    action_space = gym.spaces.Box(0.4, 1.0, (1,))  # The fan's duty: split it with --levels.
    step_seconds = TICK  # It is a simulation: a step covers this time at any --rate.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.speed, self.fan, self.steps = 0.0, 0.0, 2000.0, 0
        return self.sense(), {}

    def sense(self):
        return np.float32([round(self.height, 1), self.speed, self.fan + self.np_random.normal(0, 10)])

    def step(self, action):
        self.fan += 0.12 * (5000 * float(action[0]) - self.fan)
        wind = 0.2 * self.fan + self.np_random.normal(0, 8) - self.speed
        self.speed += TICK * 981 * (wind * abs(wind) / 750**2 - 1)
        self.height += TICK * self.speed
        if not 0 <= self.height <= TOP_CM:  # It rests on the grille, or against the cap.
            self.height, self.speed = min(max(self.height, 0), TOP_CM), 0.0
        self.steps += 1
        return self.sense(), float(abs(self.height - MARK_CM) < 4), False, self.steps >= STEPS, {}
