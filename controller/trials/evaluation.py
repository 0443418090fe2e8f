"""Trying a policy with learning paused: the ADFQ poster's semi-greedy protocol."""

import copy
import random
from collections.abc import Sequence
from typing import Any

from controller.learners.base import Learner
from controller.runtime.agent import Agent, make_agent

PAUSES = 100
STEP_SHARE = 50
"""An evaluation takes at most the run's steps divided by this."""
MOST_STEPS = 1000
"""The limit where a run is counted in episodes."""


def pauses(length: int) -> list[int]:
    """After how many of a run's steps, or episodes, each evaluation comes."""
    return sorted({-(-length * i // PAUSES) for i in range(1, PAUSES + 1)})


def semi_greedy(learner: Learner, epsilon: float, seed: int, delay: int) -> Agent:
    """Acts at random with chance ε, and else takes a best action. The learner is left as it is."""
    spec, chance = learner.spec, random.Random(f"evaluation {seed}")
    # A learner of drives remembers its last readings, and is in the middle of an episode of its own.
    agent = make_agent(copy.deepcopy(learner) if spec.drives else learner, frozen=True, delay=delay)
    greedy = agent.policy

    def policy(state: Any, in_flight: Sequence[int] = ()) -> Any:
        if chance.random() < epsilon:
            return tuple(chance.uniform(*span) for span in spec.drives) or chance.randrange(spec.actions)
        return (
            greedy(state, in_flight) if spec.drives else chance.choice(learner.best_actions(state, in_flight))
        )

    agent.policy = policy
    return agent
