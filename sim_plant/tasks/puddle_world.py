"""Puddle world: Xia and Zhao, section V.B. The actions move east, south, west and north."""

import math
import random
from typing import Any

from protocol.spec import Spec
from sim_plant.plant import NOMINAL_STEP

MOVES = ((0.05, 0.0), (0.0, -0.05), (-0.05, 0.0), (0.0, 0.05))
PUDDLES = (((0.1, 0.75), (0.45, 0.75)), ((0.45, 0.4), (0.45, 0.8)))  # The ends of two centre lines.
RADIUS, NOISE, GOAL, STEP_LIMIT = 0.1, 0.01, 1.9, 200


def depth(x: float, y: float) -> float:
    """How far inside the deeper puddle a point lies."""
    nearest = RADIUS
    for (x0, y0), (x1, y1) in PUDDLES:
        nearest = min(nearest, math.hypot(max(x0 - x, 0.0, x - x1), max(y0 - y, 0.0, y - y1)))
    return RADIUS - nearest


class PuddleWorld:
    step_seconds = NOMINAL_STEP
    spec = Spec("puddle-world", 4, (0, 0), (1, 1), reward_range=(-21, 0), discount=0.98)

    def __init__(self) -> None:
        self.random = random.Random()

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.random.seed(seed)
        self.state, self.steps = (0.2, 0.6), 0
        return self.state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        x = max(0.0, min(self.state[0] + MOVES[action][0] + self.random.gauss(0, NOISE), 1.0))
        y = max(0.0, min(self.state[1] + MOVES[action][1] + self.random.gauss(0, NOISE), 1.0))
        self.state, arrived = (x, y), x + y >= GOAL
        self.steps += 1
        reward = 0.0 if arrived else -1.0 - 200 * depth(x, y)
        return self.state, reward, arrived, not arrived and self.steps >= STEP_LIMIT, {}
