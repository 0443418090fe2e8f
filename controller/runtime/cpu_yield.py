"""Sharing the loop's core while it trains."""

import os
from time import perf_counter as clock

from protocol.realtime import is_real_time

_CROWDED = 0.001  # A yield this long went to a program that doesn't yield back.
_REST = 0.2  # There is then no yielding for this long, so that a loaded machine cannot starve the training.
_IN_TRANSIT, _TRANSIT_PARTS = 60e-6, 16  # How long that is, and at most one in this many parts of a period.
_FIFO_SHARE = 0.7  # Linux stops a real-time thread that never sleeps.
_LEAST_SHARE, _RECOVERY = 0.2, 0.01  # Of the slack: the least to train in, and what each good tick wins back.


class CpuYield:
    def __init__(self) -> None:
        self._rest_until = 0.0

    def offer(self) -> None:
        if (before := clock()) >= self._rest_until and hasattr(os, "sched_yield"):
            os.sched_yield()
            if (now := clock()) - before > _CROWDED:
                self._rest_until = now + _REST

    def stand_by(self, period: float) -> None:
        """After an answer, and before long work: keep offering the core while the answer may need it."""
        until = clock() + min(_IN_TRANSIT, period / _TRANSIT_PARTS)
        while self._rest_until <= clock() < until:
            self.offer()


class TrainingShare:
    """How much of its slack the loop may train in: all of it, unless other programs are taking its core.

    The kernel makes a thread that has had its share wait, even with a state at hand, but not one that sleeps.
    """

    def __init__(self) -> None:
        self.value = self._most = _FIFO_SHARE if is_real_time() else 1.0

    def adapt(self, overrun: float) -> None:
        """`overrun` is how long after the slack's end the loop came back from training."""
        if overrun > _CROWDED:
            self.value = max(self.value / 2, _LEAST_SHARE)
        else:
            self.value = min(self.value + _RECOVERY, self._most)
