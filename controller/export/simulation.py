"""Trying a policy for whole episodes, on a simulated plant or on a learner's model of one."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from sim_plant.device import PlantDevice
from sim_plant.plant import Plant

EPISODES, LONGEST_EPISODE = 10, 1000

Choose = Callable[[Any, list[Any]], Any]
"""From a state, and the actions in flight."""


@dataclass(frozen=True)
class Simulation:
    place: str
    """For messages, such as "on servo"."""
    make: Callable[[], Plant]
    """A new plant for each trial, since one may wear out."""
    noise: float = 0.0
    delay_ticks: int = 0

    def run(self, begin: Callable[[], Choose], seed: int, delay_ticks: int = 0) -> tuple[Array, float]:
        """The states, and the mean return. `begin` is called at each episode's start."""
        device, states, earned = PlantDevice(self.make(), seed, self.noise), [], 0.0
        for _ in range(EPISODES):
            choose, state, in_flight = begin(), device.reset(), deque[Any]()
            for step in range(LONGEST_EPISODE):
                states.append(state)
                action = choose(state, list(in_flight))
                in_flight += [action] * (1 if step else 1 + max(delay_ticks, self.delay_ticks))
                state, reward, terminated, truncated, _ = device.sense(in_flight.popleft())
                earned += reward
                if terminated or truncated:
                    break
        return np.array(states, float), earned / EPISODES


def compare(place: str, ours: float, theirs: float) -> str:
    change = f" ({(ours - theirs) / abs(theirs):+.1%})" if theirs else ""
    return f"{place} its mean return is {ours:.4g}, against the learner's {theirs:.4g}{change}."
