"""Real-valued drives, setpoints, limits, names and units, in both libraries."""

import dataclasses
import math
import random
import struct

import msgpack
import pytest

from protocol.framing import frame
from protocol.messages import Action, Open, encode
from protocol.spec import Spec
from tests.firmware_stub.board import TOKEN
from tests.firmware_stub.c_plant import CBoard
from tests.firmware_stub.test_messages import widths

pytestmark = pytest.mark.filterwarnings("error")  # An error in a ctypes callback is only a warning.

RIG = Spec("rig", 0, (-3, -2), (3, 2), drives=((-1, 1), (0, 255)), follows=((0, 1),), limits={0: (-2.5, 2.5)})


def random_rig(draw):
    n, drives = draw.choice([2, 15, 16, 32, draw.randint(2, 32)]), draw.randint(0, 8)
    labels = [draw.choice(["", "µm", "x" * (64 if n == 2 else 3)]) for _ in range(n + drives * (n > 2))]
    return Spec(
        "r" * draw.randrange(65), 0 if drives else 3, [draw.choice([-math.inf, -1])] * n, range(n),
        drives=[(-i, 0.5) for i in range(drives)], follows=[(0, n - 1)] * draw.randrange(2),
        limits={i: (-0.25, draw.choice([i, math.inf])) for i in range(n)[: draw.randrange(10)]},
        names=draw.choice([(), labels]), units=draw.choice([(), labels[::-1]]),
    )  # fmt: skip


def test_all_that_a_plant_declares_arrives_through_any_transmit_buffer(board):
    draw = random.Random(0)
    for _ in range(100):
        spec, step_us = random_rig(draw), draw.choice([0, 5, 5_000_000])
        b, messages = board(spec, step_us=step_us), []
        b.room, b.state = 0, (0.5,) * spec.dimensions
        b.send(Open(1, 2**32 - 1))
        while not messages:
            b.room = draw.randrange(100)
            messages = b.send(Open(1, 7)) if draw.random() < 0.2 else b.poll()
        assert (messages[0].spec(), messages[0].step_us, b.line.damaged) == (spec, step_us or None, 0)
        b.room, action = 10**6, tuple(low for low, _ in spec.drives) or 2
        b.answer(b.start(2**32 - 1), action)
        (state,) = b.wait(10_000, every=10_000)
        assert (state.state, state.action) == (b.state, action)


def test_a_hello_over_the_limit_is_refused_at_the_start(board):
    wordy = dataclasses.replace(RIG, low=[0] * 14, high=[1] * 14, names=["n" * 64] * 14)
    b = board(wordy)
    assert (b.began, b.motor) == (False, None)


def test_too_little_memory_for_the_drives_is_refused():
    assert [CBoard(RIG, spare_floats=spare).began for spare in (0, -3, -25)] == [True, False, False]


def test_each_interval_reports_the_drives_that_drove_it(board):
    b, draw = board(RIG), random.Random(0)
    b.answer(b.start(), (0.0, 0.0))
    (state,) = b.wait(10_000)
    for step in range(1, 200):
        delay, drives = draw.choice([0, 4900, 5100, 9900]), (step / 256, step)
        b.wait(delay)
        b.answer(state, drives)
        assert b.motor == drives
        stale = frame(
            encode(Action(TOKEN, state.tick, (-1.0, 255.0)))
        )  # It is half read when the tick comes.
        b.feed(stale[:-7])
        (state,) = b.wait(10_000 - delay)
        b.feed(stale[-7:])
        assert state.action == max(b.intervals[-1], key=b.intervals[-1].get)


def drive_with(b, action):
    b.feed(frame(b"\x94\x03\x05\x01" + action))
    return b.motor


def test_a_drive_may_be_any_number_and_is_clamped(board):
    wide = dataclasses.replace(RIG, drives=((-(2.0**40), 2.0**40), (-0.5, 100)))
    integers = [0, 1, 127, 200, 70_000, 2**33, 2**63, -1, -32, -100, -70_000, -(2**33), -(2**63)]
    forms = [(n, form) for n in integers for form in (widths(n) if n >= 0 else [msgpack.packb(n)])]
    forms += [(-5, b"\xd3" + struct.pack(">q", -5))]
    for x in (0.0, 0.1, -0.75, 1e-30, 3e38, -3e38):
        forms += [(x, struct.pack(">Bf", 0xCA, x)), (x, struct.pack(">Bd", 0xCB, x))]
    forms += [(x, struct.pack(">Bd", 0xCB, x)) for x in (1e300, -1e300, 1e-300)]
    for index, (number, form) in enumerate(forms):
        b = board(wide)
        b.start(5)
        array = (b"\x92", b"\xdc\0\2", b"\xdd\0\0\0\2")[index % 3]
        expected = [min(max(number, low), high) for low, high in wide.drives]
        assert drive_with(b, array + form + form) == pytest.approx(expected, rel=2e-7), form


@pytest.mark.parametrize(
    "action",
    [
        "00", "04", "ca 00000000", "90", "91 00", "93 00 00 00", "92 00", "92 00 ca 0000", "92 00 c0",
        "92 91 00 00", "92 00 a1 31", "82 00 00", "dc 0102 00 00", "92 00 ca 7fc00000", "92 ca 7f800000 00",
        "92 00 ca ff800000", "92 cb 7ff8000000000000 00", "92 00 cb fff0000000000000", "92 c3 00",
    ],
)  # fmt: skip
def test_drives_that_are_not_so_many_finite_numbers_never_reach_the_motor(board, action):
    b = board(RIG)
    b.start(5)
    assert (drive_with(b, bytes.fromhex(action)), b.rejected()) == (None, 1)
    assert drive_with(b, b"\x92\x01\x02") == (1, 2)


def test_overridden_drives_are_what_is_reported(board):
    b = board(RIG)
    b.actuate = lambda drives: (0.0, drives[1])
    b.answer(b.start(), (1.0, 9.0))
    assert b.wait(10_000)[0].action == (0, 9)
    b.sense = lambda _: (b.state, 0, False, False, (0.5, 0.0))
    assert b.wait(10_000)[0].action == (0.5, 0)
