"""Clearing up after a launcher, even one that is killed."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterator

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """For a child process to call before it starts its program."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextlib.contextmanager
def afterwards(tidy: Callable[[], object]) -> Iterator[None]:
    """Calls `tidy` when the block ends. If this process is killed first, a detached copy of it does so."""
    listening, alive = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(alive)
            os.setsid()
            if not os.fork() and not os.read(listening, 1):
                tidy()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    try:
        yield
    finally:
        tidy()
        os.write(alive, b".")
        os.close(alive)
        os.close(listening)
