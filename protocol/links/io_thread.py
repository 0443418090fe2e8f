"""Keeping ZeroMQ's I/O thread on the core of the loop that it serves.

Each message is handed to that thread, and back. Across cores that takes an interrupt, which costs more than
the rest of its way. Left to itself, Linux moves the thread off a core that is always busy.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

_THREADS = Path("/proc/self/task")


class IoThread:
    def __init__(self) -> None:
        self._started: set[Path] = set()
        self._core = -1

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Around the making of a context's first socket."""
        before = set(_THREADS.glob("*"))
        yield
        if (started := set(_THREADS.glob("*")) - before) and hasattr(os, "sched_setaffinity"):
            self._started, self._own_core = started, ctypes.PyDLL(None).sched_getcpu

    def keep_close(self) -> None:
        """To the caller, wherever it now runs."""
        if self._started and (core := self._own_core()) != self._core:
            self._core = core
            for thread in self._started:
                with contextlib.suppress(OSError):
                    if (thread / "comm").read_text().startswith("ZMQbg/IO"):
                        os.sched_setaffinity(int(thread.name), {core})
