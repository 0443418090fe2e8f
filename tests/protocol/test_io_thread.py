"""Where ZeroMQ's I/O thread runs."""

import os
import time
from pathlib import Path

import pytest

from controller.runtime.demo import free_address
from protocol.links import open_link
from protocol.waiting import Waiter

CORES = os.sched_getaffinity(0)


def io_threads():
    threads = Path("/proc/self/task").iterdir()
    return {int(each.name) for each in threads if (each / "comm").read_text().startswith("ZMQbg/IO")}


@pytest.mark.parametrize(
    ("period", "spin"), [(0.001, "auto"), (0.001, "never"), (0.01, "auto"), (0.0, "auto")]
)
def test_it_follows_only_a_loop_that_spins_throughout(period, spin):
    with open_link(address := free_address(), listen=True) as other:
        open_link(free_address(), listen=True).close()  # By now the first has named its thread.
        others = io_threads()
        with open_link(address) as link:
            while other.receive(0.01) is None:
                link.send(b"hello")
            (thread,), waiter = io_threads() - others, Waiter(link, spin)
            waiter.adapt(period)
            for core in CORES:
                os.sched_setaffinity(0, {core})
                try:
                    while not waiter._spun and spin == "auto":
                        waiter.wait((now := time.perf_counter()) + 1e-4, now)
                    waiter.make_way()
                finally:
                    os.sched_setaffinity(0, CORES)
                assert os.sched_getaffinity(thread) == (
                    {core} if (period, spin) == (0.001, "auto") else CORES
                )
                assert all(os.sched_getaffinity(each) == CORES for each in others)
