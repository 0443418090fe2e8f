"""The plant's side of the tickwise protocol, for MicroPython. Copy this one file to the board.

    import tickwise

    class Rig(tickwise.Plant):
        name, rate, low, high, drives = "my-rig", 50, [0], [1], [(-1, 1)]
        ...                                    # reset, actuate, sense and go_safe

    tickwise.serve(Rig())                      # On the USB console; or give it a machine.UART.

SPDX-License-Identifier: MIT
"""

import math
import select
import struct
import sys
from binascii import crc32
from time import ticks_add, ticks_diff, ticks_us  # type: ignore[attr-defined]

import micropython  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__version__ = "0.2.0"

_VERSION, _MAX_MESSAGE_BYTES = 1, 1024
_LEASE_US, _REPEAT_US, _LONGEST_SLEEP_US = 750_000, 100_000, 50_000
_WATCHDOG_US, _WATCHDOG_TICKS = 100_000, 5
_OPEN, _RUN, _ACTION, _BYE, _HELLO, _STATE, _STATUS = range(1, 8)
_FIRST, _TERMINATED, _TRUNCATED, _WATCHDOG, _FAULTED = 1, 2, 4, 8, 16
_RUNNING, _RESETTING, _FAULT, _BUSY, _UNKNOWN = range(5)
# Phases. In the two that await an answer, and in lockstep, the newest state is repeated.
_IDLE, _WILL_RESET, _IN_RESET, _AWAITS_FIRST, _TICKING, _AWAITS_LAST = range(6)


class Plant:
    """Derive from this. The attributes are those of HELLO, and none of the methods may block."""

    name = "plant"
    rate: float = 50  # In Hz; 0 for lockstep.
    actions = 0  # Either a count of actions, ...
    drives: Any = ()  # ... or a (low, high) for each real-valued drive.
    states = 0  # Either a count of states, ...
    low: Any = ()  # ... or each dimension's bounds.
    high: Any = ()
    wraps: Any = ()
    follows: Any = ()  # Pairs of a reading's dimension and its setpoint's.
    limits: Any = ()  # A dict from a dimension to the (low, high) to stay in.
    names: Any = ()  # Of the dimensions, and then of the drives.
    units: Any = ()
    episodic = True
    reward_range: Any = None
    discount: float | None = None
    watchdog_ticks = 0  # 0 for 100 ms, and at least 5 ticks.
    stepped = False  # True for a simulation, which moves only in `sense`.
    step_us = 0  # The time that a simulation's step covers at any rate.
    fault: str | None = None  # While this holds a text, the plant is kept safe and the controller shows it.

    def reset(self, begin: bool) -> Any:
        """Is polled, at first with `begin` true, and returns None until it has the first state."""
        raise NotImplementedError("a plant needs reset(begin)")

    def actuate(self, action: Any) -> Any:
        """Apply an action, or a list of drives, and hold it. If you apply another, return that."""

    def sense(self, action: Any) -> Any:
        """Return (state, reward, terminated, truncated), and the action too if another than this drove."""
        raise NotImplementedError("a plant needs sense(action)")

    def go_safe(self) -> None:
        """Stop every actuator."""
        if not self.stepped:
            raise NotImplementedError("a plant needs go_safe()")


def _pack(value: Any) -> bytes:
    """As msgpack. Its integers are not negative."""
    if value is None or value is True or value is False:
        return b"\xc0" if value is None else b"\xc3" if value else b"\xc2"
    if isinstance(value, float):
        return struct.pack(">Bf", 0xCA, value)
    if isinstance(value, int):
        if value < 256:
            return bytes((value,) if value < 128 else (0xCC, value))
        return struct.pack(">BH", 0xCD, value) if value < 65536 else struct.pack(">BI", 0xCE, value)
    if isinstance(value, str):
        text = value.encode()
        return bytes((0xA0 | len(text),) if len(text) < 32 else (0xD9, len(text))) + text
    head = bytes((0x90 | len(value),)) if len(value) < 16 else struct.pack(">BH", 0xDC, len(value))
    return head + b"".join([_pack(item) for item in value])


def _floats(values: Any) -> list[float]:
    return [float(value) for value in values]


def _cut(text: str, most_bytes: int) -> str:
    text = text[:most_bytes]
    while len(text.encode()) > most_bytes:
        text = text[:-1]
    return text


