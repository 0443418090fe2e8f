"""What it costs to save, to be watched, to wait, and to start."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import plants
from benchmarks.speed.links import RATE, SARSA, demo, pooled, trips_of
from controller import save_learner
from controller.runtime.demo import free_address
from protocol.links import open_link
from protocol.messages import FIRST, Action, Hello, Open, Run, State, decode, encode
from sim_plant import load_task
from tests.helpers import Background, children_of, command, controller, cpu_seconds, summary_of

ROUNDS, TICKS = 11, 4500
TELLS_WHEN_SAFE = """
import pathlib, time
from sim_plant.tasks.rigs import Servo

class Rig(Servo):
    steps = 10**9

    def go_safe(self):
        pathlib.Path(__file__).with_name("safe").write_text(str(time.time()))
"""


def watched(sheet, folder):
    rounds = []
    for n in range(ROUNDS):
        words, address = ("demo", *SARSA, "--rate", RATE, "--steps", TICKS), free_address()
        bare = summary_of(*words, "--telemetry", "off")
        with contextlib.ExitStack() as stack:
            line = command("controller", "monitor", address, "--json")
            for _ in range(3):  # Their output is dropped, so that this process doesn't wake to read it.
                viewer = stack.enter_context(
                    subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
                )
                stack.callback(viewer.terminate)
                assert b"watching" in viewer.stderr.readline()
            files = "--checkpoint", folder / f"{n}.ckpt", "--record", folder / f"{n}.ticks"
            busy = summary_of(*words, "--telemetry", address, *files)
        rounds.append((bare, busy))
    sheet.table(f"Saving, recording and three viewers at {RATE:,} Hz", "", "p99 round trip, µs", "% missed")
    tails = []
    for title, runs in zip(("without", "with"), zip(*rounds, strict=True), strict=True):
        tails.extend(pooled([trips_of(s) for s in runs], 99))
        sheet.row(title, tails[-1], 100 * np.mean([s["missed"] / TICKS for s in runs]))
    change = 100 * (tails[1] / tails[0] - 1)
    sheet.target("saving, recording and three viewers: % on the p99 round trip", change, "under", 20)


def large_saves(sheet, folder):
    learner, path = plants.full_sarsa(4, 2000), folder / "large"
    arrays, copying, writing = learner.arrays(), [], []
    shadow = {name: array.copy() for name, array in arrays.items()}
    for _ in range(ROUNDS):
        began = time.perf_counter()
        for name, array in arrays.items():
            shadow[name][:] = array
        copying.append((copied := time.perf_counter()) - began)
        save_learner(learner, path)
        writing.append(time.perf_counter() - copied)
    words = f"{plants.__file__}:wander4", "--rate", RATE, "--steps", 10_000
    missed = [100 * demo(*words, flag, path)["missed"] / 10_000 for flag in ("--init-from", "--checkpoint")]
    header = "File, MB", "Copying in the loop's slack, ms", "Writing, in the worker, ms"
    sheet.table("A save at 2,000 points", *header, f"% missed at {RATE:,} Hz, without / with saving")
    sheet.row(path.stat().st_size / 1e6, np.median(copying) * 1e3, np.median(writing) * 1e3, tuple(missed))


def idling(sheet):
    words = "demo", "--rate", 50, "--telemetry", free_address()
    with Background("controller", *words).wait_for(" ticks") as run:
        plant, worker = children_of(run.process.pid)
        pids = run.process.pid, worker, plant
        before = np.array([cpu_seconds(pid) for pid in pids])
        time.sleep(10)
        shares = 10 * ([cpu_seconds(pid) for pid in pids] - before)
    sheet.table("% of a core at 50 Hz, with the default learner", "Control loop", "Worker", "Plant")
    sheet.row(*shares)
    sheet.target("at 50 Hz: % of a core, the busier side", max(shares[0] + shares[1], shares[2]), "under", 10)


def _first_action(words, folder):
    """Seconds from the command to its first action, as a plant that is already up sees it."""
    spec = load_task("mountain-car").spec
    with open_link(address := free_address(), listen=True) as link:
        began = time.perf_counter()
        files = "--checkpoint", folder / f"{began}", "--telemetry", free_address()
        with Background("controller", "run", "--link", address, *words, *files):
            while not isinstance(message := (payload := link.receive(1)) and decode(payload), Action):
                if isinstance(message, Open):
                    link.send(encode(Hello.of(spec, message.session, 0.01, 10)))
                elif isinstance(message, Run):
                    link.send(encode(State(message.session, 1, (0.0, 0.0), 0, 0, 0, FIRST, 0, 0)))
            return time.perf_counter() - began


def starting(sheet, folder):
    sheet.table("From the command to the first action, with a warm cache", "Learner", "Seconds")
    for name, words in (("the default", ()), ("bayesian-sarsa", SARSA)):
        sheet.row(name, seconds := np.median([_first_action(words, folder) for _ in range(5)]))
        sheet.target(f"{name}: seconds to the first action", seconds, "at most", 1.5)


def pausing(sheet, folder):
    (folder / "rig.py").write_text(TELLS_WHEN_SAFE)
    words, delays = ("demo", f"{folder}/rig.py:Rig", "--no-save", "--telemetry", "off"), []
    with Background("controller", *words).wait_for(" ticks") as run:
        for _ in range(10):
            began = time.time()
            for verb in ("pause", "resume"):
                controller("send", verb, "--to", run.process.pid)
                time.sleep(0.2)
            delays.append(1e3 * (float((folder / "safe").read_text()) - began))
    sheet.table("From launching `controller send pause` to go_safe(), ms", "Median", "Most")
    sheet.row(np.median(delays), max(delays))
    sheet.target("a pause: ms to go_safe(), at the most", max(delays), "at most", 100)


def measure(sheet):
    with tempfile.TemporaryDirectory() as name:
        watched(sheet, Path(name))
        large_saves(sheet, Path(name))
        idling(sheet)
        pausing(sheet, Path(name))
        starting(sheet, Path(name))
