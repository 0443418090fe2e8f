"""An environment's wrappers: what they declare, and an action's way through them to `actuate`."""

import copy
import inspect
from collections import deque
from typing import Any

from protocol.errors import UsageError

# Gymnasium's classes whose `step` hands its action on once, and as it came.
_HANDS_ON = {
    "Wrapper", "ObservationWrapper", "RewardWrapper", "Autoreset", "DelayObservation",
    "FrameStackObservation", "HumanRendering", "NormalizeReward", "OrderEnforcing", "PassiveEnvChecker",
    "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "TimeAwareObservation", "TimeLimit",
}  # fmt: skip
_REMEMBERED = 8  # A step is told of one of the last few actions.


def layers_of(environment: Any) -> list[Any]:
    """From the outermost wrapper inwards."""
    layers = [environment]
    while getattr(layer := layers[-1], "unwrapped", layer) is not layer:
        layers.append(layer.env)
    return layers


def is_gymnasiums(kind: type) -> bool:
    return kind.__module__.startswith("gymnasium.")


def _defines(layer: Any, name: str) -> bool:
    """Whether it has that member itself, and not by `__getattr__`."""
    return inspect.getattr_static(layer, name, None) is not None


def _standard_step(layer: Any) -> str | None:
    """The name of Gymnasium's class that its `step` comes from, if one does."""
    owner = next((kind for kind in type(layer).__mro__ if "step" in vars(kind)), object)
    return owner.__name__ if is_gymnasiums(owner) and "step" not in vars(layer) else None


def _refusal(layer: Any) -> UsageError:
    return UsageError(
        f"{type(layer).__name__} may change an action on its way to step(), and that change cannot reach "
        "actuate(), which drives the hardware. Make it an ActionWrapper (or an ObservationWrapper or "
        "RewardWrapper), or give it an actuate(action) of its own that applies the same change"
    )


def check_not_forwarded(plant: Any) -> None:
    if _defines(plant, "step") and hasattr(plant, "actuate") and not _defines(plant, "actuate"):
        raise _refusal(plant)


def reports_inner_actions(layers: list[Any]) -> bool:
    """Whether an `applied_action` could only come from under a wrapper that changes the action space."""
    for layer, inner in zip(layers, layers[1:], strict=False):
        if _standard_step(layer) is None:
            return False
        if layer.action_space != inner.action_space:
            return True
    return False


class Actuator:
    """Takes an action through each ActionWrapper to `actuate`, and refuses wrappers that it cannot honour.

    A wrapper may keep state, as a limit on slew does. So it changes each action once, when that
    arrives, and `step` is then given the same result.
    """

    def __init__(self, layers: list[Any]) -> None:
        self._outermost = layers[0]
        check_not_forwarded(layers[-1])
        own = [index for index, layer in enumerate(layers) if _defines(layer, "actuate")] or [len(layers) - 1]
        self._target, self._changers = layers[own[0]], []
        for index, layer in enumerate(layers[: own[-1]]):
            if _standard_step(layer) == "ActionWrapper" and index < own[0]:
                self._changers.append(layer)
            elif index not in own and _standard_step(layer) not in _HANDS_ON:
                raise _refusal(layer)
        self._recent: deque[tuple[Any, Any]] = deque(maxlen=_REMEMBERED)

    def actuate(self, action: Any, value: Any) -> None:
        """`value` is `action` as a member of the outermost action space."""
        for layer in self._changers:
            value = layer.action(value)
        if self._changers:
            self._recent.appendleft((action, copy.deepcopy(value)))
        self._target.actuate(value)

    def step(self, action: Any, value: Any) -> Any:
        if not self._recent:
            return self._outermost.step(value)
        changed = next((result for sent, result in self._recent if sent == action), self._recent[0][1])
        own = [vars(layer).get("action") for layer in self._changers]
        for layer in self._changers:
            layer.action = lambda _: copy.deepcopy(changed)
        try:
            return self._outermost.step(value)
        finally:
            for layer, method in zip(self._changers, own, strict=True):
                del layer.action
                if method:
                    layer.action = method
