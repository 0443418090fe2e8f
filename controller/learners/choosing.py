"""The learners that choose among a plant's numbered actions, by their values."""

import struct
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Real
from operator import index
from typing import Any, ClassVar, Self

import numpy as np

from controller.learners import entry, exploration
from controller.learners.base import BASE_SETTINGS, Learner
from controller.learners.entry import ACT, EVALUATE, EVALUATE_MEANS, LEARN, MAX_IN_FLIGHT, PLAN, STEP
from controller.learners.restoring import Arrays, require
from controller.learners.screen import make_screen
from controller.numerics.compiling import entry_point
from controller.numerics.memory import Array, as_row, lasting_arrays, writer
from protocol.errors import UsageError
from protocol.spec import Spec

_NO_STATE = TypeError, ValueError, struct.error
COMMON_SETTINGS = BASE_SETTINGS | exploration.SETTINGS


def bounds_objection(spec: Spec) -> str | None:
    """For a learner that measures a state against its bounds."""
    if spec.bounded:
        return None
    missing = np.flatnonzero(~np.isfinite(np.subtract(spec.high, spec.low)))
    flags = " ".join(f"--bounds {i}=LOW:HIGH" for i in missing[:3]) + " ..." * (len(missing) > 3)
    return f"needs bounds on every state dimension, so give {flags}"


class Chooser(Learner):
    """A subclass gives its settings, reserves its arrays in `build`, and names its compiled parts."""

    wary: ClassVar[bool] = False
    """Whether it lays itself out by the range that it sees: see `screen`."""

    def __init__(self, spec: Spec, settings: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        super().__init__(spec, settings, seed)
        self.explorer = exploration.make_explorer(self.reserve, spec, self.settings, seed)
        self._screen = make_screen(self.reserve, spec, self.settings, self.wary)
        self._io = entry.make_inputs(self.reserve, spec, self.settings["discount"], self.slices)
        self._state, self._next_state = self._io.state, self._io.next_state
        self._write_state, self._write_next_state = writer(self._state), writer(self._next_state)
        memory = self.memory, self.explorer, self._screen, self._io
        self._run = entry_point(entry.run, self.compiled_parts(), memory, (0, 0, 0.0, 0, False))
        self._sequence = None if spec.discrete else tuple  # The type of a state that is written as it is.
        self._length, self._decays = len(spec.low), as_row(self.explorer.progress)["decays"]
        self._action = -1  # What `act` or `step` last chose, while `step` may follow it.

    def __deepcopy__(self, memo: object) -> Self:
        twin = super().__deepcopy__(memo)
        twin._state[:], twin._action = self._state, self._action
        return twin

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return (
            "chooses among numbered actions, so split the drive with --levels 3 or more"
            if spec.drives
            else None
        )

    @abstractmethod
    def compiled_parts(self) -> dict[str, Any]:
        """Its `evaluate` and `update`, and whichever other functions of `entry` it replaces."""

    @property
    def forced_slices(self) -> int:
        return int(self._io.forced["slices"])

    def whole_arrays(self) -> dict[str, Array]:
        return {
            "experience.exploration": as_row(self.explorer.progress),
            **dict(lasting_arrays(self._screen, "experience.screen.")),
            "workspace.exploration_rng": self.explorer.rng,
            "workspace.owed": as_row(self._io.owed),
            **super().whole_arrays(),
        }

    def check(self, arrays: Arrays) -> None:
        require(arrays["experience.screen.progress"]["gain"][0] >= 1, "experience.screen", "a gain below 1")

    def check_workspace(self, arrays: Arrays) -> None:
        require(arrays["workspace.owed"]["slices"][0] < entry.MOST_OWED, "workspace.owed")

    def act(self, state: Any, in_flight: Sequence[int] = ()) -> int:
        self._action = action = self._ask(ACT, state, in_flight)
        return action

    def step(self, state: Any, reward: float, terminated: bool = False, truncated: bool = False) -> int:
        try:
            self._write_next_state(*(state if type(state) is self._sequence else self._numbers(state)))
        except _NO_STATE:
            raise self._refusal(entry.BAD_STATE) from None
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
        try:
            self._write_state(*(state if type(state) is self._sequence else self._numbers(state)))
            self._write_next_state(
                *(next_state if type(next_state) is self._sequence else self._numbers(next_state))
            )
        except _NO_STATE:
            raise self._refusal(entry.BAD_STATE) from None
        self._action = -1
        try:
            code = self._run(LEARN, index(action), reward, index(next_action), terminated)
        except (TypeError, ValueError, OverflowError):
            code = entry.BAD_ACTION if isinstance(reward, Real) else entry.BAD_REWARD
        if code < 0:
            raise self._refusal(code)

    def plan(self, slices: int) -> None:
        self._run(PLAN, 0, 0.0, slices, False)

    def end_episode(self) -> None:
        self._action = -1
        self._decays[0] += self.spec.episodic

    def greedy(self, state: Any, in_flight: Sequence[int] = ()) -> int:
        """The first of the best actions. Nothing changes, not even the random state."""
        self._ask(EVALUATE_MEANS, state, in_flight)
        return int(self.explorer.scratch.mean.argmax())

    def best_actions(self, state: Any, in_flight: Sequence[int] = ()) -> list[int]:
        best, values = self.greedy(state, in_flight), self.explorer.scratch.mean
        return list(np.flatnonzero(values == values[best]).tolist())

    def values(self, state: Any) -> tuple[Array, Array | None]:
        self._ask(EVALUATE if self.uncertain else EVALUATE_MEANS, state, ())
        mean, deviation, _ = self.explorer.scratch
        gain = self._screen.progress.gain
        return mean / gain, deviation / gain if self.uncertain else None

    def worth(self, state: Any) -> float:
        """The best action's value."""
        self._ask(EVALUATE_MEANS, state, ())
        return float(max(self.explorer.scratch.mean.tolist()) / self._screen.progress["gain"])

    def _ask(self, op: int, state: Any, in_flight: Sequence[int]) -> int:
        try:
            self._write_next_state(*(state if type(state) is self._sequence else self._numbers(state)))
        except _NO_STATE:
            raise self._refusal(entry.BAD_STATE) from None
        if len(in_flight):
            if len(in_flight) > MAX_IN_FLIGHT:
                raise UsageError(f"{len(in_flight)} actions are in flight, and the limit is {MAX_IN_FLIGHT}")
            self._io.in_flight[: len(in_flight)] = in_flight
        action: int = self._run(op, 0, 0.0, len(in_flight), False)
        if action < 0:
            raise self._refusal(action)
        return action

    def _numbers(self, state: Any) -> Any:
        """Those of a state that is not a tuple."""
        return np.asarray(state).tolist() if self._sequence else (state,)

    def _refusal(self, code: int) -> UsageError:
        if code == entry.BAD_ACTION:
            return UsageError(f"an action must be a whole number from 0 to {self.spec.actions - 1}")
        if code == entry.BAD_REWARD:
            return UsageError("a reward must be a finite number")
        if self.spec.discrete:
            return UsageError(f"a state must be a whole number from 0 to {self.spec.states - 1}")
        return UsageError(f"a state must be a sequence of {self._length} finite numbers")
