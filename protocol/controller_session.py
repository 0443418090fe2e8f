"""The controller's side of the session rules. It does no I/O, and is handed the time."""

import math
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from protocol.errors import BadMessage, PeerError
from protocol.messages import (
    BUSY,
    FAULT,
    FIRST,
    LAST,
    RESETTING,
    RUNNING,
    TICK_MASK,
    UNKNOWN,
    VERSION,
    Action,
    Bye,
    Hello,
    Message,
    Open,
    Run,
    State,
    Status,
)
from protocol.plant_session import LEASE
from protocol.spec import Spec
from protocol.state_parts import StateParts
from protocol.text import plain

KEEP_ALIVE = 0.1
SILENCE = 0.5
"""With no word for a tick and this long, the link is shown as lost."""
NO_STATE, NO_REWARD, NO_ACTION = 0x100, 0x200, 0x400
"""A reading's flags for a part that was not valid. The state or action before stands in, or a reward of 0."""
PARTIAL = NO_STATE | NO_REWARD | NO_ACTION
_MOST_INVALID, _MOST_INVALID_STARTS = 100, 3  # In a row, before the run is stopped.


class Reading(NamedTuple):
    """A new state. Its numbers are float32 values, however the plant sent them."""

    tick: int
    state: tuple[float, ...]
    """One number on a discrete plant."""
    reward: float
    action: Any
    """An integer, or a float for each drive."""
    age: int
    flags: int
    round_trip_us: int
    late_us: int
    steps: int
    """The plant's steps since the reading before: 0 at an episode's start, and over 1 across lost states."""


