"""After five logged episodes of a weak PID: the learner's first live episode, beside that PID's.

python -m benchmarks.logs [--seeds N] [RIG]...
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed.sheet import Sheet
from controller import load_learner
from controller.runtime.agent import make_agent
from controller.trials.trial import Bench, Trial
from sim_plant import load_task
from tests.helpers import inline
from tests.logs.pid_log import weakened, write_pid_log

RIGS = ("servo", "ball-beam", "heater", "flywheel")


def first_live_episode(name, seed):
    """Its error as a share of the PID's on the same setpoints, which are not the log's; and its hits."""
    with tempfile.TemporaryDirectory() as folder:
        write_pid_log(log := Path(folder, "pid.csv"), load_task(name), 5, 1000 + seed)
        inline("replay", log, "--plant", name, "--seed", seed, "--checkpoint", saved := Path(folder, "saved"))
        bench = Bench(Trial(name, seed=seed), make_agent(load_learner(saved)))
    bench.loop.run(1)
    live, (pid,) = bench.plant.figures(), weakened(load_task(name), 1, seed)
    return live.error / pid.error, live.stops


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*", default=RIGS, help="all that have a PID by default")
    parser.add_argument("--seeds", type=int, default=10, help="(%(default)s)")
    arguments, sheet = parser.parse_args(), Sheet()
    sheet.table(
        "First live episode", "Rig", "Mean error / PID's", "Worst", "Seeds that beat it", "End-stop hits"
    )
    for name in arguments.rigs:
        ratios, stops = np.transpose([first_live_episode(name, seed) for seed in range(arguments.seeds)])
        sheet.row(name, ratios.mean(), ratios.max(), int((ratios < 1).sum()), int(stops.sum()))
        sheet.target(f"{name}: error / the PID's", ratios.mean(), "at most", 1)
    sys.exit(not sheet.close())
