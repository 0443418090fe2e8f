"""What a plant says of itself: all that a learner is ever told."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from protocol.errors import UsageError
from protocol.text import plain

MAX_DIMENSIONS = 32
MAX_ACTIONS = 128
MAX_DRIVES = 8
MAX_STATES = 2**24
MAX_NAME_BYTES = 64


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    def converted(values: Any) -> tuple[Any, ...]:
        if isinstance(values, str | bytes):
            raise TypeError
        return tuple(map(convert, values))

    return converted


def _row(*kinds: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda row: tuple(kind(value) for kind, value in zip(kinds, row, strict=True))


def _limits(limits: Any) -> tuple[Any, ...]:
    rows = [(index, *span) for index, span in limits.items()] if isinstance(limits, Mapping) else limits
    return tuple(sorted(map(_row(operator.index, float, float), rows)))


_NUMBERS = (_each(float), "a sequence of numbers")
_LABELS = (_each(str.strip), "a sequence of strings")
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
    "drives": (_each(_row(float, float)), "a sequence of (low, high)"),
    "follows": (_each(_row(operator.index, operator.index)), "a sequence of (dimension, its setpoint's)"),
    "limits": (_limits, "a dict from a dimension to (low, high), or a sequence of (dimension, low, high)"),
    "names": _LABELS,
    "units": _LABELS,
}


@dataclasses.dataclass(frozen=True)
class Spec:
    """A plant's states and actions.

    Give either `low` and `high`, or a count of `states`; and either a count of `actions`, or `drives`.
    """

    name: str
    actions: int = 0
    low: tuple[float, ...] = ()
    """With `high`, the range that each dimension usually keeps to. Either may be infinite."""
    high: tuple[float, ...] = ()
    states: int = 0
    episodic: bool = True
    wraps: tuple[int, ...] = ()
    """Indices of the dimensions whose two bounds are the same point, such as angles."""
    reward_range: tuple[float, float] | None = None
    discount: float | None = None
    drives: tuple[tuple[float, float], ...] = ()
    """The low and high of each real-valued drive. An action is then that many floats."""
    follows: tuple[tuple[int, int], ...] = ()
    """Pairs of a reading's dimension and its setpoint's."""
    limits: tuple[tuple[int, float, float], ...] = ()
    """A dimension, and the low and high to keep it inside. One of the two may be infinite."""
    names: tuple[str, ...] = ()
    """Of the state's dimensions and then of the drives, or empty. The drives' are "" if left out."""
    units: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field, (convert, wanted) in _CONVERSIONS.items():  # NumPy's numbers become Python's.
            if (value := getattr(self, field)) is not None or field not in ("reward_range", "discount"):
                try:
                    object.__setattr__(self, field, convert(value))
                except (TypeError, ValueError, OverflowError):
                    raise UsageError(f"the plant's spec is not valid: {field} must be {wanted}") from None
        object.__setattr__(self, "name", plain(self.name))
        for field in ("names", "units"):
            labels = tuple(map(plain, getattr(self, field)))
            object.__setattr__(
                self, field, labels + ("",) * len(self.drives) * (len(labels) == self.dimensions)
            )
        for problem in (*_action_problems(self), *_state_problems(self), *_hint_problems(self)):
            raise UsageError(f"the plant's spec is not valid: {problem}")

    @property
    def discrete(self) -> bool:
        """Whether the states are counted."""
        return self.states > 0

    @property
    def bounded(self) -> bool:
        return all(map(math.isfinite, self.low + self.high))

    @property
    def dimensions(self) -> int:
        """How many numbers a state holds: one, for a discrete plant."""
        return len(self.low) or 1

    @property
    def idle_action(self) -> Any:
        """A valid action for where none is meant: action 0, or each drive as near to 0 as it goes."""
        return tuple(min(max(0.0, low), high) for low, high in self.drives) or 0

    def describe_states(self) -> str:
        if self.discrete:
            return f"{self.states} discrete states"
        return "states in " + " x ".join(
            f"[{low:.6g}, {high:.6g}]" + (" (wraps)" if index in self.wraps else "")
            for index, (low, high) in enumerate(zip(self.low, self.high, strict=True))
        )

    def describe_actions(self) -> str:
        if not self.drives:
            return f"{self.actions} actions"
        ranges = " x ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self.drives)
        return f"{'a drive' if len(self.drives) == 1 else 'drives'} in {ranges}"

    def misfit(self, other: "Spec") -> str | None:
        """Why what was learned on this plant would be wrong on `other`, if it would."""
        if self.actions != other.actions or not _alike(sum(self.drives, ()), sum(other.drives, ())):
            return f"{other.describe_actions()} in place of {self.actions or self.describe_actions()}"
        same_bounds = _alike(self.low + self.high, other.low + other.high)
        if (self.states, self.wraps) != (other.states, other.wraps) or not same_bounds:
            return f"{other.describe_states()} in place of {self.describe_states()}"
        if self.drives and self.follows != other.follows:
            return f"setpoints {list(other.follows)} in place of {list(self.follows)}"
        return None

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, so a bound or a limit that is missing is None."""
        return {field: _json_value(value) for field, value in dataclasses.asdict(self).items()}

    @classmethod
    def from_json(cls, values: Any) -> "Spec":
        """The reverse of `as_json`. Fields that it does not know are ignored."""
        try:
            known = {field: values[field] for field in _CONVERSIONS if field in values}
            known["low"] = [_or(low, -math.inf) for low in known.get("low", ())]
            known["high"] = [_or(high, math.inf) for high in known.get("high", ())]
            limits = known.get("limits", ())
            known["limits"] = [(i, _or(low, -math.inf), _or(high, math.inf)) for i, low, high in limits]
            return cls(**known)
        except UsageError:
            raise
        except (TypeError, ValueError):
            raise UsageError("the plant's spec is not valid: it lacks a name, or is misshapen") from None


