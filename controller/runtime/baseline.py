"""The controller that the user already has: a PID's gains, or a Python function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from controller.numerics.memory import float32
from controller.runtime.reward import for_user
from protocol.controller_session import Reading
from protocol.errors import TickwiseError, UsageError
from protocol.messages import FIRST
from protocol.spec import Spec
from protocol.text import plain
from sim_plant.plant import blame
from sim_plant.tasks.pid import Pid
from sim_plant.tasks.rig import Gains
from sim_plant.user_files import load_callable

if TYPE_CHECKING:
    from controller.learners.base import Learner
    from controller.runtime.agent import Advice

FORMS = "pid:KP,KI,KD, pid:KP,KI,KD,TF or file.py:factory"
_FILTER_RATIO = 10  # With no TF, the D term's filter lags by the derivative time over this, as is usual.


class Baseline:
    """`text` is that of `--baseline`. All that can be refused with no plant is refused here."""

    def __init__(self, text: str) -> None:
        self.name, self._gains = plain(text), None
        path, _, name = text.rpartition(":")
        if path.strip().lower() == "pid":
            self._gains = _gains(name)
        elif path.lower().endswith(".py"):
            self._factory = load_callable(Path(path), name, "baseline")
        else:
            raise UsageError(f"--baseline takes {FORMS}, and {text!r} is none of them")

    def on_plant(self, spec: Spec, step_seconds: float | None) -> Advice:
        if not self._gains:
            return _Episodes(self.name, self._factory, spec)
        gains = _per_tick(*self._gains, step_seconds, spec)
        return _Episodes(self.name, functools.partial(_PidLoops, gains, spec), spec)


def advice_for(learner: Learner, baseline: Baseline | None, step_seconds: float | None) -> Advice | None:
    if baseline and not learner.takes_baseline:
        raise UsageError(
            f"{learner.name} cannot start from a baseline; rig and planner can, "
            "and --learner baseline runs it alone"
        )
    if not baseline and learner.name == "baseline":
        raise UsageError(f"--learner baseline needs --baseline, with {FORMS}")
    return baseline.on_plant(learner.spec, step_seconds) if baseline else None


def _gains(text: str) -> tuple[float, float, float, float]:
    try:
        kp, ki, kd, *given = map(float, text.split(","))
        (lag,) = given or [abs(kd / kp) / _FILTER_RATIO if kp else 0.0]
        if lag >= 0 and math.isfinite(kp + ki + kd + lag):
            return kp, ki, kd, lag
    except ValueError:
        pass
    raise UsageError(
        f"pid:{text} is not three gains and, if wanted, a filter's lag of 0 s or more, as in pid:2,0.5,0.1"
    )


def _per_tick(kp: float, ki: float, kd: float, lag: float, step_seconds: float | None, spec: Spec) -> Gains:
    if not spec.drives or len(spec.follows) != len(spec.drives):
        raise UsageError(
            f"a PID needs a setpoint in `follows` for each real-valued drive, and {spec.name} has "
            f"{len(spec.follows)} for {len(spec.drives)}; give --baseline file.py:factory"
        )
    if not step_seconds and (ki or kd):
        raise UsageError(
            f"KI and KD are in seconds, and {spec.name} doesn't say how long a step is; "
            "give it a `step_seconds`, or run it at a --rate"
        )
    seconds = step_seconds or 1.0
    return Gains(kp, ki * seconds, kd / seconds, lag / seconds)


class _PidLoops:
    """For one episode: a PID on each drive, for the pair of `follows` that has its number."""

    def __init__(self, gains: Gains, spec: Spec) -> None:
        self._gains, self._spec = gains, spec
        self._periods = [spec.high[i] - spec.low[i] if i in spec.wraps else 0.0 for i, _ in spec.follows]
        self._loops: dict[int, tuple[Pid, float]] = {}  # With the last reading, unwrapped.

    def __call__(self, state: Any) -> list[float]:
        numbers = state.tolist()
        return [self._drive(n, numbers[i], numbers[aim]) for n, (i, aim) in enumerate(self._spec.follows)]

    def _drive(self, n: int, reading: float, setpoint: float) -> float:
        pid, last = self._loops.get(n) or (Pid(self._gains, 1.0, reading, self._spec.drives[n]), reading)
        if period := self._periods[n]:  # An angle takes the short way round.
            reading = last + math.remainder(reading - last, period)
            setpoint = reading + math.remainder(setpoint - reading, period)
        self._loops[n] = pid, reading
        return pid.drive(reading, setpoint)


class _Episodes:
    """Calls the factory at each episode's start, and checks each action before it can reach the plant."""

    def __init__(self, name: str, factory: Callable[[], Any], spec: Spec) -> None:
        self._name, self._factory, self._spec = name, factory, spec

    def __call__(self, reading: Reading) -> Any:
        try:
            if reading.flags & FIRST:
                self._policy = self._factory()
            action = self._policy(for_user(int(reading.state[0]) if self._spec.discrete else reading.state))
        except Exception as error:
            doing = f"the baseline {self._name}, which must return a function from state to action,"
            raise blame(doing, error) from error
        return self._checked(action)

    def _checked(self, action: Any) -> Any:
        spec = self._spec
        try:
            numbers = np.asarray(action, float).ravel().tolist()
        except (TypeError, ValueError, OverflowError):
            numbers = []
        if len(numbers) == (len(spec.drives) or 1) and math.isfinite(sum(numbers)):
            if spec.drives:
                pairs = zip(numbers, spec.drives, strict=True)
                return tuple([float32(min(max(x, low), high)) for x, (low, high) in pairs])
            if numbers[0] in range(spec.actions):
                return int(numbers[0])
        raise TickwiseError(
            f"the baseline {self._name} returned {action!a:.80}, and the plant has {spec.describe_actions()}"
        )
