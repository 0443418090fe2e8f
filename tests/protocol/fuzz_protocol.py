"""A fuzz target for the protocol. Run it with atheris: `python -m tests.protocol.fuzz_protocol`."""

import contextlib
import math
import sys

from protocol.controller_session import ControllerSession
from protocol.errors import BadMessage, PeerError
from protocol.framing import Deframer, frame
from protocol.messages import Hello, Open, Run, decode, encode
from protocol.plant_session import PlantSession
from protocol.spec import Spec

SPECS = Spec("a", 3, (-1, -1), (1, 1)), Spec("b", 3, states=5), Spec("c", 0, (0,), (1,), drives=((-1, 1),))


class Device:
    stepped = False

    def __init__(self, spec):
        self.spec = spec

    def reset(self):
        return 0

    def actuate(self, action):
        assert -1 <= action[0] <= 1 if self.spec.drives else 0 <= action < self.spec.actions

    def sense(self, action):
        return 0, 0.0, action == 2, False, action

    def go_safe(self):
        pass

    def fault(self):
        return None


def _deframe(data):
    """After any noise the next frame arrives, however the bytes are cut up."""
    deframer, good = Deframer(), encode(Run(1))
    stream, size = data + frame(good), 1 + data[0] % 40
    for at in range(0, len(stream), size):
        deframer.feed(stream[at : at + size])
    assert deframer.payloads[-1] == good
    assert all(line.isprintable() for line in deframer.log)


def _control(session, payload, now):
    try:
        reading = session.receive(decode(payload), now)
    except BadMessage:
        reading, session.salvaged = session.salvaged, None
    if reading:
        assert len(reading.state) == session.spec.dimensions
        assert all(map(math.isfinite, (*reading.state, reading.reward)))
        if session.spec.drives:
            assert len(reading.action) == len(session.spec.drives)
            assert all(map(math.isfinite, reading.action))
        else:
            assert 0 <= reading.action < session.spec.actions
        encode(session.answer(reading.tick, 0, now))
    if session.granted:
        assert session.hello.rate_hz is None or 0 < session.hello.rate_hz < math.inf
        assert session.spec.name.isprintable()
    encode(session.advance(now))
    assert session.condition(now).isprintable()


def one_input(data):
    """A byte of choices, and then messages, each after a byte with its length."""
    if not data:
        return
    _deframe(data)
    spec, period, now = SPECS[2 if data[0] >> 6 == 3 else data[0] & 1], 0.01 * (data[0] >> 1 & 1), 0.0
    plant, controller = PlantSession(Device(spec), period, lambda: now), ControllerSession()
    controller.token = 1
    if data[0] & 4:
        controller.receive(Hello.of(spec, 1, period, 10), now)
        plant.receive(Open(1, 1))
        plant.receive(Run(1))
    at = 1
    while at < len(data):
        payload, at, now = data[at + 1 : at + 1 + data[at]], at + 1 + data[at], now + 0.006
        with contextlib.suppress(BadMessage, PeerError):
            _control(controller, payload, now)
        with contextlib.suppress(BadMessage, PeerError):
            if reply := plant.receive(decode(payload)):
                encode(reply)
        if message := plant.advance():
            encode(message)


if __name__ == "__main__":
    import atheris

    atheris.instrument_all()
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
