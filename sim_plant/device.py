"""A Python plant, as the session rules see it."""

import math
import numbers
import random
from typing import Any

from protocol.errors import TickwiseError, UsageError
from sim_plant.plant import APPLIED, Plant, blame, call_if_there


def _step_seconds(plant: Plant) -> float | None:
    if (seconds := getattr(plant, "step_seconds", None)) is None:
        return None
    if not isinstance(seconds, numbers.Real) or not 1e-9 <= float(seconds) <= 1e9:
        raise UsageError(f"the plant's step_seconds is {seconds!r}, and must be a positive number of seconds")
    return float(seconds)


class PlantDevice:
    """`noise` is the sensor noise's standard deviation, as a share of each dimension's range."""

    def __init__(self, plant: Plant, seed: int, noise: float = 0.0) -> None:
        self.plant, self.spec = plant, plant.spec
        self.stepped = not hasattr(plant, "actuate")
        self.step_seconds = _step_seconds(plant) if self.stepped else None
        self._seed: int | None = seed
        if noise and self.spec.discrete:
            raise UsageError(f"--noise is for continuous states, and those of {self.spec.name} are discrete")
        if noise and not self.spec.bounded:
            raise UsageError(f"--noise is a share of each range, so give {self.spec.name} its --bounds")
        self._noise = [noise * (high - low) for low, high in zip(self.spec.low, self.spec.high, strict=True)]
        self._gauss = random.Random(f"noise {seed}").gauss if noise else None

    def reset(self) -> Any:
        seed, self._seed = self._seed, None
        try:
            state, _ = self.plant.reset(seed=seed)
            return self._measure(state)
        except Exception as error:
            raise blame("the plant's reset(seed=...), which must return (state, info),", error) from error

    def actuate(self, action: Any) -> None:
        if not self.stepped:
            call_if_there(self.plant, "actuate", action)

    def sense(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        try:
            state, reward, terminated, truncated, extras = self.plant.step(action)
            if extras and APPLIED in extras:
                action = self._applied(extras[APPLIED])
            if hasattr(reward, "item"):  # An array of one number.
                reward = reward.item()
            return self._measure(state), float(reward), bool(terminated), bool(truncated), action
        except Exception as error:
            doing = "the plant's step, which must return (state, reward, terminated, truncated, info),"
            raise blame(doing, error) from error

    def go_safe(self) -> None:
        call_if_there(self.plant, "go_safe")

    def fault(self) -> str | None:
        fault = getattr(self.plant, "fault", None)
        return str(fault) if fault and not callable(fault) else None

    def _applied(self, action: Any) -> Any:
        if not self.spec.drives:
            return int(action)
        drives = (float(action),) if isinstance(action, numbers.Real) else tuple(map(float, action))
        if len(drives) != len(self.spec.drives):
            raise TickwiseError(f"its {APPLIED} has {len(drives)} numbers for {len(self.spec.drives)} drives")
        return drives

    def _measure(self, state: Any) -> Any:
        if self.spec.states:
            if not math.isfinite(state):
                return -1  # No state. The reward and the ending beside it still count.
            if not (0 <= state < self.spec.states and state == int(state)):
                raise TickwiseError(f"its state is {state}, and it has {self.spec.states}, counted from 0")
            return int(state)
        if len(state) != len(self._noise):
            raise TickwiseError(f"its state has {len(state)} numbers, and its bounds {len(self._noise)}")
        if self._gauss:
            return tuple(self._gauss(float(x), spread) for x, spread in zip(state, self._noise, strict=True))
        return tuple(map(float, state))
