"""Between the plant's readings and the learner: what is learned from, and for which state it chooses.

It has no link and no clock, so a replay can drive it exactly as the control loop did.
"""

import math
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

from controller.learners.base import Learner
from controller.learners.entry import MAX_IN_FLIGHT
from controller.runtime.commands.command import Verb
from controller.runtime.journal import BACKLOG, BY_BASELINE, FROZEN
from controller.runtime.judge import Judge
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE, PARTIAL, Reading
from protocol.messages import FIRST, LAST, TERMINATED

Advice = Callable[[Reading], Any]
"""From each valid state in turn, to a baseline's action for it."""

_ROUNDING = 0.01  # Of a drive's range: a plant that applies it this closely has only rounded it, as PWM does.
_DELAY_EVIDENCE = 3  # How many ticks in a row must disagree with the delay before it changes.
_UNANSWERABLE = NO_STATE | TERMINATED  # With either, the answer is only a receipt.
_ENDING_ONLY = NO_STATE | TERMINATED  # No value follows a terminal state, so that state is not needed.


class Agent:
    """For each reading: `choose` and then `note`, or else `watch`. Then `learn` as time allows."""

    trains_in_slack = False

    def __init__(self, learner: Learner, frozen: bool = False, delay: int = 0) -> None:
        self.learner = learner
        self.delay = delay
        """How many ticks late actions have been landing."""
        self.backlog: deque[tuple[Any, int, float, Any, int, bool]] = deque(maxlen=BACKLOG)
        self.shed = 0
        """How many transitions were never learned from, for lack of time."""
        self.earlier_changes = learner.changes
        """How often the learner had noticed a change in its plant before this run."""
        self.judge: Judge | None = None
        self.overrides = 0
        """How often the plant applied another action than the one that it was sent."""
        self.advice: Any = None
        """The baseline's action for the newest state, if there is a baseline."""
        self.marks = self._next_marks = 0
        """The journal's flags for the step that led to the newest state."""
        self._set_frozen(frozen)
        self._roundings = [_ROUNDING * (high - low) for low, high in learner.spec.drives]
        self._discrete, self._idle = learner.spec.discrete, learner.spec.idle_action
        self._state: Any = None  # The newest, if it is known.
        self._step = 0
        self._sent = deque([self._idle], maxlen=MAX_IN_FLIGHT)  # The answer in force for each recent tick.
        self._other_delays: list[int] = []

    def _set_frozen(self, frozen: bool) -> None:
        self.frozen, self._keeps_transitions = frozen, not frozen
        self.policy: Any = self.learner.greedy if frozen else self.learner.act
        """From a state, and any actions in flight, to an action."""

    def obey(self, verb: Verb) -> None:
        """Transitions from before a freeze are still learned from."""
        if verb in (Verb.FREEZE, Verb.LEARN) and self.frozen != (verb == Verb.FREEZE):
            self._set_frozen(verb == Verb.FREEZE)
            self._next_marks ^= FROZEN

    def choose(self, reading: Reading) -> Any:
        if reading.flags & _UNANSWERABLE:
            return self._idle
        state = reading.state[0] if self._discrete else reading.state
        return self.policy(state, self._in_flight(reading)) if self.delay else self.policy(state)

    def note(self, reading: Reading, chosen: Any) -> None:
        _, numbers, reward, action, age, flags, _, _, steps = reading
        state, sent = numbers[0] if self._discrete else numbers, self._sent
        held = sent[-1] if chosen is None else chosen
        self.marks = self._next_marks
        if flags & FIRST:
            self._step = self.marks = 0
            sent.clear()
            self._other_delays.clear()
        elif steps > 1:
            sent.extend([sent[-1]] * min(steps - 1, MAX_IN_FLIGHT))
        elif (
            self._keeps_transitions
            and self._state is not None
            and (not flags & PARTIAL or flags & (PARTIAL | TERMINATED) == _ENDING_ONLY)
        ):
            if len(self.backlog) == BACKLOG:
                self.shed += 1
            self.backlog.append((self._state, action, reward, state, held, flags & TERMINATED > 0))
        if 0 < age <= len(sent) and action != sent[-age] and not flags & NO_ACTION:
            self.overrides += not self._roundings or self._differs(action, sent[-age])
        sent.append(held)
        self._state = None if flags & NO_STATE else state
        self._step += steps
        if (age != self.delay + 1 or self._other_delays) and chosen is not None and 0 < age < self._step:
            self._weigh_delay(min(age - 1, MAX_IN_FLIGHT))
        if flags & LAST and self._keeps_transitions:
            self.learner.end_episode()
        if self.judge:
            self.judge.note(reward, flags | self.marks, steps)

    def watch(self, reading: Reading, chosen: Any = None) -> None:
        """For a reading that this agent does not answer. `chosen` is another's answer, if there was one."""
        self.note(reading, chosen)

    def learn(self) -> None:
        """From the oldest transition of the backlog."""
        self.learner.learn(*self.backlog.popleft())

    def finish(self) -> None:
        while self.backlog:
            self.learn()

    def _in_flight(self, reading: Reading) -> list[Any]:
        if reading.flags & FIRST:  # The plant waits for an episode's first answer.
            return []
        sent, unseen = self._sent, reading.steps - 1
        return [sent[max(min(unseen - back, -1), -len(sent))] for back in range(self.delay, 0, -1)]

    def _differs(self, applied: Any, sent: Any) -> bool:
        return any(map(operator.gt, map(abs, map(operator.sub, applied, sent)), self._roundings))

    def _weigh_delay(self, seen: int) -> None:
        self._other_delays.append(seen)
        if seen == self.delay or len(self._other_delays) == _DELAY_EVIDENCE:
            self.delay = seen if seen == self.delay else min(self._other_delays)
            self._other_delays.clear()


