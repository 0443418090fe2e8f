"""A controller's connection to a plant: the session rules on a link."""

import math
from collections.abc import Callable
from time import perf_counter as clock
from typing import Any

from protocol.controller_session import ControllerSession, Reading
from protocol.errors import BadMessage, TickwiseError
from protocol.links.base import Link
from protocol.messages import Bye, Encoder, Hello, decode
from protocol.waiting import Waiter


class Connection:
    """`greet`, then `start`, then `read` and `answer` in turn, and last `leave`."""

    def __init__(self, link: Link, spin: str = "auto") -> None:
        self.link = link
        self.session = ControllerSession()
        self.waiter = Waiter(link, spin)
        self.period = 0.0
        self.read_at = 0.0
        """When the newest reading came."""
        self.invalid = 0
        self.last_invalid = ""
        """What was wrong with the newest invalid message."""
        self._encode = Encoder().encode

    @property
    def rejected(self) -> int:
        return self.invalid + self.link.damaged

    @property
    def may_be_behind(self) -> bool:
        """Whether a newer state may be queued behind the last reading."""
        return bool(self.period) and (not self.waiter.waited or self.link.has_more)

    def greet(
        self,
        patience: float | None = None,
        say: Callable[[str], None] = lambda _: None,
        watch: Callable[[], None] = lambda: None,
    ) -> Hello:
        """Take the plant's lease and return its hello. The plant does not move yet.

        `watch` is called while waiting, and may raise to give up.
        """
        began, told = clock(), False
        patience = self.link.patience if patience is None else patience
        while not self.session.granted:
            watch()
            self._exchange(clock() + 0.05)
            while self.link.log:
                say(f"plant: {self.link.log.popleft()}")
            if self.session.granted or (waited := clock() - began) < min(1.0, patience):
                continue
            trouble = self.link.trouble()
            if self.last_invalid:
                trouble = f"what comes from {self.link.name} is not valid: {self.last_invalid}"
            if waited >= patience:
                raise TickwiseError(trouble)
            if not told and self.session.heard_at == -math.inf:
                say(f"waiting: {trouble}")
                told = True
        assert self.session.hello
        return self.session.hello

    def start(self) -> None:
        """Let the plant reset and tick."""
        self.session.start()

    def read(self, until: float) -> Reading | None:
        """The next new state, or None once it is `until`. Keeps the lease, and renews a lost session."""
        while (reading := self._exchange(until)) is None:
            if not self._heard and clock() >= until:
                return None
            if self._heard and clock() >= until + 0.01:  # A flood of noise must not hold the caller.
                return None
        return reading

    def answer(self, tick: int, action: Any) -> None:
        self.link.send(self._encode(self.session.answer(tick, action, self.read_at)))
        self.waiter.make_way()

    def leave(self) -> None:
        """Say goodbye, so that the plant goes safe at once. `start` would open a new session."""
        old, self.session = self.session, ControllerSession()
        self.session.hello, self.session.spec, self.session.reconnects = old.hello, old.spec, old.reconnects
        self.session.heard_at = old.heard_at
        for _ in range(2):  # Nothing answers it, so it is sent twice in case one is lost.
            self.link.send(self._encode(Bye(old.token)))

    def _exchange(self, until: float) -> Reading | None:
        session = self.session
        payload = self.waiter.wait(min(until, session.due), self.read_at + self.period)
        now, self._heard = clock(), payload is not None
        if payload is not None:
            try:
                if reading := session.receive(decode(payload), now):
                    self.read_at = now
                    return reading
            except BadMessage as error:
                self.invalid += 1
                self.last_invalid = str(error)
                if reading := session.salvaged:
                    self.read_at, session.salvaged = now, None
                    return reading
            if session.hello and session.hello.period != self.period:
                self.period = session.hello.period
                self.waiter.adapt(self.period)
        if now >= session.due and (message := session.advance(now)):
            self.link.send(self._encode(message))
            session.connected = self.link.connected
        return None
