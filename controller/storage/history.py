"""What a checkpoint holds besides its learners: where they learned, for how long, and how well they did."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from controller.display.units import microseconds
from protocol.messages import Hello
from protocol.text import plain
from sim_plant.plant import NOMINAL_STEP

Score = tuple[float, float]
"""An episode's return, and then its return per step, which tells apart two ways to the same reward."""

_SAME_STEP = 0.02  # A board's timer may round its period by this share.
_MOST_SCORES, _LONGEST_DELAY, _LARGEST = 100, 32, 1e60


class RewardId(NamedTuple):
    """Of a reward on the host: its flag's text, and a digest of what it computes. Empty for the plant's."""

    name: str = ""
    digest: str = ""

    @classmethod
    def from_json(cls, values: Any) -> "RewardId":
        return cls(*(plain(text[:200]) for text in values or ()))


@dataclass(frozen=True)
class Best:
    """When the best policy was kept, and the episodes that it was judged on."""

    ticks: int
    episodes: int
    scores: tuple[Score, ...] = ()


@dataclass(frozen=True)
class History:
    """The counts cover every run that led here."""

    ticks: int = 0
    episodes: int = 0
    delay_ticks: int = 0
    plant_name: str = ""
    link: str = ""
    rate_hz: float | None = None
    step_seconds: float | None = None
    recent: tuple[Score, ...] = ()
    best: Best | None = None
    reward: RewardId = RewardId()
    """What scored the learner's steps."""

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"best": self.best and vars(self.best)}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "History":
        """Raises KeyError, TypeError or ValueError unless they are what a run could have written."""
        best = values.get("best")
        return cls(
            whole_number(values, "ticks"),
            whole_number(values, "episodes"),
            whole_number(values, "delay_ticks", _LONGEST_DELAY),
            plain(str(values["plant_name"])[:200]),
            plain(str(values["link"])[:200]),
            _positive(values, "rate_hz"),
            _positive(values, "step_seconds"),
            _scores(values.get("recent", ())),
            Best(whole_number(best, "ticks"), whole_number(best, "episodes"), _scores(best["scores"]))
            if best is not None
            else None,
            RewardId.from_json(values.get("reward")),
        )

    def on_plant(self, hello: Hello, link: str) -> "History":
        step_seconds = hello.step_seconds or self.step_seconds
        return dataclasses.replace(
            self, plant_name=hello.spec().name, link=link, rate_hz=hello.rate_hz, step_seconds=step_seconds
        )

    def other_step(self, hello: Hello) -> str | None:
        """How this plant's steps differ in length from those that were learned from, if they do."""
        then, now, simulated = self.step_seconds, hello.step_seconds, hello.step_us is not None
        if not now or (then and math.isclose(then, now, rel_tol=_SAME_STEP)):
            return None
        if not then or (then == NOMINAL_STEP and not simulated and not hello.drives):
            # The file states no step, or its task had no time of its own. That leaves the tick rate,
            # which says nothing of a simulation's step.
            then = 1 / self.rate_hz if self.rate_hz and not simulated else None
        if not then or math.isclose(then, now, rel_tol=_SAME_STEP):
            return None
        ours, theirs = (f"{microseconds(step * 1e6)} ({1 / step:.4g} Hz)" for step in (then, now))
        return f"steps of {theirs} in place of {ours}"


def whole_number(values: dict[str, Any], key: str, most: float = math.inf) -> int:
    if type(value := values[key]) is not int or not 0 <= value <= min(most, _LARGEST):
        raise ValueError(f"its {key} is not a whole number in range")
    return value


def _positive(values: dict[str, Any], key: str) -> float | None:
    if (value := values.get(key)) is not None and not 1e-9 <= value <= 1e9:
        raise ValueError(f"its {key} is out of range")
    return value and float(value)


def _scores(pairs: Any) -> tuple[Score, ...]:
    scores = tuple((float(total), float(rate)) for total, rate in pairs)
    if len(scores) > _MOST_SCORES or not all(abs(number) < _LARGEST for pair in scores for number in pair):
        raise ValueError("its scores are out of range")
    return scores
