"""The loop of the ADFQ poster: two circuits of five steps, of which the harder pays twice as much."""

from typing import Any

from protocol.spec import Spec
from sim_plant.plant import NOMINAL_STEP

# For each state, where actions 0 and 1 lead.
SUCCESSORS = ((1, 5), (2, 2), (3, 3), (4, 4), (0, 0), (0, 6), (0, 7), (0, 8), (0, 0))
PAY = {4: 1.0, 8: 2.0}  # For leaving these states.


class Loop:
    step_seconds = NOMINAL_STEP
    spec = Spec("loop", 2, states=len(SUCCESSORS), episodic=False, reward_range=(0, 2), discount=0.9)

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self.state = 0
        return self.state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, self.state = PAY.get(self.state, 0.0), SUCCESSORS[self.state][action]
        return self.state, reward, False, False, {}
