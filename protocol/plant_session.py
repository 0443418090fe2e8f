"""The plant's side of the session rules. It does no I/O, and is handed its clock."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from protocol.errors import BadMessage, UsageError
from protocol.messages import (
    BUSY,
    FAULT,
    FAULTED,
    FIRST,
    LAST,
    MAX_MESSAGE_BYTES,
    RESETTING,
    RUNNING,
    TERMINATED,
    TICK_MASK,
    TRUNCATED,
    UNKNOWN,
    VERSION,
    WATCHDOG,
    Action,
    Bye,
    Hello,
    Message,
    Open,
    Run,
    State,
    Status,
    encode,
)
from protocol.spec import Spec

LEASE = 0.75
WATCHDOG_SECONDS, WATCHDOG_TICKS = 0.1, 5
SLOWEST_REPEAT, FASTEST_REPEAT = 0.1, 0.002
FAULT_POLL = 0.02

# Phases. In the two that await an answer, and in lockstep, the newest state is repeated.
IDLE, WILL_RESET, ABOUT_TO_RESET, AWAITS_FIRST, TICKING, AWAITS_LAST = range(6)


class Device(Protocol):
    """The thing that a session drives."""

    spec: Spec
    stepped: bool
    """True if it moves only inside `sense`, as a simulation does; False if it moves all the time."""

    def reset(self) -> Any: ...
    def actuate(self, action: Any) -> None: ...
    def sense(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        """Given the action that drove the interval: state, reward, terminated, truncated, action applied."""

    def go_safe(self) -> None: ...
    def fault(self) -> str | None: ...


def _allowed(spec: Spec, action: Any) -> Any:
    """An action as it may reach an actuator: each drive is finite, and clamped to its range."""
    if not spec.drives:
        if type(action) is not int or not 0 <= action < spec.actions:
            raise BadMessage(f"there is no action {action}")
        return action
    try:
        if math.isfinite(sum(action)):
            return tuple(
                [min(max(float(x), low), high) for x, (low, high) in zip(action, spec.drives, strict=True)]
            )
    except (TypeError, ValueError):
        pass
    raise BadMessage(f"an action is not an array of {len(spec.drives)} finite numbers")


class PlantSession:
    """Give it each message with `receive`, and call `advance` whenever the time is `due`.

    `period` is 0 for lockstep. With `delay_ticks`, each action waits that many ticks before it drives.
    `step_seconds` is the time that a step covers, if that does not depend on the period.

    A device may block. Another thread can then keep it safe, with `safe_by`, `cut` and the methods
    whose names end in `while_blocked`; `responsive` tells the controller that one does.
    """

    def __init__(
        self,
        device: Device,
        period: float,
        clock: Callable[[], float],
        watchdog: float = WATCHDOG_SECONDS,
        delay_ticks: int = 0,
        step_seconds: float | None = None,
        responsive: bool = False,
    ) -> None:
        self.device, self.period, self.clock, self.delay_ticks = device, period, clock, delay_ticks
        self.watchdog_ticks = 0
        if period:
            self.watchdog_ticks = max(math.ceil(watchdog / period - 1e-9), WATCHDOG_TICKS) + delay_ticks
        self._hello = Hello.of(device.spec, 2**32 - 1, period, self.watchdog_ticks, step_seconds)
        if (size := len(encode(self._hello))) > MAX_MESSAGE_BYTES:
            raise UsageError(
                f"the spec of {device.spec.name} takes {size:,} bytes, and a message is limited to "
                f"{MAX_MESSAGE_BYTES:,}; shorten its names and units, or leave them out"
            )
        self._responsive = responsive
        self._longest_hold = (self.watchdog_ticks + 1) * period or math.inf
        self.safe_by = math.inf
        """When the action in force runs out, by the watchdog."""
        self.cut = False
        """Set it before making the device safe from another thread. No action follows in this episode."""
        self.put_off: deque[Action] = deque(maxlen=1)
        """An action that came while the device blocked, to be given to `receive`."""
        self._abandoned = False  # The owner left while the device blocked.
        self.owner: int | None = None
        self.phase = IDLE
        self.deadline = math.inf  # Of the next tick, repeat or reset.
        self.sent_at = 0.0  # When the newest state first went out.
        self._lease_ends = math.inf
        self._tick = self._first_tick = 0  # These never wrap; only what is sent does.
        self._answered = -1  # The newest tick that has an answer.
        self._answers: deque[tuple[int, Any, float]] = deque()  # Tick, action and time of arrival.
        self._round_trip = 0.0  # Not yet reported.
        self._repeat_after = self._usual_repeat = SLOWEST_REPEAT
        self._repeated = False  # Whether the newest state has gone out more than once.
        self._state: State | None = None

    @property
    def due(self) -> float:
        return min(self.deadline, self._lease_ends)

    @property
    def awaits_answer(self) -> bool:
        return self.phase >= AWAITS_FIRST and self._answered < self._tick

    def receive(self, message: Message) -> Message | None:
        """Returns the reply for the sender, if there is one."""
        now = self.clock()
        if type(message) is Open:
            if message.version == VERSION:
                if self.owner not in (None, message.session):
                    return Status(message.session, BUSY, "")
                self.owner = message.session
                self._renew_lease(now)
            return self._hello._replace(session=message.session)
        if message.session != self.owner:
            return Status(message.session, UNKNOWN, "") if type(message) in (Run, Action) else None
        if type(message) is Action:
            try:
                self._take(message, now)
            finally:
                self._renew_lease(self.clock())  # The device may have blocked.
            return None
        self._renew_lease(now)
        if type(message) is Run:
            if self.phase == IDLE:
                self.phase, self.deadline = WILL_RESET, now
            elif self.phase in (AWAITS_FIRST, TICKING):  # The next tick may be a long way off.
                self._stopped_by_fault(now)
            return self._status(self.device.fault())
        if type(message) is not Bye:
            raise BadMessage(f"only a plant sends {type(message).__name__.upper()}")
        self.release()
        return None

    def receive_while_blocked(self, message: Message, fault: str | None) -> Message | None:
        """As `receive`, but it leaves the device alone. A sender that gets no reply will ask again."""
        if self._abandoned or self.owner is None:
            return None
        if message.session != self.owner:
            return Status(message.session, BUSY, "") if type(message) is Open else None
        self._lease_ends = -math.inf if type(message) is Bye else self.clock() + LEASE
        self._abandoned = type(message) is Bye
        if type(message) is Action:
            self.put_off.append(message)
        return self._status(fault) if type(message) is Run else None

    def owner_left_while_blocked(self) -> bool:
        self._abandoned |= self.clock() >= self._lease_ends
        return self._abandoned

    def advance(self) -> Message | None:
        """Do what is due. Returns a message for the owner, if there is one."""
        now = self.clock()
        if now >= self._lease_ends:
            self.release()
        if now < self.deadline:
            return None
        if self.phase == WILL_RESET:  # The reset may block, so the controller is told first.
            if self.device.fault():
                self.deadline = now + FAULT_POLL
                return None
            self.phase = ABOUT_TO_RESET
            return self._status(None)
        if self.phase == ABOUT_TO_RESET:
            self.cut = False
            state = self.device.reset()
            self._renew_lease(self.clock())
            self.phase, self._first_tick = AWAITS_FIRST, self._tick + 1
            self._answered = self._tick
            self._answers.clear()
            return self._announce(state, 0.0, self.device.spec.idle_action, 0, FIRST, 0.0)
        if self.phase == TICKING and (self.period or self._answered == self._tick):
            if self.cut and self.device.stepped:  # A step would apply its action again.
                self._drop_episode(now)
                return None
            return None if self._stopped_by_fault(now) else self._next_tick(now)
        self._repeated = True
        self._repeat_after = min(2 * self._repeat_after, SLOWEST_REPEAT)
        self.deadline = now + self._repeat_after
        return self._state

    def release(self) -> None:
        """Go safe, and wait for a new controller."""
        if self.phase != IDLE:
            self._go_safe()
        self._abandoned = False
        self.owner, self.phase, self.deadline, self._lease_ends = None, IDLE, math.inf, math.inf

    def _renew_lease(self, now: float) -> None:
        self._lease_ends = -math.inf if self._abandoned else now + LEASE

    def _status(self, fault: str | None) -> Status:
        assert self.owner is not None
        if fault:
            return Status(self.owner, FAULT, fault[:100])
        if self.phase >= AWAITS_FIRST:
            return Status(self.owner, RUNNING, "")
        return Status(self.owner, RESETTING, "", self._responsive)

    def _go_safe(self) -> None:
        self.safe_by = math.inf
        self.device.go_safe()

    def _drop_episode(self, now: float) -> None:
        self._go_safe()
        self.phase, self.deadline = WILL_RESET, now

    def _stopped_by_fault(self, now: float) -> bool:
        if not self.device.fault():
            return False
        self._drop_episode(now)
        return True

    def _take(self, message: Action, now: float) -> None:
        action = _allowed(self.device.spec, message.action)
        lag = (self._tick - message.tick) & TICK_MASK
        if self.phase < AWAITS_FIRST or self._tick - lag <= self._answered:
            return  # A repeat, one that was overtaken, or one for an earlier episode.
        if self.phase == AWAITS_LAST:
            if lag == 0:
                self.phase, self.deadline = WILL_RESET, now
            return
        if self._stopped_by_fault(now):
            return
        self._answered = self._tick - lag
        self._answers.append((self._answered, action, now))
        self._round_trip = now - self.sent_at + lag * self.period
        if not self._repeated or self._usual_repeat == SLOWEST_REPEAT:
            self._usual_repeat = min(max(4 * self._round_trip, FASTEST_REPEAT), SLOWEST_REPEAT)
        else:  # It took a repeat, so the round trip says little.
            self._usual_repeat = min(1.25 * self._usual_repeat, SLOWEST_REPEAT / 2)
        if not self.cut:
            self.safe_by = now + self._longest_hold
            self.device.actuate(action)
        if self.phase == AWAITS_FIRST or not self.period:
            self.phase, self.deadline = TICKING, now + self.period

    def _next_tick(self, now: float) -> State:
        # A device that moves all the time was mostly driven by what it held in the middle of the interval.
        latest = math.inf if self.device.stepped or not self.period else (self.sent_at + now) / 2
        answers = self._answers
        while len(answers) > 1 and answers[1][0] <= self._tick - self.delay_ticks and answers[1][2] <= latest:
            answers.popleft()
        state, reward, terminated, truncated, applied = self.device.sense(answers[0][1])
        flags = TERMINATED if terminated else TRUNCATED if truncated else 0
        unanswered = self.period and self._tick + 1 - self._answered > self.watchdog_ticks
        if (unanswered or self.cut) and not terminated:
            flags = TRUNCATED | WATCHDOG
        elif not flags and self.device.fault():
            flags = TRUNCATED | FAULTED
        late = now - self.deadline if self.period else 0.0
        if self.period and (spent := self.clock() - self.deadline) > 0.9 * self.period:
            late = spent  # Sensing itself has used the tick up, which is a stall like any other.
        if flags:
            self._go_safe()
            self.phase = AWAITS_LAST
        return self._announce(state, reward, applied, self._tick + 1 - answers[0][0], flags, late)

    def _announce(self, state: Any, reward: float, action: Any, age: int, flags: int, late: float) -> State:
        assert self.owner is not None
        self._tick += 1
        round_trip_us, self._round_trip = math.ceil(self._round_trip * 1e6), 0.0
        fields = self.owner, self._tick & TICK_MASK, state, reward, action, age, flags, round_trip_us
        self._state, self._repeated = State(*fields, int(late * 1e6)), False
        if self.period and not flags & (FIRST | LAST):
            # After a stall, skip deadlines so that this state still has half a period for its answer.
            self.deadline += self.period * max(1, math.ceil(late / self.period + 0.5))
            self.sent_at = self.clock()
        else:
            self.sent_at, self._repeat_after = self.clock(), self._usual_repeat
            self.deadline = self.sent_at + self._repeat_after
        return self._state
