"""Between the plant's readings and the learner: what is learned from, and for which state it chooses.

It has no link and no clock, so a replay can drive it exactly as the control loop did.
"""

import math
from collections import deque
from typing import Any

from controller.learners.base import Learner
from controller.learners.entry import MAX_IN_FLIGHT
from controller.runtime.judge import Judge
from protocol.controller_session import NO_REWARD, NO_STATE, PARTIAL, Reading
from protocol.messages import FIRST, LAST, TERMINATED

BACKLOG = 256
_DELAY_EVIDENCE = 3  # How many ticks in a row must disagree with the delay before it changes.
_ENDING_ONLY = NO_STATE | TERMINATED  # No value follows a terminal state, so that state is not needed.


class Agent:
    """For each reading: `choose` and then `note`, or else `watch`. Then `learn` as time allows."""

    trains_in_slack = False

    def __init__(self, learner: Learner, frozen: bool = False, delay: int = 0) -> None:
        self.learner, self.frozen = learner, frozen
        self.delay = delay
        """How many ticks late actions have been landing."""
        self.backlog: deque[tuple[Any, int, float, Any, int, bool]] = deque(maxlen=BACKLOG)
        self.shed = 0
        """How many transitions were never learned from, for lack of time."""
        self.earlier_changes = learner.changes
        """How often the learner had noticed a change in its plant before this run."""
        self.judge: Judge | None = None
        self.policy: Any = learner.greedy if frozen else learner.act
        """From a state, and any actions in flight, to an action."""
        self._keeps_transitions = not frozen
        self._discrete, self._idle = learner.spec.discrete, learner.spec.idle_action
        self._state: Any = None  # The newest, if it is known.
        self._step = 0
        self._sent = deque([self._idle], maxlen=MAX_IN_FLIGHT)  # The answer in force for each recent tick.
        self._other_delays: list[int] = []

    def choose(self, reading: Reading) -> Any:
        if reading.flags & (TERMINATED | NO_STATE):
            return self._idle  # The answer is only a receipt.
        state = reading.state[0] if self._discrete else reading.state
        if not self.delay or reading.flags & FIRST:  # The plant waits for an episode's first answer.
            return self.policy(state)
        sent, unseen = self._sent, reading.steps - 1
        in_flight = [sent[max(min(unseen - back, -1), -len(sent))] for back in range(self.delay, 0, -1)]
        return self.policy(state, in_flight)

    def note(self, reading: Reading, chosen: Any) -> None:
        _, numbers, reward, action, age, flags, _, _, steps = reading
        state, sent = numbers[0] if self._discrete else numbers, self._sent
        held = sent[-1] if chosen is None else chosen
        if flags & FIRST:
            self._step = 0
            sent.clear()
            self._other_delays.clear()
        elif steps > 1:
            sent.extend([sent[-1]] * min(steps - 1, MAX_IN_FLIGHT))
        elif (
            self._keeps_transitions
            and self._state is not None
            and (not flags & PARTIAL or flags & (PARTIAL | TERMINATED) == _ENDING_ONLY)
        ):
            self.shed += len(self.backlog) == BACKLOG
            self.backlog.append((self._state, action, reward, state, held, bool(flags & TERMINATED)))
        sent.append(held)
        self._state, self._step = None if flags & NO_STATE else state, self._step + steps
        if (age != self.delay + 1 or self._other_delays) and chosen is not None and 0 < age < self._step:
            self._weigh_delay(min(age - 1, MAX_IN_FLIGHT))
        if flags & LAST and self._keeps_transitions:
            self.learner.end_episode()
        if self.judge:
            self.judge.note(reward, flags, steps)

    def watch(self, reading: Reading, chosen: Any = None) -> None:
        """For a reading that this agent does not answer. `chosen` is another's answer, if there was one."""
        self.note(reading, chosen)

    def learn(self) -> None:
        """From the oldest transition of the backlog."""
        self.learner.learn(*self.backlog.popleft())

    def finish(self) -> None:
        while self.backlog:
            self.learn()

    def _weigh_delay(self, seen: int) -> None:
        self._other_delays.append(seen)
        if seen == self.delay or len(self._other_delays) == _DELAY_EVIDENCE:
            self.delay = seen if seen == self.delay else min(self._other_delays)
            self._other_delays.clear()


class ObservingAgent(Agent):
    """For a learner that observes every reading, and learns only as it trains. There is no backlog."""

    trains_in_slack = True

    def __init__(self, learner: Any, frozen: bool = False, delay: int = 0) -> None:
        super().__init__(learner, frozen, delay)
        self.policy = lambda _, in_flight=(): learner.choose(in_flight, not frozen)
        self._learner_observe, self._keeps_transitions = learner.observe, False

    def choose(self, reading: Reading) -> Any:
        self._observe(reading)
        return super().choose(reading)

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
            bool(flags & TERMINATED),
        )


def make_agent(learner: Learner, frozen: bool = False, delay: int = 0) -> Agent:
    return (ObservingAgent if learner.trains_in_slack else Agent)(learner, frozen, delay)
