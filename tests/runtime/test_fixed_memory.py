"""The whole loop. That the learners' steps allocate nothing at all is shown in test_learners.py."""

import gc
import itertools
import math
import os
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from controller.runtime.options import RunOptions
from controller.runtime.run import Run
from controller.runtime.worker.handle import Worker
from protocol import waiting
from tests.helpers import (
    children_of,
    cpu_seconds,
    free_address,
    plant_on,
    resident_mb,
    saved_ticks,
    start_run,
)

TICKS, SETTLING = 100_000, 20_000


def collections():
    return sum(generation["collections"] for generation in gc.get_stats())


def watch_a_run(kind, folder):
    """Early and late in a run: the tick, Python's blocks, its own collections, and each process's MB."""
    samples, taken = np.zeros((2, 5)), np.zeros(2, int)

    def sample():
        ticks = 0 if gc.isenabled() else worker.shared.journal.count
        if taken[0] < 2 and ticks >= (SETTLING, TICKS - 9000)[taken[0]]:
            # Free lists and caches fill slowly, and would hide a leak. Garbage counts, since it would stay.
            sys._clear_type_cache()
            taken[:] += 1, gc.collect()
            blocks, sizes = sys.getallocatedblocks() + taken[1], map(resident_mb, (os.getpid(), worker_pid))
            samples[taken[0] - 1] = ticks, blocks, collections() - taken[0], *sizes

    # Two loops that spin take three times as long on a busy machine, so spinning has a test of its own.
    with plant_on(kind, folder, "mountain-car", "--lockstep", "--spin=never") as link, Worker() as worker:
        worker_pid = worker._process.pid
        files = {"checkpoint": folder / "saved", "save_every": 0.3, "record": folder / "ticks"}
        outputs = files | {"telemetry": free_address()}
        options = RunOptions(link, learner="bayesian-sarsa", steps=TICKS, spin="never", **outputs)
        assert Run(options, watch=sample).play(worker)["ticks"] == TICKS
    return samples


@pytest.mark.parametrize("kind", ["zeromq", "serial"])
def test_100_000_ticks_bring_no_growth_and_no_collection(kind, tmp_path):
    early, late = watch_a_run(kind, tmp_path)
    ticks, blocks, collected, loop_mb, worker_mb = late - early
    assert (ticks > 60_000, collected) == (True, 0)
    assert blocks < ticks / 2000  # Half of what one object leaked in every thousand ticks comes to.
    assert loop_mb < 0.3
    assert worker_mb < 1


def test_spinning_brings_no_growth(monkeypatch):
    monkeypatch.setattr(waiting, "yield_core", int)
    answers = itertools.cycle([None, None, b"state"])
    waiter, blocks = waiting.Waiter(SimpleNamespace(receive=lambda _: next(answers)), "always"), [0, 0]
    for lap in range(2):
        for _ in range(20_000):
            waiter.wait(math.inf, 0.0)
            waiter.make_way()
        blocks[lap] = sys.getallocatedblocks()
    assert waiter._spun and blocks[1] - blocks[0] < 10


def test_with_no_thread_variables_a_slow_plant_takes_little_of_one_core(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with (
        plant_on("zeromq", tmp_path, "mountain-car", "--rate", 50) as link,
        start_run(link, "--checkpoint", tmp_path / "saved", "--save-every", "0.5s", env=env) as learning,
    ):
        saved_ticks(tmp_path / "saved")
        pids = (learning.process.pid, *children_of(learning.process.pid))
        before = sum(map(cpu_seconds, pids))
        time.sleep(1.5)
        assert sum(map(cpu_seconds, pids)) - before < 0.45