class _Reader:
    """The msgpack that a controller sends. Whatever else it meets raises ValueError."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def _take(self, layout: str) -> Any:
        self.at += (size := struct.calcsize(layout))
        if self.at > len(self.data):
            raise ValueError
        return struct.unpack_from(layout, self.data, self.at - size)[0]

    def array(self) -> Any:
        marker = self._take("B")
        if marker >> 4 != 9 and marker not in (0xDC, 0xDD):
            raise ValueError
        return marker & 15 if marker < 0xDC else self._take(">" + "HI"[marker - 0xDC])

    def number(self) -> Any:
        marker = self._take("B")
        if 0xCA <= marker <= 0xD3:
            return self._take(">" + "fdBHIQbhiq"[marker - 0xCA])
        if 0x80 <= marker < 0xE0:
            raise ValueError
        return marker if marker < 0x80 else marker - 256

    def integer(self, low: int = 0, end: int = 1 << 32) -> int:
        if not isinstance(value := self.number(), int) or not low <= value < end:
            raise ValueError
        return value

    def drives(self, ranges: Any) -> list[float]:
        values = [self.number() for _ in ranges] if self.array() == len(ranges) else None
        if values is None or not all(map(math.isfinite, values)):
            raise ValueError
        return [float(min(max(values[i], low), high)) for i, (low, high) in enumerate(ranges)]


def _frame(message: bytes) -> bytes:
    """COBS of the message and its CRC, between zeros."""
    pieces = [b"\0"]
    for run in (message + struct.pack("<I", crc32(message))).split(b"\0"):
        while len(run) >= 254:
            pieces.append(b"\xff" + run[:254])
            run = run[254:]
        pieces.append(bytes((len(run) + 1,)) + run)
    return b"".join(pieces) + b"\0"


def _unframe(data: bytes) -> bytes:
    body, at = b"", 0
    while at < len(data):
        code = data[at]
        body += data[at + 1 : at + code]
        at += code
        if code < 255 and at < len(data):
            body += b"\0"
    if at > len(data) or len(body) < 5 or struct.pack("<I", crc32(body[:-4])) != body[-4:]:
        raise ValueError
    return body[:-4]


class Session:
    """For a loop of your own: call `poll` as often as you can.

    `read()` gives the bytes that have come, if any, and `write(data)` returns how many it took. On a
    `console`, Ctrl-C raises KeyboardInterrupt while no controller is connected.
    """

    def __init__(self, plant: Plant, read: Any, write: Any, console: bool = False) -> None:
        plant.go_safe()
        self.plant, self._read, self._write, self._console = plant, read, write, console
        self.rejected = 0  # Frames that were damaged or not valid.
        self.owner = 0
        self._period = round(1e6 / plant.rate) if plant.rate else 0
        self._watchdog = self._period and (
            plant.watchdog_ticks or max(-(-_WATCHDOG_US // self._period), _WATCHDOG_TICKS)
        )
        self._phase, self._tick, self._round_trip = _IDLE, 0, 0
        self._held: Any = (0, 0)  # The tick that was answered, and the action.
        self._at_midpoint = self._held
        self._deadline = self._lease_ends = self._sensed_at = self._held_leads_at = ticks_us()
        self._incoming = self._outgoing = b""
        self._reply: Any = None  # A session, and the code of a STATUS or None for HELLO.
        self._state: Any = None
        self._state_due = self._faulty = False
        if len(_pack(self._hello(0xFFFFFFFF))) > _MAX_MESSAGE_BYTES:
            raise ValueError("the plant's names, units and bounds are over a message's 1,024 bytes")

    def poll(self) -> int:
        """Do what is due. Returns how many microseconds you may sleep, unless a byte comes."""
        self._heed_fault()
        if data := self._read():
            self._take_bytes(data)
        self._advance()
        if not self._flush():
            return 0
        if self._phase < _AWAITS_FIRST:
            return _LONGEST_SLEEP_US if self._phase == _IDLE or self.plant.fault else 1
        return int(max(0, min(-self._since(self._deadline), _LONGEST_SLEEP_US)))

    def _take_bytes(self, data: bytes) -> None:
        pieces = (self._incoming + data).split(b"\0")
        self._incoming = pieces.pop()[-2 * _MAX_MESSAGE_BYTES :]
        for piece in filter(None, pieces):
            try:
                message = self._parse(_Reader(_unframe(piece)))
            except ValueError:
                self.rejected += 1
            else:
                self._receive(*message)
                self._flush()
        if self._console and not self.owner and self._incoming.strip()[:1] == b"\x03":  # No frame begins so.
            raise KeyboardInterrupt

    def _parse(self, fields: _Reader) -> tuple[int, int, int, Any]:
        """The type, the session, the version or the tick, and the action."""
        count, kind = fields.array(), fields.integer(_OPEN, _BYE + 1)
        if count < (4 if kind == _ACTION else 3 if kind == _OPEN else 2):
            raise ValueError
        version = fields.integer() if kind == _OPEN else 0
        session, plant = fields.integer(1), self.plant
        if kind != _ACTION:
            return kind, session, version, None
        tick = fields.integer()
        return (
            kind,
            session,
            tick,
            fields.drives(plant.drives) if plant.drives else fields.integer(0, plant.actions),
        )

    def _receive(self, kind: int, session: int, number: int, action: Any) -> None:
        if kind == _OPEN and number == _VERSION and not self.owner:
            self.owner = session
        if kind == _OPEN:
            self._reply = session, _BUSY if number == _VERSION and session != self.owner else None
        elif kind != _BYE and session != self.owner:
            self._reply = session, _UNKNOWN
        if session != self.owner:
            return
        self._lease_ends = ticks_add(ticks_us(), _LEASE_US)
        if kind == _ACTION:
            self._take_action(number, action)
        elif kind == _BYE:
            self._release()
        elif kind == _RUN:
            self._phase = self._phase or _WILL_RESET
            code = _RUNNING if self._phase >= _AWAITS_FIRST else _RESETTING
            self._reply = session, _FAULT if self.plant.fault else code

    def _take_action(self, tick: int, action: Any) -> None:
        lag = (self._tick - tick) & 0xFFFF
        if self._phase < _AWAITS_FIRST or lag >= self._unanswered():
            return  # A repeat, one that was overtaken, or one for an earlier episode.
        if self._phase == _AWAITS_LAST:
            if not lag:
                self._stop(_WILL_RESET)
            return
        # An action that comes t into an interval has been held for most of it from 2t on.
        waited = self._since(self._sensed_at)
        if ticks_diff(self._deadline, self._held_leads_at) >= 0:
            self._at_midpoint = self._held
        self._held_leads_at = ticks_add(ticks_us(), waited)
        self._round_trip = waited + lag * self._period
        applied = self.plant.actuate(action)
        self._held = tick, action if applied is None else applied
        if not self._heed_fault() and (self._phase == _AWAITS_FIRST or not self._period):
            self._phase = _TICKING
            self._start_interval()
            self._deadline = ticks_add(self._sensed_at, self._period)

    def _advance(self) -> None:
        if self.owner and self._since(self._lease_ends) >= 0:
            self._release()
        if self._phase < _AWAITS_FIRST:
            if self._phase != _IDLE and not self.plant.fault:
                self._keep_resetting()
        elif self._since(self._deadline) >= 0:
            if self._phase == _TICKING and (self._period or not self._unanswered()):
                self._next_tick()
            else:
                self._state_due, self._deadline = True, ticks_add(ticks_us(), _REPEAT_US)

    def _keep_resetting(self) -> None:
        begin, self._phase = self._phase == _WILL_RESET, _IN_RESET
        state = self.plant.reset(begin)
        if not self._heed_fault() and state is not None:
            self._held = self._tick, 0
            self._start_interval()
            self._announce(_AWAITS_FIRST, state, 0, 0, 0, _FIRST, 0)

    def _next_tick(self) -> None:
        plant, period = self.plant, self._period
        in_time = plant.stepped or not period or self._since(self._held_leads_at) >= 0
        answered, action = self._held if in_time else self._at_midpoint
        late = self._since(self._deadline) if period else 0
        self._start_interval()
        sensed = plant.sense(action)
        flags = _TERMINATED if sensed[2] else _TRUNCATED if sensed[3] else 0
        if plant.fault and not flags:
            flags = _TRUNCATED | _FAULTED
        if period and self._unanswered() >= self._watchdog and not sensed[2]:
            flags = _TRUNCATED | _WATCHDOG
        if flags:
            plant.go_safe()
        action, age = sensed[4] if len(sensed) > 4 else action, (self._tick + 1 - answered) & 0xFFFF
        action = _floats(action) if plant.drives else int(action)
        self._announce(_AWAITS_LAST if flags else _TICKING, sensed[0], sensed[1], action, age, flags, late)

    def _announce(
        self, phase: int, state: Any, reward: float, action: Any, age: int, flags: int, late: int
    ) -> None:
        self._phase, self._tick, self._state_due = phase, (self._tick + 1) & 0xFFFF, True
        state = int(state) if self.plant.states else _floats(state)
        self._state = [_STATE, self.owner, self._tick, state, float(reward), action, age, flags, 0, late]
        if flags or not self._period:
            self._deadline = ticks_add(ticks_us(), _REPEAT_US)
        else:  # After a stall, skip deadlines so that this state still has half a period for its answer.
            periods = -(-(self._since(self._deadline) + self._period // 2) // self._period)
            self._deadline = ticks_add(self._deadline, max(periods, 1) * self._period)

    def _heed_fault(self) -> bool:
        was, self._faulty = self._faulty, bool(self.plant.fault)
        if self._faulty and not was:
            if self._phase in (_IDLE, _AWAITS_LAST):
                self.plant.go_safe()
            else:
                self._stop(_WILL_RESET)
        return self._faulty

    def _stop(self, phase: int) -> None:
        self._phase, self._state_due = phase, False
        self.plant.go_safe()

    def _release(self) -> None:
        self.owner = 0
        if self._phase != _IDLE:
            self._stop(_IDLE)

    def _start_interval(self) -> None:
        self._held_leads_at = self._sensed_at = ticks_us()
        self._at_midpoint = self._held

    def _unanswered(self) -> Any:
        return (self._tick - self._held[0]) & 0xFFFF

    def _since(self, time: int) -> Any:
        return ticks_diff(ticks_us(), time)

    def _flush(self) -> bool:
        """Returns whether all has gone. On a line that is too slow, a newer state replaces one that waits."""
        while self._outgoing or self._reply or self._state_due:
            self._outgoing = self._outgoing or _frame(_pack(self._next_message()))
            self._outgoing = self._outgoing[self._write(self._outgoing) or 0 :]
            if self._outgoing:
                return False
        return True

    def _next_message(self) -> Any:
        if not self._reply:
            self._state[8], self._round_trip, self._state_due = self._round_trip, 0, False
            return self._state
        (session, code), self._reply = self._reply, None
        if code is None:
            return self._hello(session)
        if code == _RESETTING:
            return _STATUS, session, code, "", True  # It is responsive, since a reset never blocks.
        return _STATUS, session, code, _cut(str(self.plant.fault), 31) if code == _FAULT else ""

    def _hello(self, session: int) -> list[Any]:
        p = self.plant
        fields = [
            _HELLO, _VERSION, session, _cut(p.name, 64), self._period, p.actions, p.states, _floats(p.low),
            _floats(p.high), bool(p.episodic), p.wraps, p.reward_range and _floats(p.reward_range) or None,
            p.discount and float(p.discount), self._watchdog,
        ]  # fmt: skip
        optional = [
            p.step_us or None, [_floats(span) for span in p.drives], p.follows,
            [[i] + _floats(span) for i, span in sorted(dict(p.limits).items())],
            [_cut(text, 64) for text in p.names], [_cut(text, 64) for text in p.units],
        ]  # fmt: skip
        while optional and not optional[-1]:
            optional.pop()
        return fields + optional


def serve(plant: Plant, port: Any = None) -> None:
    """Serve on a stream, such as a machine.UART, or else on the console. An error leaves the plant safe.

    On the console, Ctrl-C stops it only while no controller is connected, since frames hold that byte too.
    """
    source: Any = port or getattr(sys.stdin, "buffer", sys.stdin)
    sink: Any = port or getattr(sys.stdout, "buffer", sys.stdout)
    waiting, byte = select.poll(), bytearray(1)
    waiting.register(source, select.POLLIN)

    def read() -> bytes:
        data = b""
        while (
            len(data) < 255 and waiting.poll(0) and source.readinto(byte)
        ):  # A flood must not stop the clock.
            data += byte
        return data

    try:
        session = Session(plant, read, sink.write, not port)
        micropython.kbd_intr(3 if port else -1)
        while True:
            waiting.poll(session.poll() // 1000)
    finally:
        plant.go_safe()
        micropython.kbd_intr(3)
