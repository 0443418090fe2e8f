"""Exported policies on the emulated boards: `python -m benchmarks.exports`. It exits 1 if a target is missed.

Each seed learns in a simulation, and is exported with no flags. Times are the emulated Uno's own, so a busy
computer changes none of them.
"""

import argparse
import contextlib
import io
import re
import statistics
import sys
import tempfile
from pathlib import Path

from controller import cli, make_learner
from controller.storage.checkpoint import save_learner
from controller.storage.history import History
from firmware_stub import in_the_loop, launch
from firmware_stub.build import LIBRARY, Options, build
from firmware_stub.sketch import build_sketch
from sim_plant import load_task

MOST_FLASH, MOST_MICROS, MOST_LOSS = 10_000, 4000, 1.05
SERVO_EPISODES, TEST_SEED = 4, 1000
NO_POLICY = """
#define POLICY_DIMENSIONS 2
#define POLICY_DRIVES 1
typedef char policy_memory;
#define policy_reset(memory) (void)memory
#define policy_step(memory, state, drive) (void)memory
"""


def exported(task, episodes, seed, folder):
    """The learner. Its header is left in the folder."""
    plant = load_task(task)
    learner = make_learner(plant.spec, seed=seed)
    for episode in range(episodes):
        action, over = learner.act(plant.reset(seed=None if episode else seed)[0]), False
        while not over:
            state, reward, *ending, _ = plant.step(action)
            action, over = learner.step(state, reward, *ending), any(ending)
    save_learner(learner, folder / "saved", History(step_seconds=plant.step_seconds))
    with contextlib.redirect_stdout(io.StringIO()):
        cli.dispatch(cli.parse(["export", str(folder / "saved"), "-o", str(folder / "exported.h")]))
    return learner


def own_episodes(learner, task, count):
    """Of the learner's greedy policy: each episode's states and return."""
    plant = load_task(task)
    for episode in range(count):
        learner.end_episode()
        states, earned, over = [plant.reset(seed=None if episode else TEST_SEED)[0]], 0.0, False
        while not over:
            state, reward, *ending, _ = plant.step(learner.greedy(states[-1]))
            states, earned, over = [*states, state], earned + reward, any(ending)
        yield states, earned


def relayed(board, header):
    return build(board, header.parent, Options(baud=in_the_loop.BAUD, policy=header, relay=True))


def one_episode(image, task, folder):
    (episode,) = in_the_loop.episodes(image, folder / "port", load_task(task), 1, TEST_SEED)
    return episode


def alone(image, folder, count):
    """The steps and the return of the episodes that a board prints."""
    with launch.attached(image, folder / "port") as (_, read):
        text = b""
        while text.count(b"\n") < count:
            text += read()
    return [(int(steps), float(earned)) for steps, earned in re.findall(rb"(\d+) steps.*? of (\S+);", text)]


def servo_sketch(folder, setpoints):
    """The Servo example at 200 Hz, with the setpoints that the learner meets."""
    text = (LIBRARY / "examples/Servo/Servo.ino").read_text()
    for old, new in [
        ("% 100 == 0 && tick() < 200", "% 200 == 0 && tick() < 400"),
        ('"servo", 100, 200', '"servo", 200, 400'),
        ("random(-2000, 2001) / 1000.0f", f"AIMS[drawn++ % {len(setpoints)}]"),
        (
            "volatile long",
            f"const float AIMS[] = {{{str(setpoints)[1:-1]}}};\nunsigned drawn;\nvolatile long",
        ),
    ]:
        assert old in text
        text = text.replace(old, new)
    (folder / "Servo").mkdir(exist_ok=True)
    (folder / "Servo/Servo.ino").write_text(text)
    return folder / "Servo"


def servo(seed, folder):
    own = list(own_episodes(exported("servo", 10, seed, folder), "servo", SERVO_EPISODES))
    (folder / "none.h").write_text(NO_POLICY)
    empty, image = (relayed("uno", folder / name) for name in ("none.h", "exported.h"))
    flash = image.sizes["the whole image"][0] - empty.sizes["the whole image"][0]
    micros = one_episode(image, "servo", folder).slowest_us
    sketch = servo_sketch(folder, [float(states[at][1]) for states, _ in own for at in (0, -1)])
    board = alone(build_sketch(sketch, folder, folder / "exported.h"), folder, SERVO_EPISODES)
    ratio = sum(earned for _, earned in board) / sum(earned for _, earned in own)
    met = flash <= MOST_FLASH and micros <= MOST_MICROS and ratio <= MOST_LOSS
    return met, {"bytes of flash": flash, "µs a choice": micros, "times the learner's error": ratio}


def furuta(seed, folder):
    exported("furuta", 12, seed, folder)
    figures = {
        f"settled error on the {board}": one_episode(
            relayed(board, folder / "exported.h"), "furuta", folder
        ).figures.settled_error
        for board in ("cortex-m", "uno")
    }
    return figures["settled error on the cortex-m"] < load_task("furuta").held_below, figures


def mountain_car(seed, folder):
    ((states, _),) = own_episodes(exported("mountain-car", 20, seed, folder), "mountain-car", 1)
    ((steps, _),) = alone(build("uno", folder, Options(policy=folder / "exported.h")), folder, 1)
    micros = one_episode(relayed("uno", folder / "exported.h"), "mountain-car", folder).slowest_us
    ratio = steps / (len(states) - 1)
    figures = {"steps": steps, "µs a choice": micros, "times the learner's steps": ratio}
    return ratio <= MOST_LOSS and micros < 1e6 * load_task("mountain-car").step_seconds, figures


CASES = {"servo": servo, "furuta": furuta, "mountain-car": mountain_car}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="(all)")
    parser.add_argument("--seeds", type=int, default=10, help="(%(default)s)")
    args, missed = parser.parse_args(), 0
    for name in args.case or CASES:
        results = []
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as folder:
                met, figures = CASES[name](seed, Path(folder))
            results.append(figures)
            missed += not met
            text = ", ".join(f"{value:.4g} {what}" for what, value in figures.items())
            print(f"{name}, seed {seed}: {text}: {'met' if met else 'NOT MET'}", flush=True)
        for what in results[0]:
            values = [figures[what] for figures in results]
            print(f"  {what}: {statistics.fmean(values):.4g} on average, and at most {max(values):.4g}")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
