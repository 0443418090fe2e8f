"""The rig learner's speed: training beside JAX, choosing, and the time to a held pendulum beside SAC."""

import statistics
import subprocess
import time

from benchmarks.rigs.running import play
from benchmarks.speed.peers import sac
from benchmarks.speed.steps import mean_us
from controller import make_learner
from controller.learners.rig.rollouts import HORIZON
from controller.numerics.batch import LANES
from controller.trials.trial import Bench, Trial
from sim_plant import load_task
from sim_plant.tasks.rigs import Furuta
from tests.helpers import command
from tests.learning import drive

ROUNDS, SLICES = 3, 20_000
SEEDS, SAC_SEEDS, SAC_PATIENCE = 5, 2, 30
"""SAC is given this many times our processor time."""


def _imagined_steps_a_second(learner):
    """Only those of updates count, though the time includes fitting the model and trying policies in it."""
    schedule, began = learner.memory.workspace.schedule, time.perf_counter()
    before = int(schedule.updates)
    learner.plan(SLICES)
    return (schedule.updates - before) * HORIZON * LANES / (time.perf_counter() - began)


def against_jax(sheet):
    drive(learner := make_learner((plant := load_task("servo")).spec), plant, 2000)
    p, rounds = learner.memory.parameters, []
    for _ in range(ROUNDS):
        sizes = (
            len(p.taps.policy),
            p.coordinates,
            len(p.taps.dynamics) - p.coordinates,
            learner.dictionary_size,
        )
        theirs = float(subprocess.check_output(command("benchmarks.speed.peers.jax_update", *sizes)))
        rounds.append((_imagined_steps_a_second(learner), theirs))
    sheet.table("Imagined steps a second, on the servo and one core", "rig", "JAX")
    sheet.row(*map(statistics.median, zip(*rounds, strict=True)))
    sheet.target("rig: imagined steps, to JAX's", statistics.median(a / b for a, b in rounds), "at least", 2)


def choosing(sheet):
    sheet.table("The rig learner's choice from Python, µs", "Rig", "act", "greedy")
    for task in ("servo", "furuta"):
        learner = make_learner((plant := load_task(task)).spec)
        states = [step[:1] for step in drive(learner, plant, 1000)]
        times = [
            statistics.median(mean_us(call, states) for _ in range(7))
            for call in (learner.act, learner.greedy)
        ]
        sheet.row(task, *times)
        sheet.target(f"rig on the {task}: µs to choose", max(times), "under", 5)


def _seconds_to_hold(seed):
    bench, began = Bench(Trial("furuta", seed=seed)), time.process_time()
    while play(bench, 1)[0].settled_error >= Furuta.held_below and bench.loop.episodes < 100:
        pass
    return time.process_time() - began


def against_sac(sheet):
    ours = statistics.median(map(_seconds_to_hold, range(SEEDS)))
    seconds, held = zip(
        *(sac.seconds_to_hold(seed, SAC_PATIENCE * ours) for seed in range(SAC_SEEDS)), strict=True
    )
    sheet.table("Processor seconds to a held rotary pendulum", "rig", "SAC", "SAC's trials that had held it")
    sheet.row(ours, statistics.median(seconds), f"{sum(held)} of {SAC_SEEDS}")
    sheet.target(
        "Furuta: SAC's processor time, to the rig learner's",
        statistics.median(seconds) / ours,
        "at least",
        20,
    )


def measure(sheet):
    against_jax(sheet)
    choosing(sheet)
    against_sac(sheet)
