"""The plant's rules, on a clock that the test turns."""

import math

import pytest

from protocol.errors import BadMessage, UsageError
from protocol.messages import (
    BUSY,
    FAULT,
    FAULTED,
    FIRST,
    RESETTING,
    TERMINATED,
    TRUNCATED,
    UNKNOWN,
    WATCHDOG,
    Action,
    Bye,
    Hello,
    Open,
    Run,
    State,
)
from protocol.plant_session import PlantSession
from protocol.spec import Spec

US = 7


class Rig:
    """A device that notes what is done to it, with a session around it."""

    spec = Spec("rig", 3, (0,), (1,))

    def __init__(self, period=0.01, stepped=True, **options):
        self.stepped, self.now, self.calls, self.ends, self.latched = stepped, 0.0, [], False, None
        self.session = PlantSession(self, period, lambda: self.now, **options)
        self.tell(Open(1, US))

    def reset(self):
        self.calls.append("reset")
        return (0.0,)

    def actuate(self, action):
        self.calls.append(action)

    def sense(self, action):
        return (0.5,), -1.0, self.ends, False, action

    def go_safe(self):
        self.calls.append("safe")

    def fault(self):
        return self.latched

    def tell(self, message):
        return self.session.receive(message)

    def next_state(self):
        while True:
            self.now = max(self.now, self.session.due)
            if isinstance(message := self.session.advance(), State):
                return message
            assert self.session.owner

    def answer(self, state, action):
        self.tell(Action(US, state.tick, action))

    def begin(self, action=0):
        self.tell(Run(US))
        self.answer(first := self.next_state(), action)
        return first


def test_nothing_moves_before_run():
    rig = Rig()
    assert isinstance(rig.tell(Open(1, US)), Hello)
    assert (rig.session.advance(), rig.calls) == (None, [])
    assert rig.tell(Run(US)).code == RESETTING


def test_the_first_state_is_repeated_and_its_answer_starts_the_clock():
    rig = Rig()
    rig.tell(Run(US))
    first = rig.next_state()
    assert first.flags == FIRST
    assert rig.next_state() == rig.next_state() == first
    began = rig.now
    rig.answer(first, 2)
    second = rig.next_state()
    assert (second.tick, second.action, second.age, rig.now) == (
        first.tick + 1,
        2,
        1,
        pytest.approx(began + 0.01),
    )


def test_deadlines_do_not_drift_and_a_stall_brings_no_burst():
    rig = Rig()
    rig.begin()
    for n in range(1, 200):
        rig.now = n * 0.01 + 0.003
        rig.answer(rig.next_state(), 0)
    assert rig.session.deadline == pytest.approx(2.0)
    rig.now = 2.058
    assert rig.next_state().late_us == pytest.approx(58_000, abs=2)
    assert rig.session.deadline == pytest.approx(2.07)


def test_a_late_action_is_held_and_reported_with_its_age():
    rig = Rig()
    rig.begin(1)
    one, two = rig.next_state(), rig.next_state()
    assert (two.action, two.age) == (1, 2)
    rig.answer(one, 2)
    three = rig.next_state()
    assert (three.action, three.age, three.round_trip_us) == (2, 2, pytest.approx(10_000, abs=2))


@pytest.mark.parametrize(
    ("stepped", "after", "drove"), [(False, 0.004, 2), (False, 0.006, 1), (True, 0.009, 2)]
)
def test_the_action_reported_is_the_one_that_drove_most_of_the_interval(stepped, after, drove):
    rig = Rig(stepped=stepped)
    rig.begin(1)
    state = rig.next_state()
    rig.now += after
    rig.answer(state, 2)
    assert rig.calls[-1] == 2
    assert rig.next_state()[4:6] == (drove, 3 - drove)


def test_the_watchdog_goes_safe_and_no_stale_action_follows():
    rig = Rig()
    rig.begin(1)
    states = [rig.next_state() for _ in range(11)]
    assert [state.flags for state in states] == [0] * 10 + [TRUNCATED | WATCHDOG]
    for state in states:
        rig.answer(state, 2)
    first = rig.next_state()
    for state in states:
        rig.answer(state, 2)
    assert (first.flags, rig.calls) == (FIRST, ["reset", 1, "safe", "reset"])


def test_the_last_state_is_repeated_until_it_is_answered():
    rig = Rig()
    rig.begin()
    rig.ends = True
    last = rig.next_state()
    assert (last.flags, rig.next_state(), rig.calls[-1]) == (TERMINATED, last, "safe")


def test_lockstep_waits_for_each_action_with_no_watchdog_but_with_a_lease():
    rig = Rig(period=0.0)
    rig.begin()
    state = rig.next_state()
    while rig.now < 5:
        assert rig.next_state() == state
        rig.tell(Run(US))
    rig.now += 0.76
    rig.session.advance()
    assert (rig.session.owner, rig.calls[-1]) == (None, "safe")


