"""The round trip from a state's sending to its action's arrival, as the plant times it."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import plants
from benchmarks.speed.peers.echoes import pty_echo, round_trips, zeromq_echo
from benchmarks.speed.peers.remote_environments import async_vector_step, dm_env_rpc_step
from controller import LEARNERS, save_learner
from controller.learners import learner_class
from tests.helpers import summary_of

ROUNDS, TICKS, RATE = 11, 1500, 1000
SARSA = ("--learner", "bayesian-sarsa")
MAIN_LEARNERS = {"bayesian-sarsa": SARSA, "planner": ("mountain-car",), "rig": ("servo",)}
LINKS = {"ZeroMQ": (zeromq_echo, ()), "a pty": (pty_echo, ("--serial",))}


def demo(*words):
    """With learning and telemetry on, and progress going to a pipe."""
    with tempfile.TemporaryDirectory() as folder:
        return summary_of("demo", *words, "--no-save", "--telemetry", f"ipc://{folder}/telemetry")


def trips_of(summary):
    """Every round trip of a run, as its histogram has them."""
    bins = summary["histograms"]["round_trip"]
    return np.repeat(bins["us"], bins["counts"])


def pooled(rounds, *percents):
    """Of all rounds together.

    One round's p99 depends on whether its ticks happen to fall on the kernel's timer interrupts.
    """
    return np.percentile(np.concatenate(rounds), percents)


def _ours(*words):
    return lambda count, rate: trips_of(demo(*words, "--steps", count, "--rate", rate))


def _take_turns(sheet, title, entrants, rounds):
    """The first is the yardstick. Returns each one's ratios to it."""
    trips = [[run(TICKS, RATE) for run in entrants.values()] for _ in range(rounds)]
    figures = np.array([pooled(own, 50, 99) for own in zip(*trips, strict=True)])
    sheet.table(f"Round trip at {RATE:,} Hz {title}, µs", "", "p50", "p99", "Ratios to the first")
    for name, own in zip(entrants, figures, strict=True):
        sheet.row(name, *own, tuple(own / figures[0]))
    return dict(zip(entrants, figures / figures[0], strict=True))


def against_peers(sheet):
    for link, (echo, flags) in LINKS.items():
        ours = {name: _ours(*words, *flags) for name, words in MAIN_LEARNERS.items()}
        tuned = partial(round_trips, partial(echo, tuned=True))
        entrants = {"bare echo": partial(round_trips, echo), **ours, "tuned echo": tuned}
        ratios = _take_turns(sheet, f"over {link}", entrants, ROUNDS)
        for name in ours:
            sheet.target(f"{name} over {link}: median round trip, in echoes", ratios[name][0], "at most", 1.3)
            sheet.target(f"{name} over {link}: p99 round trip, in echoes", ratios[name][1], "at most", 2)
    blocking = {
        "dm_env_rpc": dm_env_rpc_step,
        "Gymnasium AsyncVectorEnv": async_vector_step,
        "bare pyzmq echo that blocks": partial(round_trips, zeromq_echo, spin=False),
        **{
            f"{name}, --spin never": _ours(*words, "--spin", "never") for name, words in MAIN_LEARNERS.items()
        },
        "bayesian-sarsa": _ours(*SARSA),
    }
    ratios = _take_turns(sheet, "beside the peers that block", blocking, 3)
    sheet.target(
        "bayesian-sarsa: median round trip, in dm_env_rpc's", ratios["bayesian-sarsa"][0], "at most", 0.25
    )


def _both_links(*words):
    summaries = [demo(*words, "--rate", RATE, "--steps", TICKS, *link) for link in ((), ("--serial",))]
    return [
        cell
        for s in summaries
        for cell in ((s["round_trip_us"]["p50"], s["round_trip_us"]["p99"]), 100 * s["missed"] / s["ticks"])
    ]


def every_learner(sheet):
    links = "ZeroMQ p50 / p99", "% missed", "pty p50 / p99", "% missed"
    sheet.table(f"Every learner over both links at {RATE:,} Hz, round trip in µs", "Learner", "Plant", *links)
    for name in LEARNERS:
        sizes = [n for n in (2, 6) if not learner_class(name).objection(plants.Wander(n).spec)]
        for n in sizes:
            sheet.row(
                name, f"{n} dimensions", *_both_links(f"{plants.__file__}:wander{n}", "--learner", name)
            )
        if not sizes or name == "ktd-q":
            task = "servo" if name == "rig" else "mini-maze"
            sheet.row(name, task, *_both_links(task, "--learner", name))
    with tempfile.TemporaryDirectory() as folder:
        for n, points in ((2, 100), (4, 500), (2, 2000), (6, 2000)):
            save_learner(plants.full_sarsa(n, points), path := Path(folder, "full"))
            cells = _both_links(f"{plants.__file__}:wander{n}", "--init-from", path)
            sheet.row(f"bayesian-sarsa, {points:,} points", f"{n} dimensions", *cells)


def measure(sheet):
    against_peers(sheet)
    every_learner(sheet)