class ObservingAgent(Agent):
    """For a learner that observes every reading, and learns only as it trains. There is no backlog."""

    trains_in_slack = True

    def __init__(self, learner: Any, frozen: bool, delay: int, baseline: Advice | None) -> None:
        self._baseline, self._learner_observe, self._learner_choose = (
            baseline,
            learner.observe,
            learner.choose,
        )
        super().__init__(learner, frozen, delay)

    def _set_frozen(self, frozen: bool) -> None:
        self.frozen, self._keeps_transitions = frozen, False
        self.policy = lambda _, in_flight=(): self._learner_choose(in_flight, not frozen, self.advice)

    def note(self, reading: Reading, chosen: Any) -> None:
        super().note(reading, chosen)
        if self._baseline:
            self._next_marks = self._next_marks & FROZEN | BY_BASELINE * self.learner.baseline_drives

    def choose(self, reading: Reading) -> Any:
        self._observe(reading)
        return Agent.choose(self, reading)

    def watch(self, reading: Reading, chosen: Any = None) -> None:
        self._observe(reading)
        self.note(reading, chosen)

    def finish(self) -> None:
        if not self.frozen:
            self.learner.plan(0)  # Files what it has observed since it last trained.

    def _observe(self, reading: Reading) -> None:
        _, state, reward, applied, _, flags, _, _, steps = reading
        self._learner_observe(
            None if flags & NO_STATE else state,
            applied,
            steps,
            math.nan if flags & NO_REWARD else reward,
            flags & TERMINATED > 0,
        )
        if self._baseline and not flags & _UNANSWERABLE:  # Even unanswered, for its integral's sake.
            self.advice = self._baseline(reading)


def make_agent(
    learner: Learner, frozen: bool = False, delay: int = 0, baseline: Advice | None = None
) -> Agent:
    if learner.trains_in_slack or not learner.learns:
        return ObservingAgent(learner, frozen or not learner.learns, delay, baseline)
    if baseline:
        from controller.runtime.supervising import SupervisedAgent

        return SupervisedAgent(learner, frozen, delay, baseline)
    return Agent(learner, frozen, delay)
