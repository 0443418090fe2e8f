"""A plant goes safe while its own code blocks. Each block lasts until the test ends it."""

import contextlib
import threading
from time import perf_counter as clock

import pytest

from protocol import Spec
from protocol.messages import FIRST, LAST, TRUNCATED, WATCHDOG
from tests.helpers import wait_until
from tests.sim_plant.driving import connected, drive, served


class Motor:
    """Its first call of one method blocks, and switches the motor on again as it returns."""

    spec, fault = Spec("motor", 2, states=2), None

    def __init__(self, blocks_in, spins=False):
        self.blocks_in, self.spins, self.on, self.calls = blocks_in, spins, False, []
        self.blocked, self.freed = threading.Event(), threading.Event()

    def _call(self, name, switches_on):
        self.calls.append(name)
        self.on |= switches_on
        if name == self.blocks_in and not self.blocked.is_set():
            self.on, self.blocked_at = True, clock()
            self.blocked.set()
            while not self.freed.wait(0 if self.spins else 60):
                pass
            self.on = True
            self.calls.append("returned")

    def reset(self, seed=None):
        self._call("reset", False)
        return 0, {}

    def step(self, action):
        self._call("step", not hasattr(self, "actuate"))
        return 0, 0.0, False, False, {}

    def go_safe(self):
        self.calls.append("safe")
        self.on, self.safe_at = False, clock()

    def after_the_block(self):
        """What is called next, once the block has ended."""
        self.freed.set()
        return wait_until(
            lambda: "returned" in self.calls[:-1] and self.calls[self.calls.index("returned") + 1]
        )


class Wired(Motor):
    def actuate(self, action):
        self._call("actuate", True)


@contextlib.contextmanager
def blocked(motor, rate, **options):
    with served(motor, rate, **options) as address, connected(address) as connection:
        try:
            drive(connection, motor.blocked.is_set)
            yield connection
        finally:
            motor.freed.set()
    assert not motor.on


@pytest.mark.parametrize(
    ("kind", "method", "spins"), [(Motor, "step", False), (Wired, "step", True), (Wired, "actuate", False)]
)
def test_the_watchdog_acts_during_a_blocked_call_and_again_after_it(kind, method, spins):
    with blocked(motor := kind(method, spins), 100, watchdog=0.3) as connection:
        drive(connection, lambda: "blocking" in connection.session.condition(clock()) and not motor.on)
        assert motor.safe_at - motor.blocked_at < 3
        assert motor.after_the_block() == "safe"
        readings = drive(connection, lambda: motor.calls.count("reset") > 1 and motor.on)
    assert [reading.flags for reading in readings[:2]] == [TRUNCATED | WATCHDOG, FIRST]


@pytest.mark.parametrize(
    ("method", "rate", "cause"),
    [("reset", 100, "bye"), ("reset", 100, "fault"), ("step", None, "death"), ("actuate", 0.1, "bye")],
)
def test_leaving_dying_and_a_fault_are_noticed_during_a_blocked_call(method, rate, cause):
    with blocked(motor := Wired(method), rate) as connection:
        if cause == "bye":
            connection.leave()
        motor.fault = "too hot" if cause == "fault" else None
        if cause == "fault":
            drive(connection, lambda: connection.session.condition(clock()) == "fault: too hot")
        wait_until(lambda: not motor.on, 10)
        assert motor.after_the_block() == "safe"
    assert "actuate" not in motor.calls[motor.calls.index("returned") :]


@pytest.mark.parametrize(("method", "rate", "shown"), [("reset", 100, "resetting"), ("step", None, "up")])
def test_a_long_reset_or_a_slow_step_in_lockstep_is_left_alone(method, rate, shown):
    with blocked(motor := Wired(method), rate, watchdog=1.0) as connection:
        drive(connection, lambda: clock() > motor.blocked_at + 1.1)
        drive(connection, lambda: clock() - connection.session.heard_at < 0.1)
        assert (motor.on, connection.session.condition(connection.session.heard_at)) == (True, shown)
        motor.freed.set()
        readings = drive(connection, lambda: motor.calls.count("step") > 3)
    assert not any(reading.flags & LAST for reading in readings)
    assert motor.calls.count("reset") == 1
