"""The seven messages, and their msgpack form. docs/protocol.md is the reference."""

import itertools
import math
import struct
from typing import Any, NamedTuple, TypeAlias, get_args, get_type_hints

import msgpack

from protocol.errors import BadMessage, PeerError, UsageError
from protocol.spec import Spec
from protocol.text import plain

VERSION = 1
MAX_MESSAGE_BYTES = 1024
TICK_MASK = 0xFFFF
FIRST, TERMINATED, TRUNCATED, WATCHDOG = 1, 2, 4, 8
LAST = TERMINATED | TRUNCATED
RUNNING, RESETTING, FAULT, BUSY, UNKNOWN = range(5)


class Open(NamedTuple):
    version: int
    session: int


class Run(NamedTuple):
    session: int


class Action(NamedTuple):
    session: int
    tick: int
    action: int


class Bye(NamedTuple):
    session: int


class Hello(NamedTuple):
    version: int
    session: int
    name: str
    period_us: int | float
    actions: int
    states: int
    low: tuple  # type: ignore[type-arg]
    high: tuple  # type: ignore[type-arg]
    episodic: bool | int
    wraps: tuple  # type: ignore[type-arg]
    reward_range: tuple | None  # type: ignore[type-arg]
    discount: int | float | None
    watchdog_ticks: int

    @classmethod
    def of(cls, spec: Spec, session: int, period: float, watchdog_ticks: int) -> "Hello":
        return cls(
            VERSION, session, spec.name, period * 1e6, spec.actions, spec.states, spec.low, spec.high,
            spec.episodic, spec.wraps, spec.reward_range, spec.discount, watchdog_ticks,
        )  # fmt: skip

    def spec(self) -> Spec:
        try:
            if not 0 <= self.period_us < math.inf:
                raise UsageError(f"the plant's tick period of {self.period_us} µs is not valid")
            return Spec(
                name=plain(self.name),
                actions=self.actions,
                low=_float32(self.low),
                high=_float32(self.high),
                states=self.states,
                episodic=bool(self.episodic),
                wraps=self.wraps,
                reward_range=self.reward_range and _float32(self.reward_range) or None,
                discount=self.discount and _float32((self.discount,))[0],
            )
        except UsageError as error:
            raise PeerError(str(error)) from None
        except (struct.error, OverflowError, TypeError, ValueError):
            raise PeerError("the plant's spec holds something other than numbers within float32") from None

    @property
    def period(self) -> float:
        """In seconds; 0 in lockstep."""
        return self.period_us * 1e-6

    @property
    def rate_hz(self) -> float | None:
        return float(f"{1e6 / self.period_us:.6g}") if self.period_us else None


class State(NamedTuple):
    session: int
    tick: int
    state: tuple | int  # type: ignore[type-arg]
    reward: int | float
    action: int
    """The action that drove the interval that led here."""
    age: int
    """How many ticks before this one lies the tick that `action` answered: 1 if it was on time."""
    flags: int
    round_trip_us: int
    late_us: int


class Status(NamedTuple):
    session: int
    code: int
    text: str


Message: TypeAlias = Open | Run | Action | Bye | Hello | State | Status

_NUMBERS = {kind: (number,) for number, kind in enumerate(get_args(Message), 1)}
# By type number: the class, where its fields end, and every tuple of types that they may have.
_LAYOUTS = {
    number: (
        kind,
        1 + len(kind._fields),
        frozenset(itertools.product(*(get_args(hint) or (hint,) for hint in get_type_hints(kind).values()))),
    )
    for kind, (number,) in _NUMBERS.items()
}


def _float32(numbers: tuple[float, ...]) -> Any:
    layout = f"{len(numbers)}f"
    return struct.unpack(layout, struct.pack("<" + layout, *numbers))


class Encoder:
    """Keeps one buffer for all messages, so each thread needs its own."""

    def __init__(self) -> None:
        self._pack = msgpack.Packer(use_single_float=True, buf_size=4 * MAX_MESSAGE_BYTES).pack

    def encode(self, message: Message) -> bytes:
        return self._pack(_NUMBERS[type(message)] + message)  # type: ignore[no-any-return]


def encode(message: Message) -> bytes:
    return Encoder().encode(message)


def decode(payload: bytes) -> Message:
    """Checks a message's shape. What its numbers may be is for the session to say."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"a message of {len(payload):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    try:
        fields = msgpack.unpackb(payload, use_list=False, unicode_errors="replace")
    except (ValueError, TypeError, OverflowError):
        raise BadMessage("a message is not valid msgpack") from None
    if type(fields) is not tuple or not fields or type(fields[0]) is not int or fields[0] not in _LAYOUTS:
        raise BadMessage("a message is not a flat array that starts with a known type number")
    kind, end, allowed = _LAYOUTS[fields[0]]
    values = fields[1:end]
    if kind is Hello and values and type(values[0]) is int and values[0] != VERSION:
        raise PeerError(
            f"the plant speaks protocol version {values[0]}, and this controller version {VERSION}"
        )
    if tuple(map(type, values)) not in allowed:
        raise BadMessage(f"a {kind.__name__.upper()} message has too few fields, or one of the wrong type")
    return tuple.__new__(kind, values)  # type: ignore[no-any-return]
