"""The planner under a baseline: which of the two drives.

By the performance difference lemma (Kakade and Langford 2002), a policy with values V beats the baseline by
the mean of V(s) - r - γV(s') over the baseline's steps. The planner takes over once that is surely above 0.
"""

import math
import random
from collections import deque
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from controller.learners import handover
from controller.learners.limits import WALL, walls_of
from controller.numerics.compiling import as_python
from controller.runtime.agent import Advice, Agent
from controller.runtime.journal import BY_BASELINE, CUT, FROZEN
from protocol.controller_session import NO_REWARD, NO_STATE, Reading
from protocol.messages import FIRST, LAST, TERMINATED

DITHER = 0.02
"""The chance that a random action stands in for the baseline's, so that the model sees what each one does."""
WATCHED = 0.01
"""The share of the baseline's steps that count as only watched. With it at hand, the planner may be bold."""
LEAST_GAIN = 0.01
"""Of the baseline's mean reward. A smaller advantage is not worth a takeover."""
_STRETCH = 50  # In steps.
_MOST_STRETCHES = 200  # The audit takes twice as many each time that the planner has done worse.
_note_baseline, _floor = as_python(handover.note_baseline), as_python(handover.floor)
_nears, _revise = as_python(handover.nears), as_python(handover.revise)


class _Audit:
    """Advantages are summed over stretches, within which the errors of successive values cancel."""

    def __init__(self, stretches: int = handover.LEAST_STEPS // _STRETCH) -> None:
        self.stretches, self._steps, self._sum = stretches, 0, 0.0
        self._sums: deque[float] = deque(maxlen=stretches)

    def passes_with(self, advantage: float) -> bool:
        self._steps, self._sum = self._steps + 1, self._sum + advantage
        if self._steps % _STRETCH:
            return False
        self._sums.append(self._sum)
        self._sum, count, total = 0.0, len(self._sums), sum(self._sums)
        scatter = math.dist(self._sums, [total / count] * count)
        return count == self.stretches and total > handover.SURE * scatter


class SupervisedAgent(Agent):
    def __init__(self, learner: Any, frozen: bool, delay: int, baseline: Advice) -> None:
        self._planner, self._baseline = learner, baseline
        self._random = random.Random(f"dither {learner.seed}")
        self._walls = [
            SimpleNamespace(**dict(zip(WALL.names or (), row, strict=True))) for row in walls_of(learner.spec)
        ]
        self._recent: deque[tuple[float, ...]] = deque(maxlen=handover.LOOK_AHEAD + 1)
        self._rewards = SimpleNamespace(**dict.fromkeys(handover.REWARDS, 0))
        self._turn = SimpleNamespace(**dict.fromkeys(handover.HANDOVER.names or (), 0))
        self._trust, self._audit = SimpleNamespace(earned=False, floor=0.0), _Audit()
        self._returns, self._worst_return, self._episodes = 0.0, math.inf, 0  # Of the baseline's own.
        self._return, self._drivers = 0.0, set[int]()  # Of this episode.
        self._near_limit, self._watched = False, 0.0
        if not frozen:
            learner.stop_exploring()
        super().__init__(learner, frozen, delay)

    def _set_frozen(self, frozen: bool) -> None:
        super()._set_frozen(frozen)
        self.policy = self._either

    def choose(self, reading: Reading) -> Any:
        self._observe(reading)
        return super().choose(reading)

    def watch(self, reading: Reading, chosen: Any = None) -> None:
        self._observe(reading)
        self.note(reading, chosen)

    def note(self, reading: Reading, chosen: Any) -> None:
        before, waiting = self._state, len(self.backlog)
        super().note(reading, chosen)
        self._next_marks = self._next_marks & FROZEN | BY_BASELINE * bool(self._turn.baseline_drives)
        flags, by_baseline = reading.flags, self.marks & BY_BASELINE
        self._watched += WATCHED * (by_baseline and len(self.backlog) > waiting)
        if by_baseline and reading.steps == 1 and before is not None and not flags & (NO_STATE | NO_REWARD):
            self._weigh_step(before, reading.reward, None if flags & TERMINATED else self._state)
        if flags & FIRST:
            self._return, self._drivers = 0.0, set()
        else:
            self._return += reading.reward
            self._drivers.add(by_baseline)
        if flags & LAST and not flags & CUT:
            self._weigh_episode()

    def learn(self) -> None:
        super().learn()
        if self._watched >= 1:
            self._watched -= 1
            self._planner.note_watched()

    def _either(self, state: Any, in_flight: Sequence[int] = ()) -> Any:
        if not self._turn.baseline_drives:
            return self._planner.greedy(state, in_flight)
        if self.frozen or self._near_limit or self._random.random() >= DITHER:
            return self.advice
        return self._random.randrange(self.learner.spec.actions)

    def _observe(self, reading: Reading) -> None:
        state, flags, recent = reading.state, reading.flags, self._recent
        if flags & FIRST:
            recent.clear()
        if not flags & (NO_STATE | TERMINATED):
            self.advice = self._baseline(reading)
            recent.append(state)
            self._near_limit = any(
                _nears(wall, state[wall.dimension], state[wall.dimension] - recent[0][wall.dimension])
                for wall in self._walls
            )
        reward = math.nan if flags & (FIRST | NO_REWARD | TERMINATED) else reading.reward
        _revise(self._turn, self._trust, self._near_limit, reward)

    def _weigh_step(self, state: Any, reward: float, next_state: Any) -> None:
        """Of the baseline's. `next_state` is None at an ending."""
        rewards, planner = self._rewards, self._planner
        if next_state is not None:
            _note_baseline(rewards, reward)
            self._trust.floor = _floor(rewards.baseline_mean, rewards.baseline_worst)
        if not self._trust.earned:
            ahead = 0.0 if next_state is None else planner.settings["discount"] * planner.worth(next_state)
            advantage = planner.worth(state) - reward - ahead
            self._trust.earned = self._audit.passes_with(advantage - LEAST_GAIN * abs(rewards.baseline_mean))

    def _weigh_episode(self) -> None:
        """Where every step pays the same, only a whole episode can show that the planner does worse."""
        if self._drivers == {BY_BASELINE}:
            self._returns, self._episodes = self._returns + self._return, self._episodes + 1
            self._worst_return = min(self._worst_return, self._return)
        elif self._episodes and self._return < _floor(self._returns / self._episodes, self._worst_return):
            self._trust.earned, self._audit = False, _Audit(min(2 * self._audit.stretches, _MOST_STRETCHES))
