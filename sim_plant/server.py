"""The tick loop: a Python plant on a link."""

import contextlib
import gc
from collections.abc import Callable
from pathlib import Path
from time import perf_counter as clock
from typing import Any

from protocol.errors import BadMessage, PeerError, UsageError
from protocol.links import DEFAULT_BAUD, Link, open_link
from protocol.messages import Encoder, decode
from protocol.plant_session import TICKING, WATCHDOG_SECONDS, PlantSession
from protocol.text import pace
from protocol.waiting import Waiter
from sim_plant.device import PlantDevice
from sim_plant.exits import before_exit
from sim_plant.faults import Faults, FaultyLink
from sim_plant.guard import Guard, Halted
from sim_plant.shutdown import always_finally
from sim_plant.tasks import TaskOptions
from sim_plant.tasks.environments import as_plant

LOWEST_RATE, HIGHEST_RATE = 0.01, 100_000
_STOP_POLL = 0.1


def serve(
    plant: Any,
    link: str,
    rate: float | None = None,
    *,
    seed: int = 0,
    baud: int = DEFAULT_BAUD,
    key: str | Path | None = None,
    insecure: bool = False,
    dtr_rts: bool = True,
    watchdog: float = WATCHDOG_SECONDS,
    faults: Faults = Faults(),  # noqa: B008
    spin: str = "auto",
    stop: Callable[[], bool] = lambda: False,
    say: Callable[[str], None] = lambda _: None,
) -> None:
    """Serve `plant` at `rate` ticks a second, or in lockstep, until `stop()` is true or Ctrl-C.

    The plant is left safe on an error too, and however the program ends, whichever thread this is.
    """
    if rate is not None and not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise UsageError(f"the rate must be from {LOWEST_RATE} to {HIGHEST_RATE:,} Hz, or None for lockstep")
    plant = as_plant(plant, type(plant).__name__, TaskOptions())
    device = PlantDevice(plant, seed, faults.noise)
    if faults.delay_ticks and not device.stepped:
        raise UsageError("--delay-ticks is for simulated plants; for one with actuate(), use --delay")
    guard, period = Guard(device), 1 / rate if rate else 0.0
    session = PlantSession(
        guard, period, clock, watchdog, faults.delay_ticks, device.step_seconds, responsive=True
    )
    device.go_safe()
    with open_link(link, listen=True, baud=baud, key=key, insecure=insecure, dtr_rts=dtr_rts) as line:
        say(f"{plant.spec.name} listens at {link}, {pace(rate)}")
        gc.freeze()  # A user's plant may make garbage, so collection stays on, but has little to look at.
        faulty = FaultyLink(line, faults, seed) if faults.touch_link else line
        clean_up = contextlib.ExitStack()
        with always_finally(clean_up.close):
            clean_up.callback(gc.unfreeze)
            clean_up.enter_context(before_exit(guard.halt))
            clean_up.enter_context(guard.watching(session, faulty))
            with contextlib.suppress(Halted):
                _tick_loop(session, faulty, spin, lambda: guard.halted or stop(), say)


def _tick_loop(
    session: PlantSession, link: Link, spin: str, stop: Callable[[], bool], say: Callable[[str], None]
) -> None:
    waiter, encode = Waiter(link, spin), Encoder().encode
    waiter.adapt(session.period)
    owner, owner_address, check_at = None, b"", 0.0
    while True:
        if session.put_off:
            with contextlib.suppress(BadMessage):
                session.receive(session.put_off.pop())
        # The answer is expected just after its state went out, and otherwise the next event is the deadline.
        expected, until = session.sent_at, min(session.due, check_at)
        if session.period and session.phase == TICKING:
            if session.awaits_answer and clock() < (lull := expected + waiter.margin):
                until = min(until, lull)
            else:
                expected = session.deadline
        if (payload := waiter.wait(until, expected)) is not None:
            try:
                message = decode(payload)
                if reply := session.receive(message):
                    link.send(encode(reply), link.sender)
                if message.session == session.owner:
                    owner_address = link.sender
            except (BadMessage, PeerError):  # Nothing that a stranger sends may stop the plant.
                pass
            # After a stall, what is queued counts before the deadline; but a flood must not stop the clock.
            if not waiter.waited and session.awaits_answer and clock() < check_at + _STOP_POLL:
                continue
        now = clock()
        if now >= session.due and (outgoing := session.advance()):
            link.send(encode(outgoing), owner_address)
            waiter.make_way()
        if now >= check_at:
            if stop():
                return
            check_at = now + _STOP_POLL
            if bool(session.owner) != bool(owner):
                say("a controller connected" if session.owner else "the controller left; the plant is safe")
            owner = session.owner
