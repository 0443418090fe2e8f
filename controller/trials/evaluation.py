"""Trying a policy with learning paused: the ADFQ poster's semi-greedy protocol."""

import copy
import random
from collections.abc import Sequence
from typing import Any

from controller.learners.base import Learner
from controller.learners.yardsticks import random_action
from controller.runtime.agent import Advice, Agent, make_agent

PAUSES = 100
STEP_SHARE = 50
"""An evaluation takes at most the run's steps divided by this."""
MOST_STEPS = 1000
"""The limit where a run is counted in episodes."""


def pauses(length: int) -> list[int]:
    """After how many of a run's steps, or episodes, each evaluation comes."""
    return sorted({-(-length * i // PAUSES) for i in range(1, PAUSES + 1)})


def semi_greedy(
    learner: Learner, epsilon: float, seed: int, delay: int, baseline: Advice | None = None
) -> Agent:
    """Acts at random with chance ε, and else takes a best action. The learner is left as it is."""
    spec, chance = learner.spec, random.Random(f"evaluation {seed}")
    # These remember their last readings or draws, and are in the middle of an episode of their own.
    remembers = bool(spec.drives) or not learner.learns
    agent = make_agent(copy.deepcopy(learner) if remembers else learner, True, delay, baseline)
    greedy = agent.policy

    def policy(state: Any, in_flight: Sequence[int] = ()) -> Any:
        if chance.random() < epsilon:
            return random_action(spec, chance)
        return (
            greedy(state, in_flight) if remembers else chance.choice(learner.best_actions(state, in_flight))
        )

    agent.policy = policy
    return agent
