"""What can be learned only by running the plant."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter as clock
from typing import NamedTuple

from controller.check.still import await_message
from protocol.connection import Connection
from protocol.controller_session import Reading
from protocol.messages import FAULT, FIRST, LAST, TICK_MASK, WATCHDOG, State

HOLD_TICKS = 5
LONGEST_WATCHDOG = 10.0
_MOST_READINGS = 100_000


class Sample(NamedTuple):
    at: float
    reading: Reading
    answered: int | None
    """What we answered to the tick that the reading names, ..."""
    answered_before: int | None
    """... and to the tick before that."""


@dataclass
class Motion:
    samples: list[Sample] = field(default_factory=list)
    stuck: str | None = None
    """The link's condition, if the states stopped or never came."""
    bytes_a_second: float = 0.0
    restarts: int = 0
    longest_pause: float = 0.0
    """Of this program, which the plant is not to be blamed for."""
    watchdog_after: int | None = None
    """How many ticks went unanswered, if an episode lasted long enough to tell."""
    watchdog_fired: bool = False
    repeats: bool | None = None
    """Whether a state that waits for its answer came again."""

    @property
    def steps(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.reading.steps]


class _Driver:
    def __init__(self, connection: Connection, actions: Sequence[int], patience: float) -> None:
        self.connection, self.seen = connection, Motion()
        self.patience = patience + 3 * connection.period
        self.actions = itertools.cycle([action for action in actions for _ in range(HOLD_TICKS)])
        self.answers: dict[int, int] = {}
        self.last: Reading | None = None

    def read(self) -> Reading | None:
        session, until = self.connection.session, clock() + self.patience
        while (began := clock()) < until and session.status.code != FAULT:
            reading = self.connection.read(began + 0.05)
            self.seen.longest_pause = max(self.seen.longest_pause, clock() - began)
            if reading:
                self.last = reading
                return reading
        self.seen.stuck = session.condition(clock())
        return None

    def answer(self, reading: Reading) -> None:
        if reading.flags & FIRST:
            self.answers.clear()
        self.answers[reading.tick] = action = next(self.actions)
        self.connection.answer(reading.tick, action)

    def drive(self, seconds: float) -> None:
        link, samples = self.connection.link, self.seen.samples
        bytes_before = getattr(link, "bytes_received", 0)
        while len(samples) < _MOST_READINGS and (reading := self.read()):
            named = [self.answers.get((reading.tick - reading.age - back) & TICK_MASK) for back in (0, 1)]
            self.answer(reading)
            samples.append(Sample(self.connection.read_at, reading, *named))
            if (elapsed := samples[-1].at - samples[0].at) >= seconds and len(samples) > 2 * HOLD_TICKS:
                self.seen.bytes_a_second = (getattr(link, "bytes_received", 0) - bytes_before) / elapsed
                break
        self.seen.restarts = self.connection.session.reconnects

    def fall_silent(self, watchdog_ticks: int) -> None:
        """Answer no more, but keep the lease. It is judged in ticks, so a busy computer changes nothing."""
        for _ in range(5):  # An episode may end by itself first.
            while (reading := self.read()) and reading.flags & LAST:
                self.answer(reading)
            if not reading:
                return
            self.answer(reading)
            silent = 0
            while (reading := self.read()) and reading.steps:
                silent += reading.steps
                if reading.flags & WATCHDOG or silent > watchdog_ticks + 1:
                    self.seen.watchdog_after, self.seen.watchdog_fired = (
                        silent,
                        bool(reading.flags & WATCHDOG),
                    )
                    return
                if reading.flags & LAST:
                    break
            if not reading:
                return
            self.answer(reading)

    def await_repeat(self) -> None:
        if last := self.last:
            again = await_message(
                self.connection.link, 0.6, lambda m: type(m) is State and m.tick == last.tick
            )
            self.seen.repeats = again is not None


def observe_motion(connection: Connection, actions: Sequence[int], seconds: float, patience: float) -> Motion:
    """Hold each of `actions` in turn for a few ticks. The connection must have been greeted."""
    hello, driver = connection.session.hello, _Driver(connection, actions, patience)
    assert hello
    connection.start()
    driver.drive(seconds)
    if driver.seen.stuck:
        return driver.seen
    if 0 < hello.watchdog_ticks * hello.period <= LONGEST_WATCHDOG:
        driver.fall_silent(hello.watchdog_ticks)
    if driver.seen.watchdog_fired or (not hello.period and driver.read()):
        driver.await_repeat()
    return driver.seen
