"""What the bench rigs share: a drive from -1 to 1, only what the sensors read, and an episode's figures."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protocol.spec import Spec

SUBSTEPS = 4
_SETTLED_PART = 5  # The last fifth of an episode counts as settled.
_CLEAR_OF_STOP = 0.97  # Another hit counts only once it has come back inside this share of its range.


class Figures(NamedTuple):
    """Of one episode. Errors are the true ones, free of noise, as shares of the rig's `span`."""

    error: float
    settled_error: float
    travel: float
    """The drive's mean change in a tick, as a share of its range."""
    stops: int
    """Hits on an end stop."""


class Sensor(NamedTuple):
    name: str
    unit: str
    low: float
    high: float
    wraps: bool = False
    """If not, `low` and `high` are limits to keep inside."""


class Gains(NamedTuple):
    """Of a PID, per tick and per `span`. `smoothing` is the lag of the D term's filter, in ticks."""

    p: float
    i: float
    d: float
    smoothing: float

    def scaled(self, share: float) -> "Gains":
        return Gains(share * self.p, share * self.i, share * self.d, self.smoothing)


class Rig(ABC):
    """A state is what `sense` reads, and then a setpoint for each of the first few readings.

    The setpoints change halfway through an episode, and the reward is minus the sensed error. With
    `levels`, the rig has that many actions, evenly spread over its one drive.
    """

    name: str
    step_seconds: float
    steps: int
    """In an episode."""
    start: tuple[float, ...]
    """The true state, `x`, which begins with what the sensors measure."""
    sensors: tuple[Sensor, ...]
    setpoint_ranges: tuple[tuple[float, float], ...] = ()
    span = 1.0
    drive_names: tuple[str, ...] = ("drive",)
    pid: Gains | None = None
    """Tuned for the least error, at a small price on travel."""

    def __init__(self, levels: int | None = None) -> None:
        followed = list(zip(self.sensors, self.setpoint_ranges, strict=False))
        parts = [*self.sensors, *(Sensor("setpoint", sensor.unit, *span) for sensor, span in followed)]
        drive_names = () if levels else self.drive_names
        self._levels = np.linspace(-1, 1, levels or 0).tolist()
        self.spec = Spec(
            self.name,
            levels or 0,
            low=tuple(part.low for part in parts),
            high=tuple(part.high for part in parts),
            wraps=tuple(index for index, part in enumerate(parts) if part.wraps),
            drives=((-1.0, 1.0),) * len(drive_names),
            follows=tuple((index, len(self.sensors) + index) for index in range(len(followed))),
            limits=tuple((index, s.low, s.high) for index, s in enumerate(self.sensors) if not s.wraps),
            names=(*(part.name for part in parts), *drive_names),
            units=tuple(part.unit for part in parts),
        )
        self.episode = -1
        self.random = np.random.default_rng()

    @property
    def default_rate(self) -> float:
        return 1 / self.step_seconds

    @abstractmethod
    def move(self, dt: float, drives: Sequence[float]) -> None:
        """Advance `x` by `dt` seconds."""

    @abstractmethod
    def sense(self) -> list[float]:
        """One reading from each sensor."""

    def error(self, readings: Sequence[float]) -> float:
        gaps = [abs(reading - setpoint) for reading, setpoint in zip(readings, self.setpoints, strict=False)]
        return sum(gaps) / len(gaps) / self.span

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.episode += 1
        self.x = list(self.start)
        self._drives = [0.0] * len(self.drive_names)
        self._errors: list[float] = []
        self._travel, self._stops, self._at_stop = 0.0, 0, False
        self._choose_setpoints()
        return (*self.sense(), *self.setpoints), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The extras of an episode's last step hold its `figures`."""
        drives = [self._levels[action]] if self._levels else [min(max(float(u), -1.0), 1.0) for u in action]
        self._travel += sum(abs(new - old) for new, old in zip(drives, self._drives, strict=True))
        self._drives, step = drives, len(self._errors) + 1
        for _ in range(SUBSTEPS):
            self.move(self.step_seconds / SUBSTEPS, drives)
        if step == self.steps // 2:
            self._choose_setpoints()
        readings, over = self.sense(), step == self.steps
        self._errors.append(self.error(self.x))
        extras = {"figures": self.figures()} if over else {}
        return (*readings, *self.setpoints), -self.error(readings), False, over, extras

    def figures(self) -> Figures:
        """Of the episode so far."""
        errors = self._errors
        settled = errors[-math.ceil(len(errors) / _SETTLED_PART) :]
        travel = self._travel / (2 * len(self._drives) * len(errors))
        return Figures(statistics.fmean(errors), statistics.fmean(settled), travel, self._stops)

    def noise(self, deviation: float) -> float:
        return deviation * self.random.standard_normal()

    def end_stops(self, speed: int, bounce: float) -> None:
        """Keep `x[0]` within its sensor's range, which is centred on 0. `x[speed]` is its speed."""
        x, limit = self.x, self.sensors[0].high
        if abs(x[0]) > limit:
            self._stops += not self._at_stop
            x[0], x[speed], self._at_stop = math.copysign(limit, x[0]), -bounce * x[speed], True
        elif abs(x[0]) <= _CLEAR_OF_STOP * limit:
            self._at_stop = False

    def _choose_setpoints(self) -> None:
        self.setpoints = [self.random.uniform(low, high) for low, high in self.setpoint_ranges]
