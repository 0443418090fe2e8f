"""The C and MicroPython libraries keep the session's rules."""

import random

import pytest

from protocol.messages import (
    BUSY,
    FAULT,
    FAULTED,
    FIRST,
    RESETTING,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    UNKNOWN,
    WATCHDOG,
    Action,
    Bye,
    Hello,
    Open,
    Run,
    Status,
)
from tests.firmware_stub.board import TOKEN

pytestmark = pytest.mark.filterwarnings("error")  # An error in a ctypes callback is only a warning.


def ticking(b, action=2):
    """The second state of an episode."""
    b.answer(b.start(), action)
    (state,) = b.wait(10_000)
    return state


def test_nothing_moves_before_run(board):
    b = board()
    assert [type(reply) for reply in b.send(Open(1, TOKEN))] == [Hello]
    assert b.send(Action(TOKEN, 0, 2)) + b.wait(500_000, every=10_000) == []
    assert (b.motor, b.resets) == (None, [])


def test_other_sessions_and_versions_change_nothing(board):
    b = board()
    assert b.send(Open(2, 9))[0].version == 1
    state = ticking(b)
    assert b.send(Open(1, 9)) == [Status(9, BUSY, "")]
    assert b.send(Action(9, state.tick, 0)) == b.send(Run(9)) == [Status(9, UNKNOWN, "")]
    assert b.send(Bye(9)) == []
    assert (b.send(Run(TOKEN)), b.motor) == ([Status(TOKEN, RUNNING, "")], 2)


def test_hardware_reports_the_action_that_drove_each_interval_with_no_hidden_delay(board):
    b, draw = board(), random.Random(0)
    state, on_time = ticking(b), 0
    for _ in range(300):
        delay, action = draw.choice([0, 300, 4900, 5100, 9900]), (b.motor + draw.choice([1, 2])) % 3
        assert b.wait(delay) == []
        b.answer(state, action)
        assert b.motor == action  # In the very poll that read it.
        (state,) = b.wait(10_000 - delay)
        assert state.action == max(b.intervals[-1], key=b.intervals[-1].get)
        assert (state.age, state.round_trip_us, state.late_us) == (1 if delay < 5000 else 2, delay, 0)
        on_time += state.action == action
    assert 150 < on_time < 210


def test_a_link_slower_than_a_tick_still_controls(board):
    b = board()
    states = [ticking(b, 0), *b.wait(20_000)]
    for _ in range(30):
        b.wait(3000)
        b.answer(asked := states[-3], asked.tick % 3)
        states += b.wait(7000)
        assert (states[-1].action, states[-1].age, states[-1].round_trip_us) == (asked.tick % 3, 3, 23_000)


def test_a_late_action_that_is_held_through_a_stall_drove_the_interval(board):
    b = board()
    state = ticking(b)
    b.wait(7000)
    b.answer(state, 0)
    (state,) = b.wait(30_000, every=30_000)
    assert (state.action, state.age, b.intervals[-1]) == (0, 1, {2: 7000, 0: 30_000})


def test_a_stepped_plant_takes_the_newest_action(board):
    b = board(stepped=True)
    state = ticking(b)
    b.wait(9900)
    b.answer(state, 0)
    assert [(state.action, state.age) for state in b.wait(100)] == [(0, 1)]


def test_an_override_is_what_is_reported(board):
    b = board()
    b.actuate = lambda _: 1
    assert ticking(b, 2).action == 1
    b.sense = lambda _: (b.state, 0, False, False, 0)
    assert b.wait(10_000)[0].action == 0


def test_repeated_overtaken_and_future_answers_are_ignored(board):
    b = board()
    older, (newer,) = ticking(b), b.wait(10_000)
    b.answer(newer, 0)
    for tick in (older.tick, newer.tick, newer.tick + 1):
        b.send(Action(TOKEN, tick, 1))
    assert b.motor == 0


