"""Waiting for a message: asleep where there is time, and spinning where waking would be too slow."""

import math
import os
import time
from time import perf_counter as clock

from protocol.links.base import Link
from protocol.realtime import is_real_time

SPIN_CHOICES = ("auto", "always", "never")
_MARGIN = 0.0003  # Covers a sleeper's usual lateness.
yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


def spins_throughout(period: float) -> bool:
    """At 1 kHz and above, a single slow wake-up is a missed tick."""
    return 0 < period <= 0.00101


class Waiter:
    def __init__(self, link: Link, spin: str = "auto") -> None:
        self.link, self._spin = link, spin
        self._crowded_at = self._sleep_until = -math.inf
        self._spun = self.waited = False
        """Whether the last message had to be waited for. If not, more may be queued behind it."""
        self.adapt(0.0)

    def adapt(self, period: float) -> None:
        """Set how long to spin on either side of an expected event."""
        self.margin = {"always": math.inf, "never": 0.0}.get(self._spin, _MARGIN)
        real_time = is_real_time()
        if self._spin == "auto" and spins_throughout(period):
            # Linux stops a real-time thread that never sleeps for 50 ms in every second.
            self.margin = period / 5 if real_time else 2 * period
        # A loop that sleeps changes cores too often, and a real-time one could starve a thread beside it.
        self._keeps_a_core = spins_throughout(period) and self.margin > period and not real_time

    def wait(self, until: float, expected: float) -> bytes | None:
        """The next message, or None once it is `until`. Spins while the time is near `expected`."""
        receive = self.link.receive
        payload = receive(0.0)
        self.waited = payload is None
        start, end = max(expected - self.margin, self._sleep_until), expected + self.margin
        while payload is None and (now := clock()) < until:
            self._spun = start <= now < end
            if not self._spun:
                payload = receive((min(start, until) if now < start else until) - now)
                continue
            yield_core()  # ZeroMQ's own thread may need this core.
            if clock() - now > 0.001:
                start = max(start, self._note_crowding(now))
            payload = receive(0.0)
        return payload

    def make_way(self) -> None:
        """Call it after sending. If the message's next hop is waiting for this core, it then goes first."""
        if self._spun:
            yield_core()
            if self._keeps_a_core:
                self.link.keep_close()

    def _note_crowding(self, now: float) -> float:
        """Where other programs want the core, a yield costs a whole time slice and sleeping is quicker."""
        if now - self._crowded_at < 0.01 and self._spin == "auto":
            self._sleep_until = now + 0.1
        self._crowded_at = max(now, self._sleep_until)
        return self._sleep_until
