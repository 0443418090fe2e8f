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
_FIFO_SHARE = 0.7  # Linux stops a real-time thread that never sleeps.
_LEAST_SHARE, _RECOVERY = 0.2, 0.01  # Of the slack: the least to train in, and what each good tick wins back.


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


class TrainingShare:
    """How much of its slack the loop may train in: all of it, unless other programs are taking its core.

    The kernel makes a thread that has had its share wait, even with a state at hand, but not one that sleeps.
    """

    def __init__(self) -> None:
        fifo = hasattr(os, "SCHED_FIFO") and os.sched_getscheduler(0) == os.SCHED_FIFO
        self.value = self._most = _FIFO_SHARE if fifo else 1.0

    def adapt(self, overrun: float) -> None:
        """`overrun` is how long after the slack's end the loop came back from training."""
        if overrun > _CROWDED:
            self.value = max(self.value / 2, _LEAST_SHARE)
        else:
            self.value = min(self.value + _RECOVERY, self._most)