@pytest.mark.parametrize(("stall", "next_after"), [(14_000, 6000), (16_000, 14_000), (57_000, 13_000)])
def test_a_stall_is_not_caught_up_in_a_burst(board, stall, next_after):
    b = board()
    b.answer(before := ticking(b), 1)
    (state,) = b.wait(stall, every=stall)
    assert (state.tick, state.late_us, b.spare_us) == (before.tick + 1, stall - 10_000, next_after)
    assert (b.wait(next_after - 100), len(b.wait(100))) == ([], 1)


@pytest.mark.parametrize(("period", "ticks"), [(1000, 100), (10_000, 10), (15_000, 7), (100_000, 5)])
def test_the_watchdog_goes_safe_and_no_stale_action_follows(board, period, ticks):
    b = board(period_us=period)
    assert b.send(Open(1, TOKEN))[0].watchdog_ticks == ticks
    b.answer(b.start(), 2)
    states = b.wait(ticks * period, every=period)
    assert b.motor == 2
    (last,) = b.wait(period, every=period)
    assert (last.flags, b.motor) == (TRUNCATED | WATCHDOG, None)
    assert b.answer(states[-1], 0) == []
    (first,) = b.answer(last, 0)
    b.answer(last, 0)
    assert (first.flags, b.motor) == (FIRST, None)


@pytest.mark.parametrize("period", [0, 10_000, 2_000_000])
def test_a_dead_controller_leaves_it_safe_and_a_new_one_is_taken(board, period):
    b = board(period_us=period)
    b.answer(b.start(), 2)
    assert b.motor == 2
    b.wait(740_000, every=10_000)
    assert b.send(Open(1, 9)) == [Status(9, BUSY, "")]
    b.wait(10_000)
    assert b.motor is None
    assert b.send(Run(TOKEN)) == [Status(TOKEN, UNKNOWN, "")]
    b.answer(first := b.start(9), 0)
    assert (first.flags, b.motor) == (FIRST, 0)


def test_an_episode_ends_safe_and_its_reset_may_take_long(board):
    b = board()
    b.terminated = True
    last = ticking(b)
    assert (last.flags, b.motor) == (TERMINATED, None)
    assert [state.tick for state in b.wait(200_000)] == [last.tick] * 2
    b.ready, b.resets = False, []
    b.answer(last, 2)
    for _ in range(20):
        assert b.wait(100_000, every=50_000) + b.send(Run(TOKEN)) == [Status(TOKEN, RESETTING, "", True)]
    assert (b.motor, b.resets[0], b.resets.count(True)) == (None, True, 1)
    b.ready = True
    assert b.wait(100_100) == [last._replace(tick=3, reward=0, action=0, age=0, flags=FIRST)] * 2


def test_lockstep_steps_once_an_answer_and_its_ticks_wrap(board):
    b = board(period_us=0)
    b.set_tick(2**16 - 10)
    state = b.start()
    for step in range(20):
        (state,) = b.answer(state, step % 3)
        assert (state.tick, state.action, state.age) == ((step - 8) % 2**16, step % 3, 1)
    assert b.wait(100_000) == [state]
    assert len(b.intervals) == 20


@pytest.mark.parametrize("where", ["outside", "sense", "actuate", "reset"])
def test_a_fault_is_safe_at_once_and_holds_until_it_is_cleared(board, where):
    b = board()
    state = ticking(b)

    def failing(*arguments):
        delattr(b, where)
        b.fault("too hot " * 9)
        b.motor = 2
        return getattr(b, where)(*arguments)

    setattr(b, where, failing)
    if where == "outside":
        b.fault("too hot " * 9)
    elif where == "sense":
        (state,) = b.wait(10_000)
        assert (state.flags, b.motor) == (TRUNCATED | FAULTED, None)
    elif where == "reset":
        b.send(Bye(TOKEN))
        b.start()
    assert b.answer(state, 0) + b.wait(200_000) == []
    b.send(Bye(TOKEN))
    assert (b.start(9), b.motor) == (Status(9, FAULT, ("too hot " * 9)[:31]), None)
    b.clear_fault()
    assert b.poll()[0].flags == FIRST
