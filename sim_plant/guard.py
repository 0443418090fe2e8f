"""Keeping a plant safe while its own code blocks the tick loop."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from time import perf_counter as clock
from typing import Any

from protocol.command_line import say
from protocol.errors import BadMessage, PeerError, TickwiseError
from protocol.links import Link
from protocol.messages import Encoder, decode
from protocol.plant_session import PlantSession
from sim_plant.device import PlantDevice

_LOOK_EVERY = 0.05
_LOOK_SELDOM = 0.2  # With no `go_safe`, only the lease is at stake. Each look may cost the tick loop a tick.
_BLOCKED_AFTER = 0.02  # A call that lasts this long has its messages read for it.
_READ_EVERY = 0.01
_LAST_WAIT = 1.0  # How long an ending program gives a blocked call to return.
_MOST_READ = 1000  # At a go, so that a flood cannot keep the lease from being checked.


class Halted(BaseException):
    """Raised in place of a call that would move a plant whose program is ending."""


class Guard:
    """A device whose calls other threads watch. The plant's code stays in the tick loop's thread.

    One thread keeps the watchdog, and does nothing that could block. For as long as a call lasts,
    another answers the controller, and looks out for its leaving and for a fault. Either may call
    `go_safe()`, which is then called again when the blocked call returns.
    """

    def __init__(self, device: PlantDevice) -> None:
        self.spec, self.stepped, self.fault = device.spec, device.stepped, device.fault
        self.halted = False
        self._device = device
        self._called_at: float | None = None  # When the call under way began.
        self._moving = False  # Whether that call may move the plant.
        self._moved = False  # Whether the plant may have moved since it last went safe.
        self._going_safe = threading.Lock()
        self._link_lent = threading.Lock()
        self._over = threading.Event()

    def reset(self) -> Any:
        return self._move(self._device.reset)

    def actuate(self, action: Any) -> None:
        if not self.stepped:
            self._move(self._device.actuate, action)

    def sense(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        return self._move(self._device.sense, action)  # type: ignore[no-any-return]

    def go_safe(self) -> None:
        self._called_at = clock()
        try:
            self._make_safe()
        finally:
            self._take_link_back()

    @contextlib.contextmanager
    def watching(self, session: PlantSession, link: Link) -> Iterator[None]:
        """The plant is safe when the block ends."""
        self._session, self._link = session, link
        threading.Thread(target=self._keep_watchdog, name="tickwise watchdog", daemon=True).start()
        try:
            yield
        finally:
            self.halted, self._moving = True, False
            try:
                self._take_link_back()
                self._make_safe()
            finally:
                self._over.set()

    def halt(self) -> None:
        """From another thread: end the tick loop. Returns once the plant is safe, even if it blocks."""
        self.halted = True
        for patience in (_LOOK_EVERY, _LAST_WAIT):
            if not self._over.wait(patience):
                self._cut()

    def _move(self, call: Callable[..., Any], *arguments: Any) -> Any:
        self._moving = self._moved = True  # Before the check, so that a thread that halts sees it.
        self._called_at = clock()
        try:
            if self.halted:
                raise Halted
            result = call(*arguments)
        finally:
            self._moving = False
            self._take_link_back()
        if self._session.cut:
            self.go_safe()
        return result

    def _take_link_back(self) -> None:
        self._called_at = None
        if self._link_lent.locked():
            with self._link_lent:
                pass

    def _make_safe(self) -> None:
        with self._going_safe:
            if self._moved:
                self._moved = self._moving
                try:
                    self._device.go_safe()
                except BaseException:
                    self._moved = True
                    raise

    def _cut(self) -> None:
        self._session.cut = True
        try:
            self._make_safe()
        except TickwiseError as error:  # The tick loop will try again, and stop if it fails too.
            say(str(error))

    def _keep_watchdog(self) -> None:
        _outrank_tick_loop()
        session, wait, reader = self._session, _LOOK_EVERY, threading.Thread()
        can_go_safe = hasattr(self._device.plant, "go_safe")
        while not self._over.wait(wait):
            if (
                (called_at := self._called_at)
                and clock() - called_at > _BLOCKED_AFTER
                and not reader.is_alive()
            ):
                reader = threading.Thread(target=self._attend, args=(called_at,), daemon=True)
                reader.start()
            wait = _LOOK_EVERY if can_go_safe else _LOOK_SELDOM
            if can_go_safe and not session.cut:
                wait = min(wait, session.safe_by - clock())
                if wait <= 0:
                    self._cut()

    def _attend(self, called_at: float) -> None:
        """Stand in for the tick loop until the call that began at `called_at` returns."""
        session, encode = self._session, Encoder().encode
        while True:
            fault = self.fault()
            overdue = "the plant's code is blocking, so the watchdog made it safe" if session.cut else None
            with self._link_lent:
                if self._called_at != called_at:
                    return
                for _ in range(_MOST_READ):
                    if (payload := self._link.receive(0.0)) is None:
                        break
                    with contextlib.suppress(BadMessage, PeerError):
                        if reply := session.receive_while_blocked(decode(payload), fault or overdue):
                            self._link.send(encode(reply), self._link.sender)
                must_stop = session.owner_left_while_blocked() or fault
            if must_stop and self._moving and not session.cut:
                self._cut()
            time.sleep(_READ_EVERY)


def _outrank_tick_loop() -> None:
    """Under SCHED_FIFO, a plant that spins would keep a thread of its own priority off its core."""
    with contextlib.suppress(AttributeError, OSError):
        if os.sched_getscheduler(0) == os.SCHED_FIFO:
            os.sched_setparam(0, os.sched_param(os.sched_getparam(0).sched_priority + 1))
