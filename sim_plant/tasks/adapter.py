"""A plant from anything with Gymnasium's `reset`, `step` and spaces."""

import dataclasses
from typing import Any

import numpy as np

from protocol.command_line import say
from protocol.errors import TickwiseError, UsageError
from protocol.spec import MAX_NAME_BYTES, Spec
from sim_plant.plant import APPLIED, NOMINAL_STEP
from sim_plant.tasks import TaskOptions, wrappers
from sim_plant.tasks.spaces import Actions, States

_BOX2D_STEP = 1 / 50


class Environment:
    """With `foreign`, it was not written for tickwise, so a `limits` or the like may mean something else."""

    def __init__(self, environment: Any, name: str, options: TaskOptions, foreign: bool = False) -> None:
        self._environment = environment
        self._layers = wrappers.layers_of(environment)
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        self._states = States(environment.observation_space, name, options.bounds)
        self._actions = Actions(environment.action_space, name, options.levels)
        self.spec = self._make_spec(name, options)
        for field in ("follows", "limits", "names", "units"):
            try:
                self.spec = dataclasses.replace(self.spec, **{field: self._declared(field)})
            except UsageError as error:
                if not foreign:
                    raise
                say(f"the `{field}` of {name} is not used, since {error}")
        self.step_seconds = self._member("step_seconds", self._simulated_step())
        stated = (self._member(attribute, None) for attribute in ("dt", "tick"))
        self.trial_step_seconds = next((x for x in stated if isinstance(x, float) and x > 0), None)
        """For a PID in a trial, where the environment is known to be a simulation."""
        for method in ("go_safe", "close"):
            if own := self._member(method, None):
                setattr(self, method, own)
        self._actuator = wrappers.Actuator(self._layers) if self._member("actuate", None) else None
        if actuator := self._actuator:
            self.actuate = lambda action: actuator.actuate(action, self._actions.value(action))

    @property
    def fault(self) -> Any:
        return self._member("fault", None)

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        observation, extras = self._environment.reset(seed=seed)
        return self._states.state(observation), extras

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        value = self._actions.value(action)
        observation, reward, terminated, truncated, extras = (
            self._actuator.step(action, value) if self._actuator else self._environment.step(value)
        )
        if extras and APPLIED in extras and self.spec.drives:
            if wrappers.reports_inner_actions(self._layers):
                raise TickwiseError(f"its {APPLIED} is in other units than the action space of its wrappers")
            extras = {**extras, APPLIED: self._actions.drives_in(extras[APPLIED])}
        return self._states.state(observation), reward, terminated, truncated, extras

    def _make_spec(self, name: str, options: TaskOptions) -> Spec:
        rewards = self._member("reward_range", None)
        return Spec(
            name,
            self._actions.count,
            self._states.low,
            self._states.high,
            self._states.count,
            episodic=bool(self._member("episodic", True)) and not options.endless,
            wraps=options.wrap or self._member("wraps", ()),
            reward_range=rewards if rewards is not None and np.isfinite(rewards).all() else None,
            discount=self._member("discount", None),
            drives=tuple(self._actions.drives),
        )

    def _declared(self, field: str) -> Any:
        declared = self._member(field, ())
        if field in ("names", "units") and isinstance(declared, list | tuple) and not self.spec.drives:
            return declared[: self.spec.dimensions]  # The drives were split into levels.
        return declared

    def _simulated_step(self) -> float | None:
        """Gymnasium's own environments are known to be simulations. Any other might be hardware."""
        if not all(wrappers.is_gymnasiums(type(layer)) for layer in self._layers):
            return None
        inner = self._layers[-1]
        usual = _BOX2D_STEP if ".box2d." in type(inner).__module__ else NOMINAL_STEP
        return float(getattr(inner, "dt", getattr(inner, "tau", usual)))

    def _member(self, name: str, default: Any) -> Any:
        """That of the outermost layer that has one which is not None."""
        found = (getattr(layer, name, None) for layer in self._layers)
        return next((member for member in found if member is not None), default)
