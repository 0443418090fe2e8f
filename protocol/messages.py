"""The seven messages, and their msgpack form. docs/protocol.md is the reference."""

import contextlib
import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, get_args, get_type_hints

import msgpack

from protocol.errors import BadMessage, PeerError, UsageError
from protocol.spec import Spec

VERSION = 1
MAX_MESSAGE_BYTES = 1024
TICK_MASK = 0xFFFF
FIRST, TERMINATED, TRUNCATED, WATCHDOG, FAULTED = 1, 2, 4, 8, 16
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
    action: tuple | int  # type: ignore[type-arg]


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
    # The rest may be left off.
    step_us: int | float | None = None
    """How much of the plant's own time a step covers, if that does not depend on the tick rate."""
    drives: tuple = ()  # type: ignore[type-arg]
    follows: tuple = ()  # type: ignore[type-arg]
    limits: tuple = ()  # type: ignore[type-arg]
    names: tuple = ()  # type: ignore[type-arg]
    units: tuple = ()  # type: ignore[type-arg]

    @classmethod
    def of(
        cls, spec: Spec, session: int, period: float, watchdog_ticks: int, step_seconds: float | None = None
    ) -> "Hello":
        return cls(
            VERSION, session, spec.name, period * 1e6, spec.actions, spec.states, spec.low, spec.high,
            spec.episodic, spec.wraps, spec.reward_range, spec.discount, watchdog_ticks,
            step_seconds and step_seconds * 1e6, spec.drives, spec.follows, spec.limits, spec.names,
            spec.units,
        )  # fmt: skip

    def spec(self) -> Spec:
        try:
            if not 0 <= self.period_us < math.inf:
                raise UsageError(f"the plant's tick period of {self.period_us} µs is not valid")
            if self.step_us is not None and not 0 < self.step_us < math.inf:
                raise UsageError(f"the plant's step of {self.step_us} µs is not valid")
            return Spec(
                name=self.name,
                actions=self.actions,
                low=_float32(self.low),
                high=_float32(self.high),
                states=self.states,
                episodic=bool(self.episodic),
                wraps=self.wraps,
                reward_range=self.reward_range and _float32(self.reward_range) or None,
                discount=self.discount and _float32((self.discount,))[0],
                drives=tuple(map(_float32, self.drives)),
                follows=self.follows,
                limits=tuple((index, *_float32(span)) for index, *span in self.limits),
                names=self.names,
                units=self.units,
            )
        except UsageError as error:
            raise PeerError(str(error)) from None
        except (struct.error, OverflowError, TypeError, ValueError):
            raise PeerError("the plant's spec holds something other than numbers within float32") from None

    @property
    def step_seconds(self) -> float | None:
        """The plant's own time that a step covers. None in lockstep, unless the plant says."""
        return float(f"{(self.step_us or self.period_us) / 1e6:.6g}") or None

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
    action: tuple | int  # type: ignore[type-arg]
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
    responsive: bool | int = False
    """Optional: the plant goes on answering while it resets, so a silence means that it is gone."""


Message: TypeAlias = Open | Run | Action | Bye | Hello | State | Status

_NUMBERS = {kind: (number,) for number, kind in enumerate(get_args(Message), 1)}
_TYPES = {
    kind: [get_args(hint) or (hint,) for hint in get_type_hints(kind).values()] for kind in get_args(Message)
}
# By type number: the class, where its fields end, and every tuple of types that they may have.
_LAYOUTS = {
    number: (kind, 1 + len(kind._fields), frozenset(itertools.product(*_TYPES[kind])))
    for kind, (number,) in _NUMBERS.items()
}
# For the messages with optional fields: how many items are left without them.
_SHORTEST = {
    kind: 1 + len(kind._fields) - len(kind._field_defaults) for kind in _NUMBERS if kind._field_defaults
}
_TYPE_NAMES = {
    int: "an integer", float: "a float", bool: "a boolean", str: "a string", bytes: "binary data",
    tuple: "an array", dict: "a map", type(None): "nil",
}  # fmt: skip


