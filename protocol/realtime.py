"""Asking the system for real-time treatment. Where it refuses, or has no such call, that is said."""

import contextlib
import ctypes
import gc
import os
from collections.abc import Iterator


def claim_processor(cpu: int | None, priority: int | None) -> Iterator[str]:
    """Yields each refusal. Call it before opening a link, so that ZeroMQ's thread is treated alike."""
    if cpu is not None:
        try:
            os.sched_setaffinity(0, {cpu})
        except (AttributeError, OSError, OverflowError) as error:
            yield f"not pinned to CPU {cpu}: {_reason(error)}; this machine has {os.cpu_count()}, from 0"
    if priority is not None:
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
        except (AttributeError, OSError) as error:
            yield f"no SCHED_FIFO: {_reason(error)}; it needs CAP_SYS_NICE or an rtprio limit (ulimit -r)"


def is_real_time() -> bool:
    """Whether this thread runs under SCHED_FIFO."""
    return hasattr(os, "SCHED_FIFO") and os.sched_getscheduler(0) == os.SCHED_FIFO


def lock_memory() -> Iterator[str]:
    """Yields the refusal, if any. Call it once all memory is reserved."""
    try:
        if ctypes.CDLL(None, use_errno=True).mlockall(1):  # MCL_CURRENT
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    except (AttributeError, OSError, TypeError) as error:
        yield f"memory is not locked: {_reason(error)}; it needs CAP_IPC_LOCK or a higher ulimit -l"


def _reason(error: Exception) -> str:
    return f"the system refused ({error.strerror})" if isinstance(error, OSError) else "this system cannot"


@contextlib.contextmanager
def no_garbage_collection() -> Iterator[None]:
    """For code that makes no reference cycles. Everything else is still freed as usual."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
