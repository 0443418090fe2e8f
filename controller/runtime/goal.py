"""What the host changes in each reading: setpoints that were sent by hand, and the reward."""

from typing import Any

from controller.runtime.journal import STEERED
from controller.runtime.reward import HostReward
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE, Reading
from protocol.messages import FIRST
from protocol.spec import Spec


class Goal:
    """Give it every reading in turn, if it has a reward or a setpoint."""

    def __init__(self, spec: Spec, reward: HostReward | None = None) -> None:
        self.reward, self._discrete = reward, spec.discrete
        self.setpoints: dict[int, float] = {}
        """By dimension."""
        self._before: Any = None  # The last reading's state, if it was valid.

    def amend(self, reading: Reading) -> Reading:
        tick, numbers, reward, action, age, flags, trip, late, steps = reading
        if self.setpoints:  # The plant's reward is for its own setpoint, so it is not to be learned from.
            numbers = tuple(self.setpoints.get(index, x) for index, x in enumerate(numbers))
            flags |= STEERED if flags & FIRST else STEERED | NO_REWARD
        state = None if flags & NO_STATE else int(numbers[0]) if self._discrete else numbers
        if self.reward and not flags & FIRST:
            if steps == 1 and not (self._before is None or flags & (NO_STATE | NO_ACTION)):
                reward, flags = self.reward(self._before, action, state), flags & ~NO_REWARD
            else:
                reward, flags = 0.0, flags | NO_REWARD
        self._before = state
        return Reading(tick, numbers, reward, action, age, flags, trip, late, steps)