def _float32(numbers: Sequence[float]) -> Any:
    layout = f"{len(numbers)}f"
    return struct.unpack(layout, struct.pack("<" + layout, *numbers))


class Encoder:
    """Keeps one buffer for all messages, so each thread needs its own."""

    def __init__(self) -> None:
        self._pack = msgpack.Packer(use_single_float=True, buf_size=4 * MAX_MESSAGE_BYTES).pack

    def encode(self, message: Message) -> bytes:
        fields = _NUMBERS[kind := type(message)] + message
        if kind in _SHORTEST:
            while len(fields) > _SHORTEST[kind] and not fields[-1]:
                fields = fields[:-1]
        return self._pack(fields)  # type: ignore[no-any-return]


def encode(message: Message) -> bytes:
    return Encoder().encode(message)


def decode(payload: bytes) -> Message:
    """Checks a message's shape. What its numbers may be is for the session to say."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"a message of {len(payload):,} bytes is over the limit of {MAX_MESSAGE_BYTES:,}")
    try:
        fields = msgpack.unpackb(payload, use_list=False, unicode_errors="replace")
    except (ValueError, TypeError, OverflowError):
        raise BadMessage(_why_not_msgpack(payload)) from None
    if type(fields) is not tuple or not fields or type(fields[0]) is not int or fields[0] not in _LAYOUTS:
        raise BadMessage("a message is not a flat array that starts with a known type number")
    kind, end, allowed = _LAYOUTS[fields[0]]
    values = fields[1:end]
    if kind is Hello and values and type(values[0]) is int and values[0] != VERSION:
        raise PeerError(
            f"the plant speaks protocol version {values[0]}, and this controller version {VERSION}"
        )
    if tuple(map(type, values)) in allowed:
        return tuple.__new__(kind, values)  # type: ignore[no-any-return]
    given = [  # An optional field may be nil, or left off.
        kind._field_defaults.get(name) if value is None else value
        for name, value in zip(kind._fields, values, strict=False)
    ]
    if problem := _misshapen(kind, given):
        raise BadMessage(f"{kind.__name__.upper()} {problem}")
    return kind(*given)  # type: ignore[no-any-return]


def _misshapen(kind: Any, values: list[Any]) -> str | None:
    problems = []
    for name, value, types in zip(kind._fields, values, _TYPES[kind], strict=False):
        if type(value) not in types:
            found, wanted = _TYPE_NAMES.get(type(value), "an extension"), map(_TYPE_NAMES.__getitem__, types)
            problems.append(f"has {found} for `{name}`, which must be {' or '.join(wanted)}")
            break
    needed = [name for name in kind._fields if name not in kind._field_defaults]
    if missing := needed[len(values) :]:
        problems.append(
            f"has {len(values)} of its {len(needed)} fields: it lacks `{'`, `'.join(missing)}` "
            "(or an earlier field, if the rest have moved up)"
        )
    return ", and ".join(problems) or None


def _why_not_msgpack(payload: bytes) -> str:
    """Names the field at which a message stops short of the count that its array declares."""
    unpacker = msgpack.Unpacker(unicode_errors="replace", max_buffer_size=MAX_MESSAGE_BYTES)
    unpacker.feed(payload)
    with contextlib.suppress(ValueError, TypeError, LookupError, msgpack.OutOfData):
        count, kind = unpacker.read_array_header(), _LAYOUTS[unpacker.unpack()][0]
        for index in range(count - 1):
            try:
                unpacker.skip()
            except msgpack.OutOfData:
                field = f"`{kind._fields[index]}`" if index < len(kind._fields) else f"field {index + 1}"
                return f"{kind.__name__.upper()} is cut short at {field}; its array declares {count} items"
        return f"{kind.__name__.upper()} goes on after the {count} items that its array declares"
    return "a message is not valid msgpack"
