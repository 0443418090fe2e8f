"""The numbers in a STATE, checked against the plant's spec and rounded to float32."""

import math
import struct
from typing import Any

from protocol.errors import BadMessage
from protocol.spec import Spec

_NOT_FLOAT32 = (struct.error, OverflowError, TypeError)


class StateParts:
    """Each method returns its part, or raises BadMessage with what is wrong with it."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._numbers = struct.Struct(f"<{spec.dimensions + 1}f")
        self._drives = struct.Struct(f"<{len(spec.drives)}f")

    def state_and_reward(self, state: Any, reward: float) -> tuple[tuple[float, ...], float]:
        if count := self._spec.states:
            if type(state) is not int or not 0 <= state < count:
                raise BadMessage(f"a state is not a whole number from 0 to {count - 1}")
            state = (state,)
        try:
            numbers = self._numbers.unpack(self._numbers.pack(*state, reward))
        except _NOT_FLOAT32:
            dimensions = self._spec.dimensions
            if type(state) is tuple and len(state) != dimensions:
                raise BadMessage(f"`state` holds {len(state)} numbers, and the bounds {dimensions}") from None
            raise BadMessage(
                f"a state and reward are not {dimensions} numbers and one, within float32"
            ) from None
        if not math.isfinite(sum(numbers)):
            raise BadMessage(f"a {'state' if math.isfinite(numbers[-1]) else 'reward'} is NaN or infinite")
        return numbers[:-1], numbers[-1]

    def state(self, state: Any) -> tuple[float, ...]:
        return self.state_and_reward(state, 0.0)[0]

    def reward(self, reward: float) -> float:
        return self.state_and_reward(0 if self._spec.states else (0.0,) * self._spec.dimensions, reward)[1]

    def action(self, action: Any) -> Any:
        if count := self._spec.actions:
            if type(action) is not int or not 0 <= action < count:
                raise BadMessage(f"a state names action {action!a:.40}, and there are {count}")
            return action
        try:
            drives = self._drives.unpack(self._drives.pack(*action))
        except _NOT_FLOAT32:
            raise BadMessage(
                f"a state's `action` is not an array of {len(self._spec.drives)} numbers"
            ) from None
        if not math.isfinite(sum(drives)):
            raise BadMessage("a state's `action` is NaN or infinite")
        return drives
