"""What every learner is, as Python sees it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Real
from operator import index
from typing import Any, ClassVar

import numpy as np

from controller.learners import entry, exploration
from controller.learners.entry import ACT, EVALUATE, EVALUATE_MEANS, LEARN, MAX_IN_FLIGHT, PLAN, STEP
from controller.learners.settings import Setting, resolve
from controller.numerics.compiling import entry_point
from controller.numerics.memory import Array, Reserve, lasting_arrays
from protocol.errors import UsageError
from protocol.spec import Spec

COMMON_SETTINGS = {
    "discount": Setting(
        lambda spec: 0.99 if spec.discount is None else round(spec.discount, 6),  # Undoes a link's float32.
        "γ; the plant's suggestion, or else 0.99",
        low=0,
        high=0.999999,
    ),
    **exploration.SETTINGS,
    "memory_limit_mb": Setting(1024, "the most memory that the learner may reserve", low=0.001, live=True),
}


class Learner(ABC):
    """A learner in fixed memory. A state is a sequence of numbers, or an integer on a discrete plant.

    A subclass gives its settings, reserves its arrays in `build`, and names its compiled parts.
    """

    name: ClassVar[str]
    SETTINGS: ClassVar[dict[str, Setting]]
    uncertain: ClassVar[bool] = False
    """Whether it knows its values' deviations, which three of the exploration rules need."""
    slices = 0
    """How many slices of planning make up a tick's full share."""

    def __init__(self, spec: Spec, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise UsageError(f"a seed must be a whole number of at least 0, and {seed!r} is not")
        self.spec, self.seed = spec, int(seed)
        self.settings = resolve(self.name, self.SETTINGS, settings or {}, spec)
        reserve = Reserve(self.settings["memory_limit_mb"])
        self.explorer = exploration.make_explorer(reserve, spec, self.settings, seed)
        self.memory = self.build(reserve)
        self._state, self._next_state, landing = (reserve.array(spec.dimensions) for _ in range(3))
        self._in_flight = reserve.array(MAX_IN_FLIGHT, 0, np.int64)
        inputs = entry.Inputs(
            self._state, self._next_state, landing, self._in_flight, spec.states, self.settings["discount"]
        )
        self.memory_bytes = reserve.bytes
        memory = self.memory, self.explorer, inputs
        self._run = entry_point(entry.run, self.compiled_parts(), memory, (0, 0, 0.0, 0, False))
        self._length = len(spec.low)
        self._action = -1  # What `act` or `step` last chose, while `step` may follow it.

    def __deepcopy__(self, _: object) -> "Learner":
        """The compiled code holds this one's addresses, so a copy has to be built."""
        twin = type(self)(self.spec, self.settings, self.seed)
        twin.restore(self.arrays())
        twin._state[:], twin._action = self._state, self._action
        return twin

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        """Why it cannot serve this plant, as the end of a sentence that starts with its name."""
        return None

    @abstractmethod
    def build(self, reserve: Reserve) -> Any:
        """Reserve every array, and return them in a named tuple with the settings that the step reads."""

    @abstractmethod
    def compiled_parts(self) -> dict[str, Any]:
        """Its `evaluate` and `update`, and with a model its `plan` and `predict_state`: see `entry`."""

    @property
    def dictionary_size(self) -> int | None:
        return None

    @property
    def dictionary_capacity(self) -> int | None:
        return None

    def arrays(self) -> dict[str, Array]:
        """All that it has learned, and its random state, as flat views of its own memory.

        A subclass may cut an array to the start that is in use, if the rest is as `build` left it.
        """
        return {name: array.reshape(-1) for name, array in self.whole_arrays().items()}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Take on the `arrays()` of a learner with the same spec and settings. This one must be new."""
        own = self.whole_arrays()
        if own.keys() != arrays.keys() or any(
            array.dtype != own[name].dtype or array.size > own[name].size for name, array in arrays.items()
        ):
            raise UsageError(f"these arrays are not those of {self.name} with these settings")
        for name, array in arrays.items():
            own[name].reshape(-1)[: array.size] = array

    def whole_arrays(self) -> dict[str, Array]:
        """As `arrays`, at their full size and in their own shapes."""
        return dict(lasting_arrays(self.explorer, "explorer.")) | dict(lasting_arrays(self.memory))

    def act(self, state: Any, in_flight: Sequence[int] = ()) -> int:
        """Choose an action, exploring. `in_flight` are those that will land before it, oldest first."""
        self._action = self._ask(ACT, state, in_flight)
        return self._action

    def step(self, state: Any, reward: float, terminated: bool = False, truncated: bool = False) -> int:
        """Learn that the last chosen action led to `state` and `reward`, and choose the next one."""
        self._put(self._next_state, state)
        try:
            action: int = self._run(STEP, self._action, reward, 0, terminated)
        except (TypeError, ValueError):
            action = entry.BAD_REWARD
        if action < 0:
            raise self._refusal(action) if self._action >= 0 else UsageError("start each episode with act()")
        self._action = action
        if self.slices:
            self.plan(self.slices)
        if terminated or truncated:
            self.end_episode()
        return action

    def learn(
        self,
        state: Any,
        action: int,
        reward: float,
        next_state: Any,
        next_action: int,
        terminated: bool = False,
    ) -> None:
        """Learn from any one transition. Only on-policy learners use `next_action`."""
        self._put(self._state, state)
        self._put(self._next_state, next_state)
        self._action = -1
        try:
            code = self._run(LEARN, index(action), reward, index(next_action), terminated)
        except (TypeError, ValueError, OverflowError):
            code = entry.BAD_ACTION if isinstance(reward, Real) else entry.BAD_REWARD
        if code < 0:
            raise self._refusal(code)

    def plan(self, slices: int) -> None:
        """Do `slices` slices of planning. `step` does this by itself, and `learn` does not."""
        self._run(PLAN, 0, 0.0, slices, False)

    def end_episode(self) -> None:
        """Decay ε. `step` does this by itself, and `learn` does not."""
        self._action = -1
        self.explorer.progress[exploration.DECAYS] += self.spec.episodic

    def greedy(self, state: Any, in_flight: Sequence[int] = ()) -> int:
        """The first of the best actions. Nothing changes, not even the random state."""
        self._ask(EVALUATE_MEANS, state, in_flight)
        return int(self.explorer.scratch.mean.argmax())

    def values(self, state: Any) -> tuple[Array, Array | None]:
        """Each action's value, and its standard deviation where the learner has one."""
        self._ask(EVALUATE if self.uncertain else EVALUATE_MEANS, state, ())
        mean, deviation, _ = self.explorer.scratch
        return mean.copy(), deviation.copy() if self.uncertain else None

    def _ask(self, op: int, state: Any, in_flight: Sequence[int]) -> int:
        self._put(self._next_state, state)
        if len(in_flight):
            if len(in_flight) > MAX_IN_FLIGHT:
                raise UsageError(f"{len(in_flight)} actions are in flight, and the limit is {MAX_IN_FLIGHT}")
            self._in_flight[: len(in_flight)] = in_flight
        action: int = self._run(op, 0, 0.0, len(in_flight), False)
        if action < 0:
            raise self._refusal(action)
        return action

    def _put(self, target: Array, state: Any) -> None:
        try:
            if not self._length:
                target[0] = state
            elif len(state) == self._length:
                target[...] = state
            else:
                raise self._refusal(entry.BAD_STATE)
        except (TypeError, ValueError):
            raise self._refusal(entry.BAD_STATE) from None

    def _refusal(self, code: int) -> UsageError:
        if code == entry.BAD_ACTION:
            return UsageError(f"an action must be a whole number from 0 to {self.spec.actions - 1}")
        if code == entry.BAD_REWARD:
            return UsageError("a reward must be a finite number")
        if self.spec.discrete:
            return UsageError(f"a state must be a whole number from 0 to {self.spec.states - 1}")
        return UsageError(f"a state must be a sequence of {self._length} finite numbers")
