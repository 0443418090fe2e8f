"""The whole loop. That the learners' steps allocate nothing at all is shown in test_learners.py."""

import gc
import os
import sys

import numpy as np
import pytest

from controller.runtime.options import RunOptions
from controller.runtime.run import Run
from controller.runtime.worker.handle import Worker
from tests.helpers import children_of, cpu_seconds, free_address, plant_on, resident_mb, start_run


def watch_a_run(kind, folder, steps):
    """At each report: Python's live blocks, collections so far, and the MB of the loop and of its worker."""
    samples, taken = np.zeros((5000, 4)), [0]

    def sample():
        if not gc.isenabled():
            collections = sum(generation["collections"] for generation in gc.get_stats())
            samples[taken[0]] = (
                sys.getallocatedblocks(),
                collections,
                resident_mb(os.getpid()),
                resident_mb(worker_pid),
            )
            taken[0] += 1

    with plant_on(kind, folder, "mountain-car", "--lockstep") as link, Worker() as worker:
        worker_pid = worker._process.pid
        files = {"checkpoint": folder / "saved", "save_every": 0.3, "record": folder / "ticks"}
        options = RunOptions(link, learner="bayesian-sarsa", steps=steps, telemetry=free_address(), **files)
        assert Run(options, watch=sample).play(worker)["ticks"] == steps
    assert taken[0] >= 8
    return samples[: taken[0]]


@pytest.mark.parametrize("kind", ["zeromq", "serial"])
def test_100_000_ticks_bring_no_growth_and_no_collection(kind, tmp_path):
    samples = watch_a_run(kind, tmp_path, 120_000)
    settled, half = samples[len(samples) // 6 :], len(samples) // 3
    blocks, _, loop_mb, worker_mb = settled[half:].min(axis=0) - settled[:half].max(axis=0)
    assert samples[0, 1] == samples[-1, 1]
    assert blocks < 50  # One object leaked in every thousand ticks would show.
    assert loop_mb < 0.3
    assert worker_mb < 1


def test_with_no_thread_variables_a_slow_plant_takes_little_of_one_core(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with (
        plant_on("zeromq", tmp_path, "mountain-car", "--rate", 50) as link,
        start_run(link, env=env) as learning,
    ):
        learning.wait_for(" ticks")
        pids = (learning.process.pid, *children_of(learning.process.pid))
        before = sum(map(cpu_seconds, pids))
        learning.wait_for(" ticks", 2)  # Two seconds later.
        assert sum(map(cpu_seconds, pids)) - before < 0.6
