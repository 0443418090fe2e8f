"""A command, and its text."""

import math
from enum import IntEnum
from typing import NamedTuple

from controller.display.names import state_names
from controller.numerics.memory import float32
from protocol.errors import UsageError
from protocol.spec import Spec
from protocol.text import plain

OWN_SETPOINT = "plant"
FORMS = f"pause, resume, freeze, learn, NAME=VALUE or NAME={OWN_SETPOINT}"


class Verb(IntEnum):
    """Recordings hold these numbers."""

    PAUSE = 1
    RESUME = 2
    FREEZE = 3
    LEARN = 4
    SET = 5
    RELEASE = 6


class Command(NamedTuple):
    verb: Verb
    dimension: int = 0
    """The setpoint's, for SET and RELEASE."""
    value: float = 0.0

    @classmethod
    def parse(cls, text: str, spec: Spec) -> "Command":
        name, equals, value = (part.strip() for part in plain(text).partition("="))
        if not equals:
            if (verb := Verb.__members__.get(name.upper())) is None or verb >= Verb.SET:
                raise UsageError(f"{name[:80]!r} is no command; send {FORMS}")
            return cls(verb)
        reading, setpoint = _followed(name, spec)
        if value.lower() == OWN_SETPOINT:
            return cls(Verb.RELEASE, setpoint)
        return cls(Verb.SET, setpoint, _setpoint_value(value, reading, setpoint, spec))

    def text(self, spec: Spec) -> str:
        if self.verb < Verb.SET:
            return self.verb.name.lower()
        value = f"{self.value:g}" if self.verb == Verb.SET else OWN_SETPOINT
        return f"{state_names(spec)[self.dimension]}={value}"


def _followed(name: str, spec: Spec) -> tuple[int, int]:
    """A setpoint goes by its own name or its reading's, and a plant's only one by `setpoint` too."""
    if not spec.follows:
        raise UsageError(f"{spec.name} declares no setpoint; a plant does that with `follows`")
    names = state_names(spec)
    for pair in spec.follows:
        if name in (names[pair[0]], names[pair[1]]) or (name == "setpoint" and len(spec.follows) == 1):
            return pair
    known = ", ".join(f"{names[setpoint]} (for {names[reading]})" for reading, setpoint in spec.follows)
    raise UsageError(f"{spec.name} has no setpoint {name[:80]!r}; it has {known}")


def _setpoint_value(text: str, reading: int, setpoint: int, spec: Spec) -> float:
    """It must lie within the setpoint's bounds, and within any limits on it or on its reading."""
    spans = [(spec.low[setpoint], spec.high[setpoint])]
    spans += [(low, high) for index, low, high in spec.limits if index in (reading, setpoint)]
    low, high = max(span[0] for span in spans), min(span[1] for span in spans)
    try:
        value = float32(float(text))
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and low <= value <= high):
        unit = f" {spec.units[setpoint]}".rstrip() if spec.units else ""
        raise UsageError(f"a setpoint of {text[:80]!r} is not a number from {low:g} to {high:g}{unit}")
    return value
