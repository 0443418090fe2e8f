"""A reward that the user computes on the host, in place of the plant's."""

import ast
import dataclasses
import hashlib
import inspect
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from controller.numerics.memory import float32
from controller.storage.history import RewardId
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from protocol.text import plain
from sim_plant.plant import blame
from sim_plant.user_files import load_callable

_PROBES = 64


def for_user(value: Any) -> Any:
    """A state or an action, as a user's function gets it: an integer, or an array of its own."""
    return int(value) if isinstance(value, int | np.integer) else np.array(value, float)


def with_host_reward(spec: Spec) -> Spec:
    """What the plant says of its own reward no longer holds."""
    return dataclasses.replace(spec, reward_range=None)


class HostReward:
    """`text` is `file.py:function`, or `file.py` for its function `reward`."""

    def __init__(self, text: str) -> None:
        path, _, name = (f"{text}:reward" if text.lower().endswith(".py") else text).rpartition(":")
        if not path.lower().endswith(".py"):
            raise UsageError(f"--reward takes file.py or file.py:function, and {text!r} is neither")
        self.name, self._function = plain(text), load_callable(Path(path), name, "reward")
        self._code = ast.unparse(ast.parse(Path(path).read_bytes())) + name
        try:
            inspect.signature(self._function).bind(None, None, None)
        except (TypeError, ValueError):
            raise UsageError(f"the reward {text} must take (previous_state, action, state)") from None

    def __call__(self, previous_state: Any, action: Any, state: Any) -> float:
        try:
            result = self._function(for_user(previous_state), for_user(action), for_user(state))
        except Exception as error:
            raise blame(f"the reward {self.name}", error) from error
        try:
            reward = float32(float(result.item() if isinstance(result, np.ndarray) else result))
        except (TypeError, ValueError, OverflowError):
            reward = math.nan
        if not math.isfinite(reward):
            raise TickwiseError(
                f"the reward {self.name} returned {result!a:.80} for the state {np.array(state).tolist()}, "
                "and must return one finite number"
            )
        return reward

    def identity(self, spec: Spec) -> RewardId:
        """It follows the file's code but not its comments, and the results, which show what that imports."""
        digest = hashlib.sha256(" ".join([self._code, *self._probe(spec)]).encode(errors="replace"))
        return RewardId(self.name, digest.hexdigest()[:16])

    def _probe(self, spec: Spec) -> Iterator[str]:
        rng = np.random.RandomState(0)  # Unlike a Generator's, its draws are the same in every NumPy.
        low = np.nan_to_num(spec.low, neginf=-1.0)
        span = np.nan_to_num(np.subtract(spec.high, spec.low), posinf=2.0)
        for _ in range(_PROBES):
            states = rng.randint(spec.states, size=2) if spec.states else low + span * rng.rand(2, len(low))
            action = [rng.uniform(*ends) for ends in spec.drives] or rng.randint(spec.actions)
            try:
                with np.errstate(all="ignore"):
                    yield f"{self(states[0], action, states[1]):.4g}"
            except TickwiseError:  # The plant may never take such a step.
                yield "none"
