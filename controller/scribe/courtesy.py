"""Keeping the scribe out of a spinning loop's way.

A loop that spins gives up its core on every turn, and a low priority doesn't make the kernel hand
it back before the next timer interrupt, a millisecond or more later. So the scribe hands it back
by itself, between function calls.
"""

import os
import sys
import threading
from time import perf_counter as clock

_TURN = 5e-6
_CROWDED = 0.001  # A yield this long went to a program that doesn't yield back.
_STAND_FIRM = 0.2


def yield_often() -> None:
    """From now on, in this thread and any that it starts."""
    due = 0.0

    def on_call(*_: object) -> None:
        nonlocal due
        if (now := clock()) >= due:
            os.sched_yield()
            back = clock()
            due = back + (_STAND_FIRM if back - now > _CROWDED else _TURN)

    if hasattr(os, "sched_yield"):
        threading.setprofile(on_call)
        sys.setprofile(on_call)
