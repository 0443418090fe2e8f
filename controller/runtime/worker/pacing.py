"""Fitting the worker's pieces of work between the exchanges of a loop that spins on the same machine.

That loop gives up its core on every turn, and a low priority doesn't make the kernel hand it back before the
next timer interrupt, a millisecond or more later. So the worker hands it back, and starts a piece only when
one fits before the next exchange.
"""

import os
import time
from collections.abc import Callable
from time import perf_counter as clock

from protocol.waiting import spins_throughout

_PIECE = 50e-6  # How long a piece usually takes.
_BEFORE, _AFTER = 35e-6, 25e-6  # How long an exchange usually lasts on either side of the state's arrival.
_ROOMY = 5  # Where the period allows, those three are taken to be up to this many times as long.
_TRIES = 8  # At getting the core back at a good moment.
_PATIENCE = 0.25  # After this long on one report it stops pausing, so that a loaded machine cannot starve it.


class Pacer:
    """`state_at` gives when a state last reached the loop, whose clock is the same as ours."""

    def __init__(self, period: float, state_at: Callable[[], float]) -> None:
        self._period, self._state_at, self._until = period, state_at, 0.0
        room = min(max(period / 2 / (_BEFORE + _PIECE + _AFTER), 1.0), _ROOMY)
        self._first, self._last = room * _AFTER, period - room * (_BEFORE + _PIECE)

    def begin(self) -> None:
        if spins_throughout(self._period) and hasattr(os, "sched_yield"):
            self._until = clock() + _PATIENCE

    def pause(self) -> None:
        for _ in range(_TRIES if self._first < self._last else 1):
            if clock() >= self._until:
                return
            os.sched_yield()
            if self._first <= (phase := (clock() - self._state_at()) % self._period) < self._last:
                return
            if (left := (self._first - phase) % self._period) > 2 * _PIECE:
                time.sleep(left)