def _json_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_json_value(part) for part in value]
    return None if value in (math.inf, -math.inf) else value


def _or(value: Any, missing: float) -> Any:
    return missing if value is None else value


def _alike(ours: tuple[float, ...], theirs: tuple[float, ...]) -> bool:
    """Loosely, since a link may round them to float32."""
    return len(ours) == len(theirs) and all(
        math.isclose(a, b, rel_tol=1e-5) for a, b in zip(ours, theirs, strict=True)
    )


def _action_problems(spec: Spec) -> Iterator[str]:
    if spec.drives and spec.actions:
        yield "it has both a count of actions and drives"
    if not spec.drives and not 1 <= spec.actions <= MAX_ACTIONS:
        yield f"it has no drives and {spec.actions} actions, and the limit is 1 to {MAX_ACTIONS}"
    if len(spec.drives) > MAX_DRIVES:
        yield f"it has {len(spec.drives)} drives, and the limit is {MAX_DRIVES}"
    for index, (low, high) in enumerate(spec.drives):
        if not (low < high and math.isfinite(high - low)):
            yield f"drive {index} runs from {low:g} to {high:g}; its range must be finite and rising"


def _state_problems(spec: Spec) -> Iterator[str]:
    if bool(spec.states) == bool(spec.low):
        yield "it needs either state bounds or a state count"
    if not 0 <= spec.states <= MAX_STATES:
        yield f"it has {spec.states} states, and the limit is {MAX_STATES}"
    if len(spec.low) != len(spec.high):
        yield f"it has {len(spec.low)} lower bounds and {len(spec.high)} upper bounds"
    if len(spec.low) > MAX_DIMENSIONS:
        yield f"it has {len(spec.low)} state dimensions, and the limit is {MAX_DIMENSIONS}"
    for index, (low, high) in enumerate(zip(spec.low, spec.high, strict=False)):
        if not low < high:
            yield f"dimension {index} runs from {low:g} to {high:g}; bounds must be rising"
        if index in spec.wraps and not math.isfinite(high - low):
            yield f"dimension {index} wraps, so it needs finite bounds"
    named = {"wraps": spec.wraps, "follows": sum(spec.follows, ()), "limits": [row[0] for row in spec.limits]}
    for field, indices in named.items():
        if outside := [index for index in indices if not 0 <= index < len(spec.low)]:
            yield f"{field} names dimension {outside[0]}, but it has {len(spec.low)}, counted from 0"


def _hint_problems(spec: Spec) -> Iterator[str]:
    if (span := spec.reward_range) is not None and not (
        len(span) == 2 and span[0] <= span[1] and math.isfinite(span[1] - span[0])
    ):
        yield f"its reward range {span} is not two finite, rising numbers"
    if spec.discount is not None and not 0 <= spec.discount < 1:
        yield f"its discount {spec.discount:g} is not at least 0 and below 1"
    readings = {reading for reading, _ in spec.follows}
    if len(readings) < len(spec.follows) or any(setpoint in readings for _, setpoint in spec.follows):
        yield "in follows, a reading has one setpoint, and is not itself a setpoint"
    if len({row[0] for row in spec.limits}) < len(spec.limits):
        yield "limits names a dimension twice"
    for index, low, high in spec.limits:
        if not low < high:
            yield f"the limits of dimension {index} run from {low:g} to {high:g}; they must be rising"
    for field, labels in (("names", spec.names), ("units", spec.units)):
        if len(labels) not in (0, spec.dimensions + len(spec.drives)):
            yield f"it has {len(labels)} {field}; give one for each dimension, and then for each drive"
    if any(len(text.encode()) > MAX_NAME_BYTES for text in (spec.name, *spec.names, *spec.units)):
        yield f"a name or unit is over the limit of {MAX_NAME_BYTES} bytes"
