"""Mountain car as a MicroPython plant that needs no wiring. On a board, save it as main.py."""

import math
import sys

import tickwise  # type: ignore[import-not-found]

LEFT, GOAL, TOP_SPEED, STEP_LIMIT = -1.2, 0.5, 0.07, 500


class MountainCar(tickwise.Plant):  # type: ignore[misc]
    name, rate, actions = "mountain-car", 100.0, 3
    low, high = (LEFT, -TOP_SPEED), (GOAL, TOP_SPEED)
    reward_range, discount = (-1, 0), 0.99
    stepped, step_us = True, 10_000

    def reset(self, begin: bool) -> tuple[float, float]:
        self.position, self.velocity, self.steps = -math.pi / 6, 0.0, 0
        return self.position, self.velocity

    def sense(self, action: int) -> tuple[tuple[float, float], int, bool, bool]:
        push = 0.001 * (action - 1) - 0.0025 * math.cos(3 * self.position)
        self.velocity = min(max(self.velocity + push, -TOP_SPEED), TOP_SPEED)
        self.position = min(self.position + self.velocity, GOAL)
        if self.position <= LEFT:
            self.position, self.velocity = LEFT, 0.0
        self.steps += 1
        arrived = self.position >= GOAL
        return (self.position, self.velocity), 0 if arrived else -1, arrived, self.steps >= STEP_LIMIT


car = MountainCar()
if len(sys.argv) > 1:  # Under the unix port: the tick period in microseconds.
    car.rate = int(sys.argv[1]) and 1e6 / int(sys.argv[1])
tickwise.serve(car)
