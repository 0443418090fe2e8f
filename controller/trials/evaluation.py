"""Trying a policy with learning paused: the ADFQ poster's semi-greedy protocol."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from controller.learners.base import Learner
from controller.runtime.agent import Agent

PAUSES = 100
STEP_SHARE = 50
"""An evaluation takes at most the run's steps divided by this."""
MOST_STEPS = 1000
"""The limit where a run is counted in episodes."""


def pauses(length: int) -> list[int]:
    """After how many of a run's steps, or episodes, each evaluation comes."""
    return sorted({-(-length * i // PAUSES) for i in range(1, PAUSES + 1)})


class SemiGreedy(Agent):
    """Acts at random with chance ε, and else takes a best action. The learner is only ever read."""

    def __init__(self, learner: Learner, epsilon: float, seed: int, delay: int) -> None:
        super().__init__(learner, frozen=True, delay=delay)
        self._policy, self._epsilon, self._random = self._act, epsilon, random.Random(f"evaluation {seed}")

    def _act(self, state: Any, in_flight: Sequence[int] = ()) -> int:
        if self._random.random() < self._epsilon:
            return self._random.randrange(self.learner.spec.actions)
        best, means = self.learner.greedy(state, in_flight), self.learner.explorer.scratch.mean
        return int(self._random.choice(np.flatnonzero(means == means[best]).tolist()))
