"""The round trip from a state's sending to its action's arrival, as the plant times it."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed import plants
from benchmarks.speed.peers.echoes import pty_echo, zeromq_echo
from benchmarks.speed.peers.remote_environments import async_vector_step, dm_env_rpc_step
from controller import LEARNERS, save_learner
from controller.learners import learner_class
from controller.runtime.demo import free_address
from tests.helpers import summary_of

ROUNDS, TICKS, RATE = 5, 2000, 1000
SARSA = ("--learner", "bayesian-sarsa")


def demo(*words):
    """With learning and telemetry on, and progress going to a pipe."""
    return summary_of("demo", *words, "--no-save", "--telemetry", free_address())


def _ours(*words):
    def trips(count, rate):
        figures = demo(*SARSA, "--steps", count, f"--rate={rate}" if rate else "--lockstep", *words)[
            "round_trip_us"
        ]
        return figures["p50"], figures["p99"]

    return trips


def _peer(function):
    return lambda count, rate: tuple(np.percentile(function(count, rate), (50, 99)))


def against_peers(sheet):
    entrants = {
        "tickwise over ZeroMQ": _ours(),
        "bare pyzmq echo": _peer(zeromq_echo),
        "dm_env_rpc": _peer(dm_env_rpc_step),
        "Gymnasium AsyncVectorEnv": _peer(async_vector_step),
        "tickwise over a pty": _ours("--serial"),
        "bare pty echo": _peer(pty_echo),
    }
    rounds = np.array([[run(TICKS, RATE) for run in entrants.values()] for _ in range(ROUNDS)])
    sheet.table(f"Round trip at {RATE:,} Hz, µs", "", "p50", "p99")
    for name, figures in zip(entrants, np.median(rounds, axis=0), strict=True):
        sheet.row(name, *figures)
    for ours, theirs, limit in ((0, 1, 1.3), (0, 2, 0.25), (4, 5, 1.5)):
        what = f"median round trip: {list(entrants)[ours]} against {list(entrants)[theirs]}"
        sheet.target(what, float(np.median(rounds[:, ours, 0] / rounds[:, theirs, 0])), "at most", limit)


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
