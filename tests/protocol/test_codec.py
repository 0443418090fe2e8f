import ast
import dataclasses
import random
import re
import zlib
from pathlib import Path

import msgpack
import pytest
from cobs import cobs
from hypothesis import given
from hypothesis import strategies as st

from protocol.capacity import frame_sizes, overload
from protocol.errors import BadMessage, PeerError
from protocol.framing import MAX_FRAME_BYTES, Deframer, frame
from protocol.messages import Action, Bye, Hello, Open, Run, State, Status, decode, encode
from sim_plant.tasks.mountain_car import MountainCar

word, single = st.integers(0, 2**32 - 1), st.floats(width=32, allow_nan=False)
vector = st.lists(single, max_size=32).map(tuple)
labels = st.lists(st.text(max_size=4), min_size=1, max_size=3).map(tuple)
messages = st.one_of(
    st.builds(Open, word, word),
    st.builds(Run, word),
    st.builds(Bye, word),
    st.builds(Action, word, word, vector | word),
    st.builds(Status, word, word, st.text(max_size=50), st.just(True)),
    st.builds(State, word, word, vector | word, single, vector | word, word, word, word, word),
    st.builds(
        Hello, st.just(1), word, st.text(max_size=16), single, word, word, vector, vector, st.booleans(),
        st.just((0, 2)), st.none() | vector, st.none() | single, word, st.none() | single,
        st.just(((-1.0, 1.0),)), st.just(((0, 1),)), st.just(((0, -1.0, 1.0),)), labels, labels,
    ),
)  # fmt: skip
payloads = st.lists(messages.map(encode), min_size=1, max_size=5)


def deframe(*pieces):
    deframer = Deframer()
    for piece in pieces:
        deframer.feed(piece)
    return deframer


@given(messages)
def test_a_message_comes_back_as_it_went(message):
    assert decode(encode(message)) == message
    assert type(decode(encode(message))) is type(message)


@given(messages, st.lists(st.integers(0, 9) | st.text(max_size=3), max_size=3))
def test_trailing_fields_are_ignored(message, extra):
    assert decode(msgpack.packb([*msgpack.unpackb(encode(message)), *extra])) == message


@given(messages, st.data())
def test_a_cut_message_is_refused(message, data):
    payload = encode(message)
    with pytest.raises(BadMessage):
        decode(payload[: data.draw(st.integers(0, len(payload) - 1))])


@pytest.mark.parametrize(
    "fields",
    [[], [0], [8, 1], [True, 1], ["3"], [3, 1, 2], [3, 1, 2, 0.5], [3, 1, 2, None], {"a": 1}, 3, [2, True]],
)
def test_a_message_of_the_wrong_shape_is_refused(fields):
    with pytest.raises(BadMessage):
        decode(msgpack.packb(fields))


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        (msgpack.packb([6, 1, 2, [0.0], 0.0, 0, 1, 0, 0]), "STATE has 8 of its 9 fields: it lacks `late_us`"),
        (
            msgpack.packb([6, 1, 2, [0.0], None, 0, 1, 0, 0, 0]),
            "nil for `reward`, which must be an integer or",
        ),
        (msgpack.packb([6, 1, 2, [0.0], 0.0, 0, 1, 0, 0, 0])[:-3], "STATE is cut short at `flags`"),
        (msgpack.packb([6, 1, 2, [0.0], 0.0, 0, 1, 0, 0, 0])[:-8], "cut short at `reward`"),
        (msgpack.packb([2, 1]) + b"\x01", "RUN goes on after the 2 items"),
        (msgpack.packb([5, 1, 1, "a", 0, 2, 2, [], [], True, [], None, None]), "lacks `watchdog_ticks`"),
        (msgpack.packb([5, 1, 1, 7, 0, 2, 2, [], [], True, [], None, None, 0]), "an integer for `name`"),
    ],
)
def test_the_field_at_fault_is_named(payload, said):
    with pytest.raises(BadMessage, match=said):
        decode(payload)


@pytest.mark.parametrize("optional", range(7))
def test_a_hello_may_stop_after_any_optional_field_or_give_it_as_nil(optional):
    fields = [5, 1, 1, "a", 20_000, 2, 2, [], [], True, [], None, None, 5, *[None] * optional]
    hello = decode(msgpack.packb(fields))
    assert (hello.spec().actions, hello.spec().drives, hello.step_seconds) == (2, (), 0.02)


def test_oversized_and_deeply_nested_messages_are_refused():
    with pytest.raises(BadMessage, match="limit of 1,024"):
        decode(msgpack.packb([2, 1, "x" * 2000]))
    with pytest.raises(BadMessage, match="flat array"):
        decode(b"\x91" * 1000 + b"\x00")
    with pytest.raises(BadMessage):
        decode(b"\xdd\xff\xff\xff\xff")


