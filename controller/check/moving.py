"""What can be learned only by running the plant."""

from dataclasses import dataclass, field
from time import perf_counter as clock
from typing import Any, NamedTuple

from controller.check.clearance import Clearance
from controller.check.plan import FEWEST_TICKS, STAGES, Plan
from controller.check.probe import LENGTH, Probe
from controller.check.response import responses
from controller.check.still import await_message
from protocol.connection import Connection
from protocol.controller_session import NO_STATE, PARTIAL, Reading
from protocol.messages import FAULT, FIRST, LAST, TICK_MASK, WATCHDOG, Hello, State

LONGEST_WATCHDOG = 10.0
_MOST_READINGS = 100_000


class Sample(NamedTuple):
    at: float
    reading: Reading
    answered: Any
    """What we answered to the tick that the reading names, ..."""
    answered_before: Any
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
    responses: list[set[int]] = field(default_factory=list)
    """For each drive, or for the choice of action, the dimensions that responded."""
    retreats: int = 0
    """How many episodes were given up to keep clear of a limit."""
    cornered: int | None = None
    """The dimension that stayed near its limit after that, which ended the check."""

    @property
    def steps(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.reading.steps]


class _Driver:
    def __init__(self, connection: Connection, hello: Hello, plan: Plan) -> None:
        self.connection, self.plan, self.spec = connection, plan, hello.spec()
        self.patience = plan.patience + 3 * hello.period
        self.seen = Motion(responses=[set() for _ in self.spec.drives or [None]])
        self.clearance = Clearance(self.spec)
        self.actions = plan.actions or range(self.spec.actions)
        self.answers: dict[int, Any] = {}
        self.last: Reading | None = None

    def begin(self) -> None:
        """In a new session, which starts with a reset."""
        self.connection.leave()
        self.connection.greet(self.plan.patience, self.plan.say)
        self.connection.start()

    def read(self) -> Reading | None:
        session, until = self.connection.session, clock() + self.patience
        while (began := clock()) < until and session.status.code != FAULT:
            reading = self.connection.read(began + 0.05)
            self.seen.longest_pause = max(self.seen.longest_pause, clock() - began)
            if reading and (reading.flags & LAST or not reading.flags & NO_STATE):
                self.last = reading
                return reading
        self.seen.stuck = session.condition(clock())
        return None

    def answer(self, reading: Reading, action: Any = None) -> None:
        if reading.flags & FIRST:
            self.answers.clear()
        if action is None:
            action = self.spec.idle_action if self.spec.drives else self.actions[0]
        self.answers[reading.tick] = action
        self.connection.answer(reading.tick, action)

    def drive(self, probe: Probe, seconds: float, most: int) -> list[Reading]:
        """The readings, each of which was answered with the probe's next action or ended its episode."""
        link, seen = self.connection.link, self.seen
        readings: list[Reading] = []
        self.begin()
        bytes_before, began = getattr(link, "bytes_received", 0), None
        while reading := self.read():
            named = [self.answers.get((reading.tick - reading.age - back) & TICK_MASK) for back in (0, 1)]
            if clear := self.clearance.is_clear(reading):
                self.answer(reading, probe.action(len(readings)))
            readings.append(reading)
            began = began or self.connection.read_at
            elapsed = self.connection.read_at - began
            if not reading.flags & PARTIAL:
                seen.samples.append(Sample(self.connection.read_at, reading, *named))
            if not clear and not reading.steps:
                seen.cornered = self.clearance.breached
                break
            if not clear:
                seen.retreats += 1
                self.begin()
            if len(readings) > most or (elapsed >= seconds and len(readings) > FEWEST_TICKS):
                seen.bytes_a_second = (getattr(link, "bytes_received", 0) - bytes_before) / elapsed
                break
        seen.restarts = self.connection.session.reconnects
        return readings

    @property
    def may_go_on(self) -> bool:
        return not self.seen.stuck and self.seen.cornered is None

    def judge(self, probe: Probe, readings: list[Reading]) -> None:
        """This takes longer than a tick, so the plant is left safe first."""
        self.connection.leave()
        if len(readings) > FEWEST_TICKS:
            for known, found in zip(self.seen.responses, responses(probe, readings), strict=True):
                known |= found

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

    def try_silence(self, hello: Hello) -> None:
        if 0 < hello.watchdog_ticks * hello.period <= LONGEST_WATCHDOG:
            self.fall_silent(hello.watchdog_ticks)
        if self.seen.watchdog_fired or (not hello.period and self.read()):
            self.await_repeat()

    def try_harder(self, period: float, real_time: bool) -> None:
        """Longer holds and stronger drives, for as long as some input has shown no response."""
        for stage in STAGES:
            known = [i for i, found in enumerate(self.seen.responses) if found]
            if len(known) == len(self.seen.responses) or not self.may_go_on:
                return
            seconds = self.plan.seconds_of(stage, period)
            ticks = min(round(seconds / period), _MOST_READINGS if real_time else LENGTH)
            if ticks >= stage.holds:
                self.plan.say(f"no response yet; trying harder for up to {seconds:.3g} s")
                hold = stage.hold(ticks, self.spec)
                probe = Probe(self.spec, self.actions, self.plan.strength, stage.effort, ticks, hold, known)
                self.judge(probe, self.drive(probe, seconds, ticks))


def observe_motion(connection: Connection, hello: Hello, plan: Plan) -> Motion:
    driver = _Driver(connection, hello, plan)
    probe, seen = Probe(driver.spec, driver.actions, plan.strength), driver.seen
    readings = driver.drive(probe, plan.seconds, _MOST_READINGS)
    if driver.may_go_on:
        driver.try_silence(hello)
    driver.judge(probe, readings)
    if len(seen.steps) > 1 and len(set(driver.actions)) != 1 and driver.spec.states != 1:
        period = hello.period or (seen.samples[-1].at - seen.samples[0].at) / len(readings)
        driver.try_harder(period, bool(hello.period))
    return seen
