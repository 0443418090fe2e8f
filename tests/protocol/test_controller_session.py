"""The controller's rules, with no link and no sleeps."""

import dataclasses
import math

import msgpack
import pytest

from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE, ControllerSession
from protocol.errors import BadMessage, PeerError
from protocol.messages import (
    BUSY,
    FAULT,
    FIRST,
    RESETTING,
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
DRIVEN = Spec("rig", 0, (-1, -1), (1, 1), drives=((0.5, 2), (-1, 1)))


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


def salvage(session, tick, **fields):
    with pytest.raises(BadMessage):
        read(session, tick, **fields)
    return session.salvaged


@pytest.mark.parametrize("ending", [0, TERMINATED])
@pytest.mark.parametrize(
    "state",
    [(math.nan, 0.0), (math.inf, -math.inf), (1e300, 0.0), (0.0,), (0.0,) * 3, 1, ("a", 0.0), ((0.0,), 0.0)],
)
def test_the_reward_and_ending_beside_an_invalid_state_are_kept(state, ending):
    session = greeted()
    read(session, 1, flags=FIRST)
    session.answer(1, 2, 0.0)
    kept = salvage(session, 2, state=state, reward=-100.0, action=2, flags=ending)
    assert kept[:6] == (2, (0.0, 0.5), -100.0, 2, 1, ending | NO_STATE)
    assert kept.steps == 1
    assert type(session.advance(0.0)) is Run  # With no answer, the watchdog sees to a dead sensor.


@pytest.mark.parametrize(
    ("fields", "reward", "flags"),
    [
        ({"reward": math.nan}, 0.0, NO_REWARD),
        ({"reward": 1e300, "flags": TERMINATED}, 0.0, NO_REWARD | TERMINATED),
        ({"action": 3}, -1.0, NO_ACTION), ({"action": -1}, -1.0, NO_ACTION),
        ({"action": (0.0,)}, -1.0, NO_ACTION),
        ({"age": -1}, -1.0, 0), ({"late_us": 2**40}, -1.0, 0),
    ],
)  # fmt: skip
def test_a_valid_state_is_kept_whatever_is_beside_it(fields, reward, flags):
    session = greeted()
    read(session, 1, flags=FIRST)
    kept = salvage(session, 2, state=(0.25, 0.25), **fields)
    assert (kept.state, kept.reward, kept.action, kept.flags, kept.steps) == (
        (0.25, 0.25),
        reward,
        0,
        flags,
        1,
    )
    assert min(kept.age, kept.late_us) == 0


def test_a_first_state_needs_no_valid_reward():
    kept = salvage(greeted(), 1, reward=math.nan, flags=FIRST)
    assert (kept.state, kept.reward, kept.flags) == ((0.0, 0.5), 0.0, FIRST)


def test_in_lockstep_an_invalid_state_gets_the_held_action_but_not_for_ever():
    session = greeted(period=0.0)
    read(session, 1, flags=FIRST)
    session.answer(1, 2, 0.0)
    for tick in range(2, 101):
        assert salvage(session, tick, state=(math.nan, 0.0)).flags == NO_STATE
        assert session.advance(0.0)[1:] == (tick, 2)
    with pytest.raises(PeerError, match="keeps sending"):
        read(session, 101, reward=math.nan)


def test_drives_are_read_as_float32_and_checked():
    session = greeted(spec=DRIVEN)
    assert read(session, 1, flags=FIRST, action=0).action == (0.5, 0.0)
    assert read(session, 2, action=(1, 0.1)).action == (1.0, 0.10000000149011612)
    for tick, action in enumerate([0, (1.0,), (1.0, math.nan), (1.0, "a")], 3):
        assert salvage(session, tick, action=action)[3:6] == ((1.0, 0.10000000149011612), 1, NO_ACTION)


@pytest.mark.parametrize(
    ("responsive", "connected", "shown"),
    [(False, True, "resetting"), (False, False, "lost"), (True, True, "lost")],
)
def test_silence_during_a_reset_is_a_loss_unless_the_plant_may_be_blocking(responsive, connected, shown):
    session = greeted()
    session.receive(Status(session.token, RESETTING, "", responsive), 0.0)
    session.connected = connected
    assert (session.condition(0.1), session.condition(60.0)) == ("resetting", shown)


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
