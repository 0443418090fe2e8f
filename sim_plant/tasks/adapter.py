"""A plant from anything with Gymnasium's `reset`, `step` and spaces. Gymnasium itself is not needed."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from protocol.errors import UsageError
from protocol.spec import MAX_ACTIONS, MAX_NAME_BYTES, Spec
from sim_plant.plant import Plant
from sim_plant.tasks import TaskOptions

_UNBOUNDED = 1e30  # Some environments write float32's largest number for infinity.


def as_plant(environment: Any, name: str, options: TaskOptions) -> Plant:
    """`environment` itself, if it has a Spec."""
    if isinstance(getattr(environment, "spec", None), Spec):
        if options != TaskOptions():
            raise UsageError(f"{name} has a Spec of its own, so --bounds and the like don't apply")
        return environment  # type: ignore[no-any-return]
    for needed in ("reset", "step", "observation_space", "action_space"):
        if not hasattr(environment, needed):
            raise UsageError(f"{name} is not a plant: a {type(environment).__name__} has no {needed}")
    return Environment(environment, name, options)


def _counts(space: Any) -> tuple[list[int], list[int]] | None:
    """The sizes and first values of the parts of a Discrete, MultiDiscrete or Tuple of them."""
    if isinstance(getattr(space, "spaces", None), tuple):
        parts = [_counts(part) for part in space.spaces]
        if not all(parts):
            return None
        return [n for part in parts if part for n in part[0]], [n for part in parts if part for n in part[1]]
    if hasattr(space, "nvec"):
        sizes = np.ravel(space.nvec)
    elif hasattr(space, "n") and not getattr(space, "shape", ()):
        sizes = np.ravel(space.n)
    else:
        return None
    return sizes.tolist(), (np.zeros_like(sizes) + np.ravel(getattr(space, "start", 0))).tolist()


def _actions(space: Any, name: str, levels: int | None) -> list[Any]:
    """What each action number stands for."""
    if counts := _counts(space):
        if levels:
            raise UsageError(f"--levels splits a continuous action, and those of {name} are discrete")
        axes: list[Any] = [range(first, first + size) for size, first in zip(*counts, strict=True)]
    elif not hasattr(space, "low"):
        raise UsageError(
            f"{name} has the action space {space}; tickwise takes Discrete, MultiDiscrete or Box"
        )
    elif not levels:
        raise UsageError(f"{name} has a continuous action; split it into levels by adding, say, --levels 3")
    elif not np.all(np.abs([space.low, space.high]) < _UNBOUNDED):
        raise UsageError(f"the action of {name} has no bounds, so it cannot be split into levels")
    else:
        axes = list(np.linspace(np.ravel(space.low), np.ravel(space.high), levels).T)
    if (total := math.prod(map(len, axes))) > MAX_ACTIONS:
        raise UsageError(f"{name} would have {total:,} actions, and the limit is {MAX_ACTIONS}")
    if hasattr(space, "n"):
        return list(axes[0])
    dtype, shape = getattr(space, "dtype", None), getattr(space, "shape", None) or -1
    return [np.array(values, dtype).reshape(shape) for values in itertools.product(*axes)]


def _bounds(space: Any, name: str, given: dict[int, tuple[float, float]]) -> tuple[Any, Any]:
    if not hasattr(space, "low"):
        raise UsageError(f"{name} has the observation space {space}; tickwise takes Box or discrete spaces")
    low, high = np.ravel(space.low).tolist(), np.ravel(space.high).tolist()
    for index, pair in given.items():
        if index >= len(low):
            raise UsageError(f"--bounds names dimension {index}, and {name} has {len(low)}, counted from 0")
        low[index], high[index] = pair
    if missing := [i for i in range(len(low)) if max(-low[i], high[i]) >= _UNBOUNDED]:
        flags = " ".join(f"--bounds {i}=LOW:HIGH" for i in missing[:8])
        raise UsageError(
            f"the state of {name} has no bounds in dimension {', '.join(map(str, missing[:8]))}. "
            f"Add the range that it usually keeps to: {flags} (such as --bounds {missing[0]}=-3:3)"
        )
    return low, high


class Environment:
    def __init__(self, environment: Any, name: str, options: TaskOptions) -> None:
        self._environment = environment
        self._layers = [environment]  # From the outermost wrapper inwards.
        while getattr(layer := self._layers[-1], "unwrapped", layer) is not layer:
            self._layers.append(layer.env)
        self._actions = _actions(environment.action_space, name, options.levels)
        self._counts = _counts(environment.observation_space)
        name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        if not self._counts:
            low, high = _bounds(environment.observation_space, name, options.bounds)
            spec = Spec(name, len(self._actions), low, high)
        elif options.bounds:
            raise UsageError(f"--bounds is for continuous states, and those of {name} are discrete")
        else:
            spec = Spec(name, len(self._actions), states=math.prod(self._counts[0]))
        rewards = self._member("reward_range", None)
        self.spec = dataclasses.replace(
            spec,
            episodic=bool(self._member("episodic", True)) and not options.endless,
            wraps=options.wrap or self._member("wraps", ()),
            reward_range=rewards if rewards is not None and np.isfinite(rewards).all() else None,
            discount=self._member("discount", None),
        )
        for method in ("go_safe", "close"):
            if own := self._member(method, None):
                setattr(self, method, own)
        if self._member("actuate", None):
            self.actuate = self._actuate

    def _member(self, name: str, default: Any) -> Any:
        """That of the outermost layer that has one which is not None."""
        found = (getattr(layer, name, None) for layer in self._layers)
        return next((member for member in found if member is not None), default)

    def _actuate(self, number: int) -> None:
        """The action goes through each action wrapper, as it does on its way to `step`."""
        action = self._actions[number]
        for layer in self._layers:
            if hasattr(layer, "actuate"):
                layer.actuate(action)
                return
            if hasattr(layer, "action"):
                action = layer.action(action)

    @property
    def fault(self) -> Any:
        return self._member("fault", None)

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        observation, extras = self._environment.reset(seed=seed)
        return self._state(observation), extras

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, extras = self._environment.step(self._actions[action])
        return self._state(observation), reward, terminated, truncated, extras

    def _state(self, observation: Any) -> Any:
        values = np.ravel(observation).tolist()
        if not self._counts:
            return values
        index = 0
        for value, size, first in zip(values, *self._counts, strict=True):
            index = index * size + value - first
        return index
