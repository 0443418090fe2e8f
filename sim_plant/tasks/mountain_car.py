"""Mountain car: Xia and Zhao, equation 26. The actions push left, coast and push right."""

import math
from typing import Any

from protocol.spec import Spec
from sim_plant.plant import NOMINAL_STEP

LEFT, GOAL, TOP_SPEED, STEP_LIMIT = -1.2, 0.5, 0.07, 500


class MountainCar:
    step_seconds = NOMINAL_STEP
    spec = Spec("mountain-car", 3, (LEFT, -TOP_SPEED), (GOAL, TOP_SPEED), reward_range=(-1, 0), discount=0.99)

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self.state, self.steps = (-math.pi / 6, 0.0), 0
        return self.state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        position, velocity = self.state
        velocity += 0.001 * (action - 1) - 0.0025 * math.cos(3 * position)
        velocity = max(-TOP_SPEED, min(velocity, TOP_SPEED))
        position += velocity
        if position <= LEFT:
            position, velocity = LEFT, 0.0
        arrived = position >= GOAL
        self.state = (GOAL if arrived else position, velocity)
        self.steps += 1
        return self.state, 0.0 if arrived else -1.0, arrived, not arrived and self.steps >= STEP_LIMIT, {}
