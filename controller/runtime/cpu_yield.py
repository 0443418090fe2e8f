"""Offering the processor to others between the pieces of a long job.

A loop that spins gives up its core on every turn, and a low priority doesn't make the kernel hand
it back before the next timer interrupt, a millisecond or more later. So whoever took it hands it back.
"""

import os
import time
from time import perf_counter as clock

from protocol.waiting import spins_throughout

_BEFORE, _AFTER = 200e-6, 80e-6  # How long an exchange may last on either side of the state's arrival.
_PIECE = 300e-6  # How long a piece of the worker's job may take.
_CROWDED = 0.001  # A yield this long went to a program that doesn't yield back.
_REST = 0.2  # There is then no yielding for this long, so that a loaded machine cannot starve the job.


class CpuYield:
    """`period` is that of a control loop in another process, if there is one to keep clear of."""

    def __init__(self, period: float = 0.0) -> None:
        self.state_at = 0.0
        """When a state last reached that loop, whose clock is the same as ours."""
        self._period, self._rest_until = period, 0.0

    def offer(self) -> None:
        if (now := clock()) >= self._rest_until and hasattr(os, "sched_yield"):
            os.sched_yield()
            self._note_wait(now)

    def keep_clear(self) -> None:
        """If that loop spins, sleep through an exchange that the next piece could run into, or else yield."""
        if not spins_throughout(self._period) or (now := clock()) < self._rest_until:
            return
        busy = _PIECE + _BEFORE + _AFTER
        left = (self.state_at + _AFTER - now) % self._period
        if left < busy < self._period:
            time.sleep(left)
            self._note_wait(now + left)
        else:
            self.offer()

    def _note_wait(self, since: float) -> None:
        if (now := clock()) - since > _CROWDED:
            self._rest_until = now + _REST
