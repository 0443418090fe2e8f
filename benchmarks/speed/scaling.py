"""Time and memory against the size of the job: of the default learners, and of commands that read files."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.plants import Wander
from benchmarks.speed.steps import play, step_us
from controller import make_learner
from sim_plant import load_task
from tests.helpers import command, controller
from tests.logs.pid_log import write_pid_log

SWEEPS = [
    ("planner", "dimensions", (2, 8, 32), Wander),
    ("planner", "actions", (3, 25, 128), lambda n: Wander(2, actions=n)),
    ("planner", "actions, in 10 dimensions", (3, 25, 128), lambda n: Wander(10, actions=n)),
    ("rig", "dimensions", (2, 8, 32), lambda n: Wander(n, drives=1)),
    ("rig", "drives, in 8 dimensions", (1, 3, 8), lambda n: Wander(8, drives=n)),
]
STEPS, TIMED = 400, 100
USUAL_EPISODES, LONGER = 5, 10
QUICK = "--set", "slices=4"  # So that the training doesn't hide what else grows.
# A child's peak memory starts from its parent's, so each is run by a small parent of its own.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"""


def _judge(sheet, what, sizes, costs):
    sheet.row(what, tuple(sizes), *zip(*costs, strict=True))
    for name, least, most in zip(("time", "memory"), costs[0], costs[-1], strict=True):
        sheet.target(
            f"{what}: growth of {name}, to the job's", most / least / (sizes[-1] / sizes[0]), "at most", 1
        )


def _learner_costs(name, plant):
    transitions = play(learner := make_learner(plant.spec, name), plant, STEPS)
    return step_us(learner, transitions[-TIMED:]), learner.memory_bytes / 1e6


def _command_costs(*words):
    """Processor seconds, and the most megabytes."""
    line = sys.executable, "-c", MEASURE, *command("controller", *words)
    user, system, kilobytes = map(float, subprocess.check_output(line).split())
    return user + system, kilobytes / 1e3


def _file_costs(folder, episodes):
    costs = {}
    for name, task, flags, count in (
        ("planner", "mountain-car", (), 20 * episodes),
        ("rig", "servo", QUICK, episodes),
    ):
        ticks = folder / f"{name}.ticks"
        controller(
            "demo", task, *flags, "--lockstep", "--episodes", count, "--record", ticks, "--telemetry=off"
        )
        costs[f"replay, {name}"] = _command_costs("replay", ticks)
        costs[f"report, {name}"] = _command_costs("report", ticks, "--out", folder / name)
    write_pid_log(folder / "pid.csv", load_task("servo"), episodes, 0)
    return costs | {"CSV import, rig": _command_costs("replay", folder / "pid.csv", "--plant=servo", *QUICK)}


def measure(sheet):
    sheet.table("The default learners by the plant's size", "", "Sizes", "µs a step", "MB")
    for name, what, sizes, plant in SWEEPS:
        _judge(sheet, f"{name} by {what}", sizes, [_learner_costs(name, plant(size)) for size in sizes])
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as longer:
        short, long = (
            _file_costs(Path(usual), USUAL_EPISODES),
            _file_costs(Path(longer), LONGER * USUAL_EPISODES),
        )
    sheet.table("Commands by the file's length", "", "Lengths", "Seconds", "MB")
    for what in short:
        _judge(sheet, what, (1, LONGER), [short[what], long[what]])
