"""The controller's rules, with no link and no sleeps."""

import dataclasses
import math

import msgpack
import pytest

from protocol.controller_session import UNREAD, ControllerSession
from protocol.errors import BadMessage, PeerError
from protocol.messages import (
    BUSY,
    FAULT,
    FIRST,
    TERMINATED,
    UNKNOWN,
    Bye,
    Hello,
    Open,
    Run,
    State,
    Status,
    decode,
)
from protocol.spec import Spec

SPEC = Spec("rig", 3, (-1, -1), (1, 1))


def greeted(period=0.01, spec=SPEC):
    session = ControllerSession()
    session.receive(Hello.of(spec, session.token, period, 10), 0.0)
    session.start()
    return session


def read(session, tick, **fields):
    return session.receive(
        State(session.token, tick, (0.0, 0.5), -1.0, 0, 1, 0, 50, 0)._replace(**fields), 0.0
    )


def test_it_asks_until_it_is_greeted_and_then_keeps_its_lease():
    session = ControllerSession()
    assert [type(session.advance(now)) for now in (0.0, 0.1)] == [Open, Open]
    assert type(greeted().advance(0.0)) is Run


def test_a_repeated_state_gets_the_same_answer_and_is_not_read_twice():
    session = greeted()
    assert read(session, 5, flags=FIRST).steps == 0
    answer = session.answer(5, 2, 0.0)
    assert read(session, 5, flags=FIRST) is None
    assert session.advance(0.0) == answer


def test_steps_count_lost_states_across_the_wrap_and_old_states_are_ignored():
    session = greeted()
    read(session, 65_534, flags=FIRST)
    assert [read(session, tick).steps for tick in (65_535, 0, 3)] == [1, 1, 3]
    assert read(session, 65_535) is None


def test_integers_float32_and_float64_read_the_same():
    readings = []
    for state, single in (([0, 0.1], False), ([0.0, 0.1], False), ([0.0, 0.1], True)):
        session = greeted()
        payload = msgpack.packb(
            [6, session.token, 1, state, state[0], 0, 0, FIRST, 0, 0], use_single_float=single
        )
        readings.append(repr(session.receive(decode(payload), 0.0)))
    assert len(set(readings)) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"state": (math.nan, 0.0)}, {"state": (math.inf, -math.inf)}, {"state": (1e300, 0.0)},
        {"state": (0.0,)}, {"state": (0.0,) * 3}, {"state": 1}, {"state": ("a", 0.0)},
        {"state": ((0.0,), 0.0)}, {"reward": math.nan}, {"action": 3},
        {"action": -1}, {"age": -1}, {"late_us": 2**40},
    ],
)  # fmt: skip
def test_an_invalid_state_is_rejected_and_leaves_a_gap(fields):
    session = greeted()
    read(session, 1, flags=FIRST)
    with pytest.raises(BadMessage):
        read(session, 2, **fields)
    assert read(session, 3, state=(1.01, -1.2)).steps == 2


def test_in_lockstep_an_invalid_state_gets_the_held_action_but_not_for_ever():
    session = greeted(period=0.0)
    read(session, 1, flags=FIRST)
    session.answer(1, 2, 0.0)
    for tick in range(2, 101):
        with pytest.raises(BadMessage):
            read(session, tick, reward=math.nan)
        assert session.advance(0.0)[1:] == (tick, 2)
    with pytest.raises(PeerError, match="keeps sending"):
        read(session, 101, reward=math.nan)


def test_an_invalid_last_state_still_ends_its_episode():
    session = greeted()
    read(session, 1, flags=FIRST)
    with pytest.raises(BadMessage):
        read(session, 2, reward=-math.inf, flags=TERMINATED)
    assert (session.stand_in.tick, session.stand_in.steps, session.stand_in.flags) == (
        2,
        1,
        TERMINATED | UNREAD,
    )


def test_an_invalid_first_state_moves_nothing_and_asks_for_another_reset():
    session = greeted()
    for _ in range(2):
        old = session.token
        with pytest.raises(BadMessage):
            read(session, 1, state=(math.nan, 0), flags=FIRST)
        assert [session.advance(0.0), session.advance(0.0)] == [Bye(old), Open(1, session.token)]
        session.receive(Hello.of(SPEC, session.token, 0.01, 10), 0.0)
    with pytest.raises(PeerError, match="keeps sending"):
        read(session, 1, state=(math.nan, 0), flags=FIRST)


def test_a_restarted_plant_brings_a_new_token_and_a_new_episode():
    session = greeted()
    read(session, 900, flags=FIRST)
    old = session.token
    session.receive(Status(old, UNKNOWN, ""), 0.0)
    assert session.advance(0.0) == Open(1, session.token) != Open(1, old)
    session.receive(Hello.of(SPEC, session.token, 0.02, 10), 0.0)
    assert session.receive(State(old, 901, (0.0, 0.5), -1.0, 0, 1, 0, 50, 0), 0.0) is None
    assert (read(session, 1, flags=FIRST).steps, session.reconnects) == (0, 1)


@pytest.mark.parametrize(
    ("change", "said"), [({"actions": 2}, "2 actions in place of 3"), ({"high": (2, 1)}, "-1, 2")]
)
def test_a_plant_that_comes_back_changed_is_refused(change, said):
    session = greeted()
    session.receive(Status(session.token, UNKNOWN, ""), 0.0)
    with pytest.raises(PeerError, match=said):
        session.receive(Hello.of(dataclasses.replace(SPEC, **change), session.token, 0.01, 10), 0.0)


def test_a_refusal_is_final_only_after_a_lease_has_had_time_to_lapse():
    session = ControllerSession()
    for now in (10.0, 11.0):
        session.receive(Status(session.token, BUSY, ""), now)
    with pytest.raises(PeerError, match="busy"):
        session.receive(Status(session.token, BUSY, ""), 11.6)


def test_a_name_and_a_fault_stay_plain_text():
    session = greeted(spec=dataclasses.replace(SPEC, name="a\x1b[31m\nb"))
    session.receive(Status(session.token, FAULT, "hot\x1b[2J"), 0.0)
    assert (session.spec.name, session.condition(0.1), session.condition(1.0)) == (
        "a?[31m?b",
        "fault: hot?[2J",
        "lost",
    )


@pytest.mark.parametrize(
    "change", [{"low": (1.0, 1.0)}, {"actions": 10**6}, {"high": ("a", 1)}, {"period_us": -1}]
)
def test_a_spec_that_is_not_valid_is_refused(change):
    session = ControllerSession()
    with pytest.raises(PeerError):
        session.receive(Hello.of(SPEC, session.token, 0.01, 10)._replace(**change), 0.0)
