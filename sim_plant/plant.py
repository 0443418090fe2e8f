"""What a plant written in Python looks like."""

import traceback
from typing import Any, Protocol

from protocol.errors import TickwiseError
from protocol.spec import Spec

APPLIED = "applied_action"
NOMINAL_STEP = 0.01
"""The `step_seconds` of a simulation that has no time of its own."""


class Plant(Protocol):
    """Gymnasium's `reset` and `step`, with a spec in place of spaces.

    A state is a sequence of numbers, or an integer where the spec has a state count. A plant may
    also have `go_safe()`, `actuate(action)`, `fault` and `step_seconds`: see docs/own-plant.md.
    """

    spec: Spec

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. The seed is given the first time only."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Takes an integer, or a float for each drive. Returns what Gymnasium's `step` does."""


def blame(doing: str, error: Exception) -> TickwiseError:
    """One line about an error in a user's own code, with the place where it was raised."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if isinstance(error, SyntaxError) else f" ({place.filename}, line {place.lineno})"
    return TickwiseError(f"{doing} failed with {type(error).__name__}: {error}{where}")


def call_if_there(plant: Plant, method: str, *arguments: Any) -> None:
    try:
        if hasattr(plant, method):
            getattr(plant, method)(*arguments)
    except Exception as error:
        raise blame(f"the plant's {method}", error) from error
