"""A first run's wait for the compiler, beside that of a release which left it all to numba's own pipeline."""

import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from tests.helpers import controller

PLAIN_NUMBA = "f18b048"
ROOT = Path(__file__).parents[2]


def _wait(task, source):
    """The seconds that a first run takes longer than a second, and how many cores it keeps busy."""
    runs = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            began, busy = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            words = "trials", task, "--trials", 1, "--steps", 1
            controller(*words, cwd=source, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            runs.append(
                (time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - busy)
            )
    (cold, cold_busy), (warm, warm_busy) = runs
    return cold - warm, (cold_busy - warm_busy) / (cold - warm)


def measure(sheet):
    sheet.table(
        "The wait for the compiler", "Learner", "Seconds", "Cores in use", f"Seconds at {PLAIN_NUMBA}"
    )
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", PLAIN_NUMBA], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
        for name, task in (("planner", "mountain-car"), ("rig", "servo")):
            (seconds, cores), (before, _) = _wait(task, ROOT), _wait(task, old)
            sheet.row(name, seconds, cores, before)
            sheet.target(f"{name}: wait for the compiler, of that before", seconds / before, "at most", 0.5)