class ControllerSession:
    """Give it each message with `receive`, and send what `advance` returns whenever the time is `due`.

    It takes the plant's lease at once, but the plant stays still until `start` is called.
    """

    def __init__(self) -> None:
        self.hello: Hello | None = None  # From the plant's latest greeting.
        self.spec: Spec | None = None
        self.granted = False
        self.started = False
        self.reconnects = 0
        self.heard_at = -math.inf
        self.status = Status(0, RUNNING, "")
        self.connected = True
        """False while the link itself knows that the plant is gone."""
        self.salvaged: Reading | None = None
        """The valid parts of the state that `receive` just refused, if any can be used."""
        self._invalid = self._invalid_starts = 0
        self._farewell: Bye | None = None
        self._renew()

    def _renew(self) -> None:
        self.token = 1 + secrets.randbelow(2**32 - 1)
        self.granted = False
        self.due = -math.inf
        self._refused_since = math.inf
        self._tick: int | None = None  # Of the newest state.
        self._read: Reading | None = None  # The newest in this episode.
        self._answer: Action | None = None
        self._repeat = False

    def start(self) -> None:
        self.started, self.due = True, -math.inf

    def condition(self, now: float) -> str:
        """The link's state, in a few words."""
        resetting = self.status.code == RESETTING and self.granted
        may_block = resetting and self.connected and not self.status.responsive
        if now - self.heard_at > SILENCE + (self.hello.period if self.hello else 0) and not may_block:
            return "lost" if self.hello else "waiting"
        if resetting:
            return "resetting"
        if self.status.code == FAULT:
            return f"fault: {plain(self.status.text[:100])}"
        return "up" if self.granted else "connecting"

    def advance(self, now: float) -> Message | None:
        self.due = now + KEEP_ALIVE
        if farewell := self._farewell:
            self._farewell, self.due = None, now
            return farewell
        if self._repeat:
            self._repeat = False
            return self._answer
        return Run(self.token) if self.granted and self.started else Open(VERSION, self.token)

    def answer(self, tick: int, action: Any, now: float) -> Action:
        self.due, self._repeat = now + KEEP_ALIVE, False
        self._answer = answer = tuple.__new__(Action, (self.token, tick, action))
        return answer

    def receive(self, message: Message, now: float) -> Reading | None:
        if message.session != self.token:
            return None
        self.heard_at = now
        if type(message) is State:
            return self._read_state(message) if self.granted else None
        if type(message) is Hello:
            self._greet(message)
        elif type(message) is not Status:
            raise BadMessage(f"only a controller sends {type(message).__name__.upper()}; does the link echo?")
        elif message.code == UNKNOWN:  # The plant restarted, or our lease lapsed.
            self.reconnects += self._tick is not None
            self.status = message
            self._renew()
        elif message.code == BUSY:
            self._refused_since = min(self._refused_since, now)
            if now - self._refused_since > 2 * LEASE:
                raise PeerError("the plant is busy with another controller")
        else:
            self.status = message
        return None

    def _greet(self, hello: Hello) -> None:
        if self.granted:
            return
        spec = hello.spec()
        if self.spec and (misfit := self.spec.misfit(spec)):
            raise PeerError(f"the plant came back with {misfit}")
        self.hello, self.spec, self.granted = hello, spec, True
        self._parts = StateParts(spec)
        if self.started:
            self.due = -math.inf

    def _read_state(self, message: State) -> Reading | None:
        _, tick, state, reward, action, age, flags, round_trip_us, late_us = message
        if self._tick is not None and not 0 < (tick - self._tick) & TICK_MASK <= TICK_MASK >> 1:
            if self._answer and self._answer.tick == tick == self._tick:
                self._repeat, self.due = True, -math.inf
            return None
        assert self.spec
        parts = self._parts
        try:
            state, reward = parts.state_and_reward(state, reward)
            action = self.spec.idle_action if flags & FIRST and action == 0 else parts.action(action)
            if tick >> 16 or (age | flags | round_trip_us | late_us) >> 32:
                raise BadMessage("a state's tick, age, flags or times are out of range")
        except BadMessage as error:
            self._salvage(message, error)
            raise
        self._invalid = 0
        return self._accept(tick, state, reward, action, age, flags & 0xFF, round_trip_us, late_us)

    def _accept(
        self, tick: int, state: Any, reward: float, action: Any, age: int, flags: int, trip: int, late: int
    ) -> Reading:
        if flags & FIRST or self._read is None:
            steps, flags = 0, (flags | FIRST) & ~(LAST | PARTIAL)
            self.status, self._invalid_starts = Status(self.token, RUNNING, ""), 0
        else:
            steps = (tick - self._read.tick) & TICK_MASK
        reading = tuple.__new__(Reading, (tick, state, reward, action, age, flags, trip, late, steps))
        self._tick, self._read = tick, None if flags & LAST else reading
        return reading

    def _salvage(self, message: State, error: BadMessage) -> None:
        """Keep the valid parts of a state. A plant that waits for its answer is not left waiting for ever."""
        assert self.spec
        assert self.hello
        tick, flags = message.tick & TICK_MASK, message.flags & 0xFF
        before = None if flags & FIRST else self._read
        state = _valid(self._parts.state, message.state)
        reward = _valid(self._parts.reward, message.reward)
        action = _valid(self._parts.action, message.action)
        flags |= NO_STATE * (state is None) | NO_REWARD * (reward is None) | NO_ACTION * (action is None)
        if state is None and before is None:  # Nothing may move on it, so ask for another reset.
            self._invalid_starts += 1
            self._farewell = Bye(self.token)
            self._renew()
        else:
            if action is None:
                action = before.action if before else self.spec.idle_action
            age, trip, late = (
                0 if n >> 32 else n for n in (message.age, message.round_trip_us, message.late_us)
            )
            state = before.state if before and state is None else state
            self.salvaged = self._accept(tick, state, reward or 0.0, action, age, flags, trip, late)
        if before and not self.hello.period_us:  # In real time, the watchdog sees to a dead sensor.
            self._invalid += 1
            if flags & (NO_STATE | LAST) == NO_STATE and self._answer:
                self._answer = self._answer._replace(tick=tick)
                self._repeat, self.due = True, -math.inf
        if self._invalid >= _MOST_INVALID or self._invalid_starts >= _MOST_INVALID_STARTS:
            raise PeerError(f"the plant keeps sending states that are not valid: {error}")


def _valid(read: Callable[[Any], Any], part: Any) -> Any:
    try:
        return read(part)
    except BadMessage:
        return None