def test_one_controller_owns_the_plant_until_it_says_goodbye():
    rig = Rig()
    rig.begin(1)
    assert rig.tell(Open(1, 8)).code == BUSY
    assert rig.tell(Action(8, 1, 2)).code == rig.tell(Run(8)).code == UNKNOWN
    rig.tell(Bye(8))
    assert rig.calls == ["reset", 1]
    rig.tell(Bye(US))
    assert rig.calls[-1] == "safe"
    assert isinstance(rig.tell(Open(1, 8)), Hello)


def test_a_latched_fault_holds_the_plant_until_it_clears():
    rig = Rig()
    rig.begin(1)
    state = rig.next_state()
    rig.latched = "too hot"
    rig.answer(state, 2)
    for _ in range(20):
        rig.now = rig.session.due
        assert rig.session.advance() is None
        assert rig.tell(Run(US))[1:3] == (FAULT, "too hot")
    rig.latched = None
    assert (rig.next_state().flags, rig.calls) == (FIRST, ["reset", 1, "safe", "reset"])


def test_an_unknown_action_is_refused():
    rig = Rig()
    rig.begin(1)
    with pytest.raises(BadMessage):
        rig.answer(rig.next_state(), 3)
    assert rig.calls == ["reset", 1]


class Driven(Rig):
    spec = Spec("rig", 0, (0,), (1,), drives=((0.5, 2), (-1, 1)))


def test_drives_are_clamped_and_nothing_else_reaches_the_actuator():
    rig = Driven()
    assert rig.begin((7, -1e30)).action == (0.5, 0.0)
    state = rig.next_state()
    for action in (0, (), (1.0,), (1.0, 0.0, 0.0), (math.nan, 0.0), (1.0, math.inf), ("1", 0.0), (None, 0.0)):
        with pytest.raises(BadMessage):
            rig.answer(state, action)
    assert (state.action, rig.calls) == ((2.0, -1.0), ["reset", (2.0, -1.0)])


def test_a_spec_too_large_for_a_message_is_refused():
    class Wordy(Rig):
        spec = Spec("rig", 2, (0,) * 32, (1,) * 32, names=("a rather long name for it",) * 32)

    with pytest.raises(UsageError, match="limited to 1,024; shorten its names"):
        Wordy()


def test_a_fault_found_by_sensing_is_told_from_a_time_limit():
    rig = Rig()
    rig.begin()
    rig.sense = lambda action: setattr(rig, "latched", "hot") or ((0.5,), 0.0, False, False, action)
    assert (rig.next_state().flags, rig.calls[-1]) == (TRUNCATED | FAULTED, "safe")


@pytest.mark.parametrize(("stepped", "flags"), [(False, TRUNCATED | WATCHDOG), (True, FIRST)])
def test_no_action_follows_once_another_thread_has_cut_the_episode(stepped, flags):
    rig = Rig(stepped=stepped)
    rig.begin(1)
    state = rig.next_state()
    assert rig.session.safe_by == pytest.approx(0.11)
    rig.session.cut = True
    rig.answer(state, 2)
    assert (rig.next_state().flags, rig.calls[:3]) == (flags, ["reset", 1, "safe"])


def test_ticks_wrap():
    rig = Rig()
    rig.session._tick = 65_000
    rig.begin()
    for n in range(65_002, 66_000):
        state = rig.next_state()
        assert (state.tick, state.age) == (n % 65_536, 1)
        rig.answer(state, 0)


def test_delay_ticks_holds_each_action_back():
    rig = Rig(period=0.0, delay_ticks=2)
    rig.begin(0)
    applied = []
    for action in (1, 2, 0, 1, 2):
        rig.answer(state := rig.next_state(), action)
        applied.append((state.action, state.age))
    assert applied == [(0, 1), (0, 2), (0, 3), (1, 3), (2, 3)]


def test_a_fault_is_acted_on_before_a_distant_tick():
    rig = Rig(period=10.0)
    rig.begin(1)
    rig.latched = "stop"
    rig.tell(Run(US))
    assert rig.calls[-1] == "safe"


def test_time_spent_in_the_device_costs_no_lease_and_brings_no_burst():
    rig = Rig(period=0.5)
    rig.actuate = lambda _: setattr(rig, "now", rig.now + 0.9)
    rig.begin()
    rig.sense = lambda action: setattr(rig, "now", rig.now + 0.6) or ((0.5,), 0.0, False, False, action)
    assert rig.next_state().late_us > 600_000
    assert rig.session.deadline >= rig.now + 0.25


def test_on_a_quick_link_a_lost_last_state_is_soon_repeated():
    rig = Rig()
    rig.begin()
    for _ in range(30):
        rig.answer(rig.next_state(), 0)
    rig.ends = True
    rig.next_state()
    assert rig.session.deadline - rig.now == pytest.approx(0.002)
