"""What every learner is, as Python sees it: its settings, and its memory in four parts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from controller.learners.restoring import WORKSPACE, Arrays, conformed
from controller.learners.settings import Setting, resolve
from controller.numerics.memory import Array, Reserve, lasting_arrays
from protocol.errors import UsageError
from protocol.spec import Spec

BASE_SETTINGS = {
    "discount": Setting(
        lambda spec: 0.99 if spec.discount is None else round(spec.discount, 6),  # Undoes a link's float32.
        "γ; the plant's suggestion, or else 0.99",
        low=0,
        high=0.999999,
    ),
    "memory_limit_mb": Setting(1024, "the most memory that the learner may reserve", low=0.001, live=True),
}


class Memory(NamedTuple):
    """Each part is a named tuple of arrays, records and further named tuples."""

    parameters: Any
    """What follows from the spec and the settings, and the numbers that were tuned. Never stored."""
    experience: Any
    """What the plant has shown: kept steps, counts or a posterior. Stored, in a documented form."""
    policy: Any
    """All that choosing reads, beside the parameters. Stored, in a documented form."""
    workspace: Any
    """Work in progress. Stored only as a cache for an exact resume, and rebuilt when its layout differs."""


class Nothing(NamedTuple):
    """A part of its memory that a learner has no use for."""


class Learner(ABC):
    """A learner in fixed memory. A state is a sequence of numbers, or an integer on a discrete plant."""

    name: ClassVar[str]
    SETTINGS: ClassVar[dict[str, Setting]]
    ADDED_COLUMNS: ClassVar[tuple[str, ...]] = ()
    """Columns or arrays that older files lack, such as `policy.noises`. They keep their first value."""
    uncertain: ClassVar[bool] = False
    """Whether it knows its values' deviations, which three of the exploration rules need."""
    trains_in_slack: ClassVar[bool] = False
    """Whether it can use all the time that a real-time plant leaves, and not just `slices` a tick."""
    takes_baseline: ClassVar[bool] = False
    """Whether it can take over from a baseline."""
    learns: ClassVar[bool] = True
    slices = 0
    """How many slices of planning make up a tick's full share."""

    def __init__(self, spec: Spec, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise UsageError(f"a seed must be a whole number of at least 0, and {seed!r} is not")
        self.spec, self.seed = spec, int(seed)
        self.settings = resolve(self.name, self.SETTINGS, settings or {}, spec)
        self.reserve = Reserve(self.settings["memory_limit_mb"])
        self.memory = self.build(self.reserve)

    def __deepcopy__(self, _: object) -> Self:
        """The compiled code holds this one's addresses, so a copy has to be built."""
        twin = type(self)(self.spec, self.settings, self.seed)
        twin._take(self.arrays())
        return twin

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        """Why it cannot serve this plant, as the end of a sentence that starts with its name."""
        return None

    @abstractmethod
    def build(self, reserve: Reserve) -> Memory:
        """Reserve every array."""

    @property
    def memory_bytes(self) -> int:
        return self.reserve.bytes

    @property
    def dictionary_size(self) -> int | None:
        return None

    @property
    def dictionary_capacity(self) -> int | None:
        return None

    @property
    def forced_slices(self) -> int:
        """How many slices of planning `learn` has done itself since this was built, for want of slack."""
        return 0

    @property
    def changes(self) -> int:
        """How often it has noticed that the plant changed."""
        return 0

    @property
    def baseline_drives(self) -> bool:
        """Whether its last choice was the baseline's."""
        return False

    def whole_arrays(self) -> dict[str, Array]:
        """As `arrays`, at their full size."""
        return dict(lasting_arrays(self.memory))

    @cached_property
    def _whole(self) -> dict[str, Array]:
        return self.whole_arrays()

    def in_use(self, arrays: Arrays) -> dict[str, int]:
        """How many rows count, by the counts in `arrays`, of each array whose rest is as `build` left it."""
        return {}

    def arrays(self) -> dict[str, Array]:
        """Its experience, policy and workspace, as views of its own memory that are cut to what is in use."""
        lengths = self.in_use(self._whole)
        return {name: array[: lengths.get(name)] for name, array in self._whole.items()}

    def restore(self, arrays: Arrays) -> None:
        """Take on the `arrays()` of a learner with the same spec and settings. This one must be new.

        If they are not sound it raises UsageError, and stays as it was.
        """
        arrays = conformed(arrays, self._whole, self.in_use, self.ADDED_COLUMNS)
        self.check(arrays)
        if cached := any(name.startswith(WORKSPACE) for name in arrays):
            self.check_workspace(arrays)
        self._take(arrays)
        if not cached:
            self.rebuild_workspace()

    def _take(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            self._whole[name][: len(array)] = array
        self.rebuild_scratch()

    def check(self, arrays: Arrays) -> None:  # noqa: B027
        """`restoring.require` every count and index of experience and policy that compiled code relies on.

        Shapes and types are sound by now, no number is NaN, and no count is negative.
        """

    def check_workspace(self, arrays: Arrays) -> None:  # noqa: B027
        """As `check`, for a workspace that is to be kept."""

    def rebuild_scratch(self) -> None:  # noqa: B027
        """After a restore: work out whatever is not stored since it follows from the rest."""

    def rebuild_workspace(self) -> None:  # noqa: B027
        """After a restore that left the workspace as `build` made it: make it fit the rest."""

    def observe(self, state: Any, applied: Any, ticks: int, reward: float, terminated: bool) -> None:  # noqa: B027
        """Hear of each reading in turn. Only a learner that keeps a history of them needs to."""

    @abstractmethod
    def act(self, state: Any, in_flight: Sequence[Any] = ()) -> Any:
        """Choose an action, exploring. `in_flight` are those that will land before it, oldest first."""

    @abstractmethod
    def greedy(self, state: Any, in_flight: Sequence[Any] = ()) -> Any:
        """The best action. Nothing that is stored changes, not even the random state."""

    @abstractmethod
    def step(self, state: Any, reward: float, terminated: bool = False, truncated: bool = False) -> Any:
        """Learn that the last chosen action led to `state` and `reward`, and choose the next one."""

    @abstractmethod
    def learn(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        next_action: Any,
        terminated: bool = False,
    ) -> None:
        """Learn from any one transition. Only on-policy learners use `next_action`."""

    @abstractmethod
    def plan(self, slices: int) -> None:
        """Do `slices` slices of planning. `step` does this by itself, and `learn` does not."""

    @abstractmethod
    def end_episode(self) -> None:
        """Let exploring fade. `step` does this by itself, and `learn` does not."""

    def note_watched(self) -> None:  # noqa: B027
        """The transition that it has just learned from was driven by another."""

    def best_actions(self, state: Any, in_flight: Sequence[Any] = ()) -> list[Any]:
        """As `greedy`, with every action that ties for the best."""
        return [self.greedy(state, in_flight)]

    def rescore(self, reward: Callable[[Any, Any, Any], float]) -> None:
        """Score its kept steps again by `reward(previous_state, action, state)`, and keep its model."""
        raise UsageError(
            f"{self.name} keeps no steps of this plant to score again, so its reward cannot change; "
            "start anew, or train it on a recording with: controller replay FILE --reward"
        )

    def predict(self, states: Array, drives: Array, start: int) -> Array | None:
        """`states[start + 1:]` as its model has them from the drives alone, or None if it has no model.

        Both are one episode's, and `drives[i]` is the action that led to `states[i]`.
        """
        return None

    def values(self, state: Any) -> tuple[Array, Array | None]:
        """Each action's value, and its standard deviation where the learner has one."""
        raise UsageError(f"{self.name} keeps no value for each action")