def test_another_version_is_named_whatever_follows_it():
    with pytest.raises(PeerError, match="version 2"):
        decode(msgpack.packb([5, 2, "anything"]))


@given(payloads, st.integers(1, 40))
def test_frames_survive_any_cutting(sent, size):
    line = b"".join(map(frame, sent))
    deframer = deframe(*(line[i : i + size] for i in range(0, len(line), size)))
    assert (list(deframer.payloads), deframer.damaged, list(deframer.log)) == (sent, 0, [])


@given(payloads, st.binary(max_size=3000))
def test_the_first_frame_after_noise_is_read(sent, noise):
    assert list(deframe(noise, b"".join(map(frame, sent))).payloads)[-len(sent) :] == sent


@given(messages, st.sampled_from(["flip", "lose", "repeat", "join late"]), st.data())
def test_a_damaged_frame_is_counted_and_the_next_is_read(message, kind, data):
    whole = frame(encode(message))
    line, at = bytearray(whole), data.draw(st.integers(1, len(whole) - 2))
    if kind == "flip":
        line[at] ^= 1 << data.draw(st.integers(0, 7))
    elif kind == "repeat":
        line.insert(at, line[at])
    elif kind == "lose":
        del line[at]
    else:
        del line[: min(at + 1, len(line) - 6)]
    deframer = deframe(bytes(line) + frame(b"next"))
    assert list(deframer.payloads) == [b"next"]
    assert deframer.damaged or deframer.log  # A frame's tail can happen to read as text.


@pytest.mark.parametrize(
    ("check", "said"),
    [
        (lambda crc: crc.to_bytes(4, "big"), "reversed"),
        (lambda crc: (crc ^ 0xFFFFFFFF).to_bytes(4, "little"), "final inversion"),
        (lambda crc: (crc // 3).to_bytes(4, "little"), "must be zlib's"),
        (lambda crc: (crc % 2**16).to_bytes(2, "little"), "2 bytes of CRC"),
        (lambda crc: b"", "0 bytes of CRC"),
    ],
)
def test_a_wrong_crc_is_named_until_a_good_frame_comes(check, said):
    hello = encode(Hello.of(MountainCar.spec, 7, 0.01, 10))
    deframer = deframe(*[b"\0%b\0" % cobs.encode(hello + check(zlib.crc32(hello)))] * 3)
    assert said in deframer.wrong_crc
    deframer.feed(frame(hello))
    assert deframer.wrong_crc is None


def test_noise_is_not_taken_for_a_wrong_crc():
    deframer, chance = Deframer(), random.Random(0)
    for _ in range(500):
        deframer.feed(chance.randbytes(200))
        assert deframer.wrong_crc is None
    assert deframer.damaged > 100


def test_text_between_frames_is_a_log_and_stays_plain():
    deframer = deframe(b"boot v1.2\r\n", frame(b"a"), "21 °C \x1b[2J\r\nno newline".encode(), frame(b"b"))
    assert list(deframer.log) == ["boot v1.2", "21 °C ?[2J", "no newline"]
    assert (list(deframer.payloads), deframer.damaged) == ([b"a", b"b"], 0)


def test_endless_noise_takes_no_memory():
    deframer = deframe(*[b"\xff" * 500] * 100)
    assert deframer.oversized
    assert len(deframer._rest) <= MAX_FRAME_BYTES


def test_the_documented_bytes_are_right():
    text = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
    examples = re.findall(r"^(\w+) +(\[.*\])\nmessage (.*)\nframe +(.*)$", text, re.MULTILINE)
    assert len({name for name, *_ in examples}) == 7
    for name, fields, message, framed in examples:
        payload = msgpack.packb(
            ast.literal_eval(fields.replace("true", "True").replace("nil", "None")), use_single_float=True
        )
        assert (payload, frame(payload)) == (bytes.fromhex(message), bytes.fromhex(framed))
        assert type(decode(payload)).__name__.upper() == name


def test_a_mountain_car_frame_fits_48_bytes():
    worst = State(2**32 - 1, 2**16 - 1, (0.1, 0.1), -1.0, 2, 127, 12, 2**32 - 1, 2**32 - 1)
    assert frame_sizes(MountainCar.spec)[0] < len(frame(encode(worst))) <= 48


def test_each_drive_adds_five_bytes_each_way():
    spec = dataclasses.replace(MountainCar.spec, actions=0, drives=((-1, 1),) * 8)
    assert frame_sizes(spec) == tuple(size + 40 for size in frame_sizes(MountainCar.spec))


def test_a_rate_beyond_the_baud_rate_is_told_what_fits():
    assert overload(MountainCar.spec, 100, 115_200) is None
    assert "states will be lost; 198 Hz fits" in overload(MountainCar.spec, 1000, 115_200)
