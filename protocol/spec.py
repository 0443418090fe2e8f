"""What a plant says of itself: all that a learner is ever told."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from protocol.errors import UsageError

MAX_DIMENSIONS = 32
MAX_ACTIONS = 128
MAX_STATES = 2**24
MAX_NAME_BYTES = 64

_NUMBERS = (lambda values: tuple(map(float, values)), "a sequence of numbers")
_CONVERSIONS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "name": (str, "text"),
    "actions": (operator.index, "a whole number"),
    "low": _NUMBERS,
    "high": _NUMBERS,
    "states": (operator.index, "a whole number"),
    "episodic": (bool, "true or false"),
    "wraps": (lambda values: tuple(sorted(set(map(operator.index, values)))), "a sequence of whole numbers"),
    "reward_range": _NUMBERS,
    "discount": (float, "a number"),
}


@dataclass(frozen=True)
class Spec:
    """A plant's states and actions. Give either `low` and `high`, or a count of `states`."""

    name: str
    actions: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    states: int = 0
    episodic: bool = True
    wraps: tuple[int, ...] = ()
    """Indices of the dimensions whose two bounds are the same point, such as angles."""
    reward_range: tuple[float, float] | None = None
    discount: float | None = None

    def __post_init__(self) -> None:
        for field, (convert, wanted) in _CONVERSIONS.items():  # NumPy's numbers become Python's.
            if (value := getattr(self, field)) is not None or field not in ("reward_range", "discount"):
                try:
                    object.__setattr__(self, field, convert(value))
                except (TypeError, ValueError, OverflowError):
                    raise UsageError(f"the plant's spec is not valid: {field} must be {wanted}") from None
        if problem := self._problem():
            raise UsageError(f"the plant's spec is not valid: {problem}")

    def _problem(self) -> str | None:
        if len(self.name.encode()) > MAX_NAME_BYTES:
            return f"its name is over the limit of {MAX_NAME_BYTES} bytes"
        if not 1 <= self.actions <= MAX_ACTIONS:
            return f"it has {self.actions} actions, and the limit is 1 to {MAX_ACTIONS}"
        if bool(self.states) == bool(self.low):
            return "it needs either state bounds or a state count"
        if not 0 <= self.states <= MAX_STATES:
            return f"it has {self.states} states, and the limit is {MAX_STATES}"
        if len(self.low) != len(self.high):
            return f"it has {len(self.low)} lower bounds and {len(self.high)} upper bounds"
        if len(self.low) > MAX_DIMENSIONS:
            return f"it has {len(self.low)} state dimensions, and the limit is {MAX_DIMENSIONS}"
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            if not (low < high and math.isfinite(high - low)):
                return f"dimension {index} runs from {low:g} to {high:g}; bounds must be finite and rising"
        if any(not 0 <= index < len(self.low) for index in self.wraps):
            return f"dimensions {list(self.wraps)} wrap, but it has {len(self.low)}, counted from 0"
        if (span := self.reward_range) is not None and not (
            len(span) == 2 and span[0] <= span[1] and math.isfinite(span[1] - span[0])
        ):
            return f"its reward range {span} is not two finite, rising numbers"
        if self.discount is not None and not 0 <= self.discount < 1:
            return f"its discount {self.discount:g} is not at least 0 and below 1"
        return None

    @property
    def discrete(self) -> bool:
        return self.states > 0

    @property
    def dimensions(self) -> int:
        """How many numbers a state holds: one, for a discrete plant."""
        return len(self.low) or 1

    def describe_states(self) -> str:
        if self.discrete:
            return f"{self.states} discrete states"
        return "states in " + " x ".join(
            f"[{low:.6g}, {high:.6g}]" + (" (wraps)" if index in self.wraps else "")
            for index, (low, high) in enumerate(zip(self.low, self.high, strict=True))
        )

    def misfit(self, other: "Spec") -> str | None:
        """Why what was learned on this plant would be wrong on `other`, if it would."""
        if self.actions != other.actions:
            return f"{other.actions} actions in place of {self.actions}"
        same_states = (self.states, len(self.low), self.wraps) == (other.states, len(other.low), other.wraps)
        if same_states:  # Bounds are compared loosely, since a link may round them to float32.
            bounds = zip(self.low + self.high, other.low + other.high, strict=True)
            same_states = all(math.isclose(ours, theirs, rel_tol=1e-5) for ours, theirs in bounds)
        return None if same_states else f"{other.describe_states()} in place of {self.describe_states()}"
