"""Keeping the worker out of a spinning loop's way.

A loop that spins gives up its core on every turn, and a low priority doesn't make the kernel hand
it back before the next timer interrupt, a millisecond or more later. So the worker hands it back
by itself, between function calls, and sleeps through each exchange where the tick has room for that.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from time import perf_counter as clock

from protocol.waiting import spins_throughout

_TURN = 5e-6
_BEFORE, _AFTER = 200e-6, 80e-6  # How long an exchange may last on either side of the state's arrival.
_CROWDED = 0.001  # A yield this long went to a program that doesn't yield back.
_STAND_FIRM = 0.2


class CpuYield:
    """It acts in the thread that makes it, and in any that are started afterwards."""

    def __init__(self, period: float) -> None:
        self.beat = 0.0
        """When a state last reached the loop, whose clock is the same as ours."""
        self._period, self._due = period, 0.0
        if spins_throughout(period) and hasattr(os, "sched_yield"):
            threading.setprofile(self._on_call)
            sys.setprofile(self._on_call)

    def stop(self) -> None:
        sys.setprofile(None)

    @contextlib.contextmanager
    def between_exchanges(self) -> Iterator[None]:
        """Run the block without yielding, starting just after an exchange."""
        if not (hook := sys.getprofile()):
            yield
            return
        sys.setprofile(None)
        time.sleep((self.beat + _AFTER / 2 - clock()) % self._period)
        try:
            yield
        finally:
            sys.setprofile(hook)

    def _on_call(self, *_: object) -> None:
        if (now := clock()) < self._due:
            return
        into_exchange = (now - self.beat + _BEFORE) % self._period
        if into_exchange < _BEFORE + _AFTER < self._period * 0.6:
            time.sleep(_BEFORE + _AFTER - into_exchange)
        else:
            os.sched_yield()
        back = clock()
        self._due = back + (_STAND_FIRM if back - now > _CROWDED else _TURN)
