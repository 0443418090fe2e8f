"""The C and MicroPython libraries read and write the same bytes as Python and the protocol's page."""

import random
import re
import struct
from pathlib import Path

import pytest

from protocol.framing import Deframer, frame
from protocol.messages import FIRST, UNKNOWN, Action, Hello, Open, Run, State, Status, decode, encode
from protocol.spec import Spec
from tests.firmware_stub.board import TOKEN
from tests.firmware_stub.c_plant import CBoard

pytestmark = pytest.mark.filterwarnings("error")  # An error in a ctypes callback is only a warning.


def documented_frames():
    page = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    return [bytes.fromhex(line) for line in re.findall(r"^frame +(.*)$", page, re.MULTILINE)][:8]


def test_the_documented_frames(board):
    open_, hello, run, status, first, action, second, bye = documented_frames()
    (line := Deframer()).feed(hello + status)
    b = board(step_us=decode(line.payloads[0]).step_us or 0)

    def reply_to(data):
        b.wire = b""
        b.feed(data)
        return b.wire

    assert reply_to(open_) == hello
    b.set_tick(297)
    b.terminated = True
    b.answer(b.start(), 0)
    (state,) = b.wait(10_000)
    b.ready, b.terminated, b.state = False, False, (-0.5, 0.0)
    b.answer(state, 0)
    assert reply_to(run) == frame(encode(decode(line.payloads[1])._replace(responsive=True)))
    b.ready = True
    assert reply_to(b"") == first
    b.stall(5200)
    assert reply_to(action) == b""
    b.stall(10_012)
    b.state = (-0.499, 0.001)
    assert reply_to(b"") == second
    assert b.motor == 2
    assert reply_to(bye) == b""
    assert b.motor is None


def random_spec(draw):
    name = "".join(draw.choices("abc-", k=draw.choice([0, 1, 31, 32, 64, draw.randrange(65)])))
    common = {
        "episodic": draw.random() < 0.5,
        "reward_range": draw.choice([None, (-1.1, 0), (0, 2.3)]),
        "discount": draw.choice([None, 0.9]),
    }
    if draw.random() < 0.3:
        return Spec(
            name, draw.choice([1, 127, 128]), states=draw.choice([1, 128, 256, 65_536, 2**24]), **common
        )
    n = draw.choice([1, 15, 16, 32, draw.randint(1, 32)])
    low, high = ([sign * draw.uniform(1, 9) for _ in range(n)] for sign in (-1, 1))
    return Spec(
        name, draw.randint(1, 128), low, high, wraps=draw.sample(range(n), draw.randint(0, n)), **common
    )


def test_generated_messages_are_the_same_bytes_as_pythons(board):
    draw = random.Random(0)
    for _ in range(300):
        spec, period = random_spec(draw), draw.choice([100, 200, 10_000, 70_000, 600_000])
        token = draw.choice([1, 127, 128, 255, 256, 65_535, 65_536, 2**32 - 1])
        watchdog, step_us = draw.choice([5, 200, 60_000]), draw.choice([0, 100, 10_000, 5_000_000])
        b = board(spec, period, watchdog_ticks=watchdog, step_us=step_us)
        b.start(token)
        hello = Hello.of(spec, token, 0, watchdog)._replace(period_us=period, step_us=step_us or None)
        expected = [hello, Status(token, 1, "", True), State(token, 1, b.state, 0.0, 0, 0, FIRST, 0, 0)]
        action, trip, late = draw.randrange(spec.actions), draw.randrange(90_000), draw.randrange(90_000)
        b.stall(trip)
        b.send(Action(token, 1, action))
        b.state = (
            spec.states - 1 if spec.discrete else tuple(draw.choice([0.0, draw.random()]) for _ in spec.low)
        )
        b.reward = draw.gauss(0, 100)
        b.wait(period + late, every=period + late)
        expected.append(State(token, 2, b.state, b.reward, action, 1, 0, trip, late))
        assert b.wire == b"".join(frame(encode(message)) for message in expected)


def widths(number):
    """Every msgpack form of an integer."""
    forms = [bytes([number])] if number < 128 else []
    for marker, layout in enumerate("BHIQbhiq", 0xCC):
        if number < 2 ** (8 * struct.calcsize(">" + layout) - layout.islower()):
            forms.append(bytes([marker]) + struct.pack(">" + layout, number))
    return forms


def test_integers_of_any_width_and_trailing_fields_are_taken(board):
    draw = random.Random(1)
    for _ in range(200):
        b, token, action = board(), draw.choice([5, 200, 40_000, 2**31, 2**32 - 1]), draw.randrange(3)
        extra = draw.choice([[], [b"\xc0"], [b"\xda\x02\x58" + b"x" * 600, b"\x92\x00\xff"]])
        fields = [draw.choice(widths(n)) for n in (3, token, b.start(token).tick, action)] + extra
        array = draw.choice(
            [b"%c" % (0x90 + len(fields)), b"\xdc\0%c" % len(fields), b"\xdd\0\0\0%c" % len(fields)]
        )
        data = frame(array + b"".join(fields))
        for piece in [*([byte] for byte in data[:40]), data[40:]]:
            b.feed(piece)
        assert (b.motor, b.rejected()) == (action, 0)


@pytest.mark.parametrize(
    "payload",
    [
        "", "90", "91 03", "94 03 05 01", "93 03 05 01 02", "94 03 05 01 cd 00", "84 03 05 01 02",
        "94 03 05 01 03", "94 03 05 01 cd 01 00", "94 03 05 01 cf 00 00 00 01 00 00 00 01",
        "94 03 05 01 ff", "94 03 05 01 d0 ff", "94 03 05 01 ca 00 00 00 00", "94 03 05 01 c3",
        "94 00 05 01 01", "94 06 05 01 01", "94 cd 01 03 05 01 01", "93 01 01 00", "94 03 05 91 01 01",
    ],
)  # fmt: skip
def test_a_message_that_is_not_valid_is_counted_and_ignored(board, payload):
    b = board()
    b.start(5)
    assert b.feed(frame(bytes.fromhex(payload))) == []
    assert (b.motor, b.rejected()) == (None, 1)
    b.send(Action(5, 1, 2))
    assert b.motor == 2


def test_no_flipped_bit_or_lost_byte_passes_and_the_next_frame_does(board):
    b = board()
    good = frame(encode(Action(TOKEN, b.start().tick, 2)))
    for at in range(1, len(good) - 1):
        for damaged in [b"", *(bytes([good[at] ^ 1 << bit]) for bit in range(8))]:
            before = b.rejected()
            assert b.feed(good[:at] + damaged + good[at + 1 :]) == []
            assert b.rejected() > before
            assert b.send(Run(9)) == [Status(9, UNKNOWN, "")]
    assert b.motor is None


def test_a_full_transmit_buffer_holds_up_neither_the_poll_nor_the_watchdog(board):
    b = board()
    b.room = 0
    assert b.send(Open(1, TOKEN)) == []
    while not b.spare_us:
        b.room = 3
        messages = b.poll()
    assert [type(message) for message in messages] == [Hello]
    b.room = 1000
    b.answer(b.start(), 2)
    b.room = 5
    assert b.wait(110_000) == []
    assert b.motor is None
    b.room = 1000
    assert [(state.tick, state.flags) for state in b.poll()] == [(2, 0), (12, 12)]
    assert b.line.damaged == 0


def test_too_little_memory_leaves_the_plant_safe_and_silent():
    b = CBoard(spare_floats=-1)
    b.incoming.extend(frame(encode(Open(1, TOKEN))))
    assert (b.began, b.poll(), b.motor) == (False, [], None)
