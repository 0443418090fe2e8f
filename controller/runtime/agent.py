"""Between the plant's readings and the learner: what is learned from, and for which state it chooses.

It has no link and no clock, so a replay can drive it exactly as the control loop did.
"""

from collections import deque
from typing import Any

from controller.learners.base import Learner
from controller.learners.entry import MAX_IN_FLIGHT
from controller.runtime.journal import NOT_CHOSEN
from protocol.controller_session import UNREAD, Reading
from protocol.messages import FIRST, LAST, TERMINATED

BACKLOG = 256
_PERSUASION = 3  # How many ticks in a row must disagree with the delay before it changes.


class Agent:
    """For each reading: `choose` if it is to be answered, then `note`, then `learn` as time allows."""

    def __init__(self, learner: Learner, frozen: bool = False, delay: int = 0) -> None:
        self.learner, self.frozen = learner, frozen
        self.delay = delay
        """How many ticks late actions have been landing."""
        self.backlog: deque[tuple[Any, int, float, Any, int, bool]] = deque(maxlen=BACKLOG)
        self.shed = 0
        """How many transitions were never learned from, for lack of time."""
        self._policy = learner.greedy if frozen else learner.act
        self._discrete = learner.spec.discrete
        self._state: Any = None
        self._step = 0
        self._sent: deque[int] = deque([0], maxlen=MAX_IN_FLIGHT)  # The answer in force for each recent tick.
        self._other_delays: list[int] = []

    def choose(self, reading: Reading) -> int:
        if reading.flags & TERMINATED:
            return 0  # The answer is only a receipt.
        state = reading.state[0] if self._discrete else reading.state
        if not self.delay or reading.flags & FIRST:  # The plant waits for an episode's first answer.
            return self._policy(state)
        sent, unseen = self._sent, reading.steps - 1
        in_flight = [sent[max(min(unseen - back, -1), -len(sent))] for back in range(self.delay, 0, -1)]
        return self._policy(state, in_flight)

    def note(self, reading: Reading, chosen: int) -> None:
        _, numbers, reward, action, age, flags, _, _, steps = reading
        state, sent = numbers[0] if self._discrete else numbers, self._sent
        held = sent[-1] if chosen == NOT_CHOSEN else chosen
        if flags & FIRST:
            self._step = 0
            sent.clear()
            self._other_delays.clear()
        elif steps > 1 or flags & UNREAD:
            sent.extend([sent[-1]] * min(steps - 1, MAX_IN_FLIGHT))
        elif not self.frozen:
            self.shed += len(self.backlog) == BACKLOG
            self.backlog.append((self._state, action, reward, state, held, bool(flags & TERMINATED)))
        sent.append(held)
        self._state, self._step = state, self._step + steps
        if (age != self.delay + 1 or self._other_delays) and chosen != NOT_CHOSEN and 0 < age < self._step:
            self._weigh_delay(min(age - 1, MAX_IN_FLIGHT))
        if flags & LAST and not self.frozen:
            self.learner.end_episode()

    def learn(self) -> None:
        """From the oldest transition of the backlog."""
        self.learner.learn(*self.backlog.popleft())

    def finish(self) -> None:
        while self.backlog:
            self.learn()

    def _weigh_delay(self, seen: int) -> None:
        self._other_delays.append(seen)
        if seen == self.delay or len(self._other_delays) == _PERSUASION:
            self.delay = seen if seen == self.delay else min(self._other_delays)
            self._other_delays.clear()
