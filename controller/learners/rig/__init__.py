"""The rig learner: a model of the plant from its history, and a small policy that is trained through it.

docs/rig-learner.md says how the parts fit together.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from controller.learners.base import BASE_SETTINGS, Learner, Memory
from controller.learners.entry import LARGEST, MAX_IN_FLIGHT
from controller.learners.restoring import WORKSPACE, Arrays, lasting
from controller.learners.rig import stored
from controller.learners.rig.acting import INBOX_ROWS, make_live
from controller.learners.rig.entry import ASIDE, CHOOSE, OBSERVE, PLAN, PREDICT, run
from controller.learners.rig.experience import make_experience
from controller.learners.rig.fitting import MEASURE
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.policy import make_policy
from controller.learners.rig.tuning import Tuning
from controller.learners.rig.workspace import make_parameters, make_workspace
from controller.learners.settings import Setting
from controller.numerics.compiling import entry_point
from controller.numerics.memory import Array, Reserve, writer
from controller.numerics.simd import WIDTH
from protocol.errors import UsageError
from protocol.spec import Spec

Drives = tuple[float, ...]


def _numbers(what: str, values: Any, count: int) -> tuple[float, ...]:
    try:
        numbers = values if type(values) is tuple else tuple(np.asarray(values, float).ravel().tolist())
        if len(numbers) == count and math.hypot(*numbers) < LARGEST:
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{what} must be {count} finite number{'s' * (count > 1)}, and {values!r} is not")


class RigLearner(Learner):
    """The control loop calls `observe`, `choose` and `plan`. The rest use those, and check input."""

    name = "rig"
    trains_in_slack = takes_baseline = True
    tuning = Tuning()
    ADDED_COLUMNS = ("policy.noises", "experience.errors")
    SETTINGS = BASE_SETTINGS | {
        "discount": replace(
            BASE_SETTINGS["discount"],
            default=tuning.discount,
            high=0.999,
            help="γ, for each step of a rollout",
        ),
        "slices": Setting(48, "in lockstep, the slices of training for each tick", int, 1, 10_000, live=True),
        "kept_steps": Setting(8192, "how many real steps the model is fitted to", int, 1024, 10**6),
        "points": Setting(192, "the most dictionary points for the Gaussian process", int, WIDTH, 1024),
        "travel_price": Setting(
            tuning.travel_price, "the price on moving a drive; more is smoother", low=0, high=1000, live=True
        ),
        "dither": Setting(
            tuning.dither, "the size of the first noise, as a share of half a drive", low=0, high=1, live=True
        ),
    }

    def __init__(self, spec: Spec, settings: Any = None, seed: int = 0) -> None:
        super().__init__(spec, settings, seed)
        p = self.memory.parameters
        self._live, self._aside = lives = tuple(
            make_live(self.reserve, p.plant, len(p.taps.policy), MAX_IN_FLIGHT) for _ in range(2)
        )
        self._run = entry_point(run, {}, (self.memory, lives), (0, 0, False, False, 0.0))
        self._write_state, self._write_applied = writer(self._live.state), writer(self._live.applied)
        self._write_aside = writer(self._aside.state), writer(self._aside.applied)
        self._newest: tuple[float, ...] | None = None  # The state that `act`, `step` or `learn` gave last.
        self._unpaid = False  # Whether `act` gave it, so that `learn` may yet bring its reward.
        self._action: Drives = spec.idle_action
        self._greedy_action = self._action
        self._greedy_ticks = 0

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if spec.discrete:
            return "needs states that are readings, and this plant's are discrete"
        return None if spec.drives else "needs real-valued drives, and this plant has a count of actions"

    def build(self, reserve: Reserve) -> Memory:
        settings, random = self.settings, np.random.default_rng(self.seed)
        self.slices, points = settings["slices"], -(-settings["points"] // WIDTH) * WIDTH
        k = self.tuning._replace(**{key: value for key, value in settings.items() if key in Tuning._fields})
        p = make_parameters(reserve, self.spec, k, random)
        w = make_workspace(reserve, p, points, random, self.seed)
        policy = make_policy(reserve, p.taps.policy, w.actor.weights, p.plant)
        return Memory(p, make_experience(reserve, self.spec, settings["kept_steps"]), policy, w)

    def in_use(self, arrays: Arrays) -> dict[str, int]:
        return stored.in_use(arrays)

    def restore(self, arrays: Arrays) -> None:
        """A rollout may have overflowed just as it was saved. That costs only the workspace."""
        cache = (array for name, array in arrays.items() if name.startswith(WORKSPACE))
        overflowed = any(array.dtype.kind == "f" and not np.isfinite(array).all() for array in cache)
        super().restore(lasting(arrays) if overflowed else arrays)

    def check(self, arrays: Arrays) -> None:
        stored.check(arrays)

    def check_workspace(self, arrays: Arrays) -> None:
        stored.check_workspace(self.memory, arrays)

    def rebuild_scratch(self) -> None:
        self._live.progress.delay = self.memory.experience.counts.delay

    def rebuild_workspace(self) -> None:
        stored.rebuild_workspace(self.memory)

    @property
    def changes(self) -> int:
        return int(self.memory.experience.counts.changes)

    @property
    def dictionary_size(self) -> int:
        return int(self.memory.workspace.dynamics.shape.points)

    @property
    def dictionary_capacity(self) -> int:
        return len(self.memory.workspace.dynamics.points)

    @property
    def baseline_drives(self) -> bool:
        """Whether the last choice was the baseline's."""
        return bool(self._live.handover["baseline_drives"])

    def observe(self, state: Any, applied: Any, ticks: int, reward: float, terminated: bool) -> None:
        """A state or None, the drives that led to it, the ticks since the last (0 at an episode's start),
        the reward or NaN, and whether the episode terminated."""
        if state is not None:
            self._write_state(*state)
        self._write_applied(*applied)
        self._run(OBSERVE, ticks, state is not None, terminated, reward)

    def choose(self, in_flight: Sequence[Drives], explore: bool, baseline: Drives | None = None) -> Drives:
        """For the newest reading. `baseline` is what a baseline would do there."""
        live = self._live
        if in_flight:
            live.in_flight[: len(in_flight)] = in_flight
        if baseline is not None:
            live.chosen[:] = baseline
        self._run(CHOOSE, len(in_flight), explore, baseline is not None, 0.0)
        return tuple(live.chosen.tolist())

    def plan(self, slices: int) -> None:
        self._run(PLAN, slices, self._unpaid, False, 0.0)

    def _state(self, state: Any) -> tuple[float, ...]:
        return _numbers("a state", state, self.spec.dimensions)

    def _drives(self, actions: Sequence[Any]) -> list[Drives]:
        if len(actions) > MAX_IN_FLIGHT:
            raise UsageError(f"at most {MAX_IN_FLIGHT} actions can be in flight")
        return (
            [_numbers("an action", action, len(self.spec.drives)) for action in actions]
            if len(actions)
            else []
        )

    def act(self, state: Any, in_flight: Sequence[Any] = ()) -> Drives:
        """Within an episode, `state` is taken to be the next after the last, unless `learn` just gave it."""
        state, in_flight = self._state(state), self._drives(in_flight)
        if state != self._newest or self._unpaid:
            self.observe(state, self._action, int(self._newest is not None), math.nan, False)
            self._newest, self._unpaid = state, True
        self._action = self.choose(in_flight, True)
        return self._action

    def greedy(self, state: Any, in_flight: Sequence[Any] = ()) -> Drives:
        """It keeps a history of its own, of the states that it was given since `end_episode`."""
        live, state, in_flight = self._aside, self._state(state), self._drives(in_flight)
        write_state, write_applied = self._write_aside
        write_state(*state)
        write_applied(*self._greedy_action)
        if in_flight:
            live.in_flight[: len(in_flight)] = in_flight
        self._run(ASIDE + OBSERVE, self._greedy_ticks, True, False, math.nan)
        self._run(ASIDE + CHOOSE, len(in_flight), False, False, 0.0)
        chosen = tuple(live.chosen.tolist())
        self._greedy_ticks, self._greedy_action = 1, (*in_flight, chosen)[0]
        return chosen

    def step(self, state: Any, reward: float, terminated: bool = False, truncated: bool = False) -> Drives:
        if self._newest is None:
            raise UsageError("call act to start an episode, before step")
        state, (reward,) = self._state(state), _numbers("a reward", reward, 1)
        self.observe(state, self._action, 1, reward, bool(terminated))
        self._newest, self._unpaid = state, False
        self._action = self.spec.idle_action if terminated else self.choose((), True)
        if terminated or truncated:
            self.end_episode()
        self.plan(self.slices)
        return self._action

    def learn(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        next_action: Any,
        terminated: bool = False,
    ) -> None:
        """Give transitions in their order, since one that does not follow on has no history."""
        state, next_state, (action,) = self._state(state), self._state(next_state), self._drives([action])
        (reward,), progress = _numbers("a reward", reward, 1), self._live.progress
        begun = self._live.inbox.steps["age"][(progress.written - 1) % INBOX_ROWS] > 0
        if self._unpaid and begun and next_state == self._newest:
            progress.written -= 1  # `act` has seen it already, and it is now written again in full.
        elif state != self._newest:
            self.observe(state, action, 0, math.nan, False)
        self.observe(next_state, action, 1, reward, bool(terminated))
        self._newest, self._unpaid = None if terminated else next_state, False
        self.plan(0)

    def end_episode(self) -> None:
        self._newest, self._unpaid, self._greedy_ticks = None, False, 0

    def rescore(self, reward: Callable[[Any, Any, Any], float]) -> None:
        """Pay each kept step again, by `reward(previous state, drives, state)`. The model is kept."""
        self.plan(0)
        e, w = self.memory.experience, self.memory.workspace
        states, drives = (list(map(tuple, part[: e.counts.rows].tolist())) for part in e.log[:2])
        steps = e.log.steps[: e.counts.rows]
        rows = np.flatnonzero((steps["age"] > 0) & (steps["seen"] > 0) & (np.roll(steps["seen"], 1) > 0))
        rewards = np.array([reward(states[row - 1], drives[row], states[row]) for row in rows], np.float32)
        rows, rewards = rows[np.isfinite(rewards)], rewards[np.isfinite(rewards)]
        same_rows = np.array_equal(np.flatnonzero(steps["paid"]), rows)
        if same_rows and np.array_equal(steps["reward"][rows], rewards):
            return
        steps["paid"], steps["reward"] = 0, 0.0
        steps["paid"][rows], steps["reward"][rows] = 1, rewards
        e.counts.largest_reward = np.abs(rewards).max(initial=0.0)
        w.fit.progress.stage, w.fit.progress.cursor = MEASURE, 0
        e.counts.baseline_rows = w.rollouts.gauge.batches = 0
        self.memory.policy.trust.earned = self.memory.policy.trust.passes = 0

    def with_model(self) -> "RigLearner":
        """A copy whose model is ready. A learner that was restored with no workspace has to fit one first."""
        twin = copy.deepcopy(self)
        twin.plan(0)
        w = twin.memory.workspace
        while not w.dynamics.shape.stride or w.schedule.warm_up:
            w.fit.watch.on_probation = 0  # No new steps will come to end it.
            if twin.memory.experience.counts.rows < WINDOW:
                raise UsageError("the learner has seen too few steps to have a model")
            twin.plan(self.slices)
        return twin

    def predict(self, states: Array, drives: Array, start: int) -> Array:
        """What the model expects of `states[start + 1:]`, from an episode's states up to `start` and all the
        drives that led to its states. Setpoints are copied."""
        twin, expected = self.with_model(), np.array(states, float)
        twin.memory.policy.leaps[:] = 0.0
        stride = twin.memory.workspace.dynamics.shape.stride
        for row in range(len(expected)):
            twin.observe(expected[row], drives[row], int(row > 0), math.nan, False)
            if row > start and row >= stride:
                twin._run(PREDICT, 0, False, False, 0.0)
                expected[row] = twin._live.inbox.states[row % INBOX_ROWS] = twin._live.state
        for i in self.spec.wraps:
            low, period = self.spec.low[i], self.spec.high[i] - self.spec.low[i]
            expected[:, i] = low + (expected[:, i] - low) % period
        return expected[start + 1 :]
