"""What a check may do to a plant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.check.probe import SHORT_HOLD
from protocol.spec import Spec

STRENGTH = 0.75
FEWEST_TICKS = 10
"""Of the first probe, however slow the plant."""


class Stage(NamedTuple):
    """A further probe, for a plant that has shown no response."""

    effort: float
    durations: int
    """How many times as long as the first it lasts, ..."""
    ticks: int
    """... or this many ticks if that is longer, ..."""
    seconds: float
    """... though for their sake no longer than this."""
    holds: int
    """How many of its longest holds would fill it."""

    def hold(self, ticks: int, spec: Spec) -> int:
        """Discrete states tell most when the action changes often, so they end with that."""
        return 2 if spec.discrete and self is STAGES[-1] else max(ticks // self.holds, SHORT_HOLD)


STAGES = Stage(0.5, 3, 150, 20.0, 30), Stage(1.0, 6, 300, 40.0, 15)


@dataclass(frozen=True)
class Plan:
    consent: Callable[[str], bool]
    """Is told what would move, and returns whether it may."""
    actions: Sequence[int] = ()
    """Those that may be sent; all if empty."""
    seconds: float = 3.0
    patience: float = 10.0
    say: Callable[[str], None] = lambda _: None
    strength: float = STRENGTH
    """The most of each drive's range that may be used."""

    def seconds_of(self, stage: Stage, period: float) -> float:
        return max(stage.durations * self.seconds, min(stage.ticks * period, stage.seconds))
