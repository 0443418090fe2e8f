"""What can be learned with OPEN and BYE alone, which move nothing."""

import contextlib
import secrets
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter as clock

from cobs import cobs

from protocol.capacity import BITS_PER_BYTE
from protocol.errors import BadMessage
from protocol.links import Link
from protocol.links.serial_line import SerialLink
from protocol.messages import BUSY, VERSION, Bye, Hello, Message, Open, State, Status, decode, encode
from protocol.plant_session import LEASE

_PINGS, _TRIES = 20, 4  # A rule counts as broken only if it fails every try, since a link may lose messages.
_LONGEST_FRAME = 500


@dataclass
class Greetings:
    round_trips_us: list[float] = field(default_factory=list)
    unanswered: int = 0
    unasked_states: int = 0
    refuses_a_second: bool = False
    lets_go_on_bye: bool = False
    lease_lapses: bool = False


def await_message(link: Link, seconds: float, wanted: Callable[[Message], bool]) -> Message | None:
    until = clock() + seconds
    while True:
        left = until - clock()
        if (payload := link.receive(max(left, 0.0))) is not None:
            with contextlib.suppress(BadMessage):
                if wanted(message := decode(payload)):
                    return message
        if left < (0.0 if payload is None else -0.1):  # After a stall, what is queued still counts.
            return None


def crc_it_expects(link: Link) -> str | None:
    """A plant with a wrong CRC ignores sound frames, so a silent one is greeted with the usual mistakes."""
    if not isinstance(link, SerialLink) or link.bytes_received:
        return None
    greeting = encode(Open(VERSION, 1))
    crc = zlib.crc32(greeting)
    mistakes = {
        "is reversed (big-endian); the low byte comes first": crc.to_bytes(4, "big"),
        "lacks its final inversion by 0xFFFFFFFF": (crc ^ 0xFFFFFFFF).to_bytes(4, "little"),
    }
    for mistake, check in mistakes.items():
        link.send_bytes(b"\0%b\0" % cobs.encode(greeting + check))
        await_message(link, 0.3, lambda _: True)
        if link.bytes_received:
            return f"the baud rate is right, but the plant answers only frames whose CRC {mistake}"
    return None


class _Caller:
    def __init__(self, link: Link, token: int) -> None:
        self.link, self.token, self.seen = link, token, Greetings()
        self.patience = 0.5 + (_LONGEST_FRAME * BITS_PER_BYTE / link.baud if link.baud else 0.0)

    def listen(self, seconds: float, token: int | None = None) -> Message | None:
        def wanted(message: Message) -> bool:
            self.seen.unasked_states += type(message) is State and message.session == self.token
            return message.session == token and type(message) in (Hello, Status)

        return await_message(self.link, seconds, wanted)

    def open(self, token: int) -> Message | None:
        self.link.send(encode(Open(VERSION, token)))
        return self.listen(self.patience, token)

    def ping(self) -> None:
        began = clock()
        if type(self.open(self.token)) is Hello:
            self.seen.round_trips_us.append((clock() - began) * 1e6)
        else:
            self.seen.unanswered += 1

    def newcomer_gets(self, meanwhile: Callable[[], object]) -> Message | None:
        """Hold the lease, do something, and then ask for the plant under another token."""
        other = 1 + secrets.randbelow(2**32 - 1)
        if type(self.open(self.token)) is not Hello:
            return None
        meanwhile()
        reply = self.open(other)
        self.say_bye(other)
        return reply

    def say_bye(self, token: int) -> None:
        for _ in range(2):
            self.link.send(encode(Bye(token)))


def observe_greetings(link: Link, token: int) -> Greetings:
    """`token` holds the lease at the start, and has given it up at the end."""
    caller = _Caller(link, token)
    seen, tries = caller.seen, range(_TRIES)
    caller.listen(0.2)  # The handshake's repeats may still be answered.
    while len(seen.round_trips_us) + 4 * seen.unanswered < _PINGS:
        caller.ping()
    replies = (caller.newcomer_gets(lambda: None) for _ in tries)
    seen.refuses_a_second = any(type(reply) is Status and reply.code == BUSY for reply in replies)
    seen.lease_lapses = any(
        type(caller.newcomer_gets(lambda: caller.listen(LEASE * 1.6))) is Hello for _ in tries
    )
    seen.lets_go_on_bye = any(
        type(caller.newcomer_gets(lambda: caller.say_bye(token))) is Hello for _ in tries
    )
    caller.say_bye(token)
    return seen
