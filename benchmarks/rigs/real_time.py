"""The rotary pendulum at 100 Hz, in two processes, over each link. A trial takes a minute."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.rigs.tracking import holding
from controller.runtime.journal import state_rows
from controller.storage.recording import Recording
from protocol.messages import LAST
from sim_plant.tasks.rigs import Furuta
from tests.helpers import command

EPISODES = 12


def _trial(flags, seed):
    """Each episode's settled error, as the encoders read it, and the share of ticks that were missed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ticks"
        words = (
            "--episodes",
            EPISODES,
            "--seed",
            seed,
            "--record",
            path,
            "--checkpoint",
            Path(folder) / "saved",
        )
        line = command("controller", "demo", "furuta", *words, *flags, "--telemetry", "off", "--json")
        summary = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
        rows = state_rows(np.concatenate(list(Recording(path).batches())))
    ends = [end + 1 for end in np.flatnonzero(rows["flags"] & LAST)[-EPISODES:]]
    settled = [-rows["reward"][end - Furuta.steps // 5 : end].mean() for end in ends]
    return settled, summary["missed"] / summary["ticks"]


def real_time(sheet, runner):
    for link, flags in (("ZeroMQ", ()), ("serial", ("--serial",))):
        settled, missed = zip(*(_trial(flags, seed) for seed in runner.seeds), strict=True)
        holding(sheet, f"Furuta over {link}", np.array(settled))
        sheet.target(f"Furuta over {link}: % of ticks missed", 100 * float(np.mean(missed)), "at most", 0.5)
