"""A learner's settings: declared in a table, and checked in one place."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from protocol.errors import UsageError
from protocol.spec import Spec


@dataclass(frozen=True)
class Setting:
    """One key of `--set`."""

    default: Any
    """A value, or a function from the plant's spec to one. `None` is shown and typed as `auto`."""
    help: str
    kind: type = float
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    per_dimension: bool = False
    """Whether it holds one number for each state dimension. A single number stands for all."""
    live: bool = False
    """Whether it may change when a checkpoint is resumed."""

    def parse(self, key: str, value: Any, spec: Spec) -> Any:
        """`value`, which may be text, as the learner takes it."""
        if self.default is None and value in (None, "auto"):
            return None
        if self.choices:
            if (choice := str(value).strip().lower()) not in self.choices:
                raise UsageError(f"{key} cannot be {value!r}; choose from {', '.join(self.choices)}")
            return choice
        if not self.per_dimension:
            return self._number(key, value)
        parts = (
            value.split(",") if isinstance(value, str) else value if hasattr(value, "__len__") else [value]
        )
        if len(parts) not in (1, spec.dimensions):
            raise UsageError(f"{key} takes one number, or one for each of {spec.dimensions} state dimensions")
        return [self._number(key, part) for part in parts] * (spec.dimensions // len(parts))

    def _number(self, key: str, value: Any) -> Any:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if math.isfinite(number) and self.low <= number <= self.high and self.kind(number) == number:
            return self.kind(number)
        limits = [
            f"{word} {x:g}"
            for word, x in (("at least", self.low), ("at most", self.high))
            if math.isfinite(x)
        ]
        kind = "a whole number" if self.kind is int else "a number"
        raise UsageError(f"{key} cannot be {value!r}; it takes {', '.join([kind, *limits])}")


def resolve(
    learner: str, table: Mapping[str, Setting], given: Mapping[str, Any], spec: Spec
) -> dict[str, Any]:
    """A value for every key of `table`: the given one, or else its default."""
    for key in given:
        if key not in table:
            hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(key, table, 1))
            listing = "".join(f"\n  {name:<18} {setting.help}" for name, setting in table.items())
            raise UsageError(f"{learner} has no setting {key!r}.{hint} Its settings are:{listing}")
    values = {key: s.default(spec) if callable(s.default) else s.default for key, s in table.items()} | dict(
        given
    )
    return {key: table[key].parse(key, value, spec) for key, value in values.items()}
