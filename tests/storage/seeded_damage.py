"""Open files with seeded damage and valid checksums, under a cap on memory. A crash ends this process.

python -m tests.storage.seeded_damage FOLDER ROUNDS FILE...
"""

import functools
import random
import resource
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from controller.runtime.agent import make_agent
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.storage.replay import replay
from controller.trials.trial import Bench, Trial
from protocol.errors import TickwiseError
from sim_plant import load_task
from tests.storage.editing import edit_checkpoint, edit_recording, npy

SPARE_BYTES, MOST_SECONDS = 300_000_000, 10
WILD = [-1, 0, 255, 65_535, 10**6, 2**31 - 1, -(2**40), 2**62, np.nan, np.inf, 0.5]
ODD = [*WILD, 10**400, None, True, "\x1b[2J", [], {}, [[1e308]], "x" * 5000]


def damage_header(rng, header):
    while isinstance(
        value := header[key := rng.choice(list(header) if isinstance(header, dict) else range(len(header)))],
        dict | list,
    ):
        if not value or rng.random() < 0.1:
            break
        header = value
    if rng.random() < 0.1:
        del header[key]
    else:
        header[key] = rng.choice(ODD)


def damage_number(rng, array):
    while array.dtype.names:
        array = array[rng.choice(array.dtype.names)]
    if array.size:
        with np.errstate(all="ignore"):
            array.flat[rng.choice([0, rng.randrange(array.size)])] = np.array(rng.choice(WILD)).astype(
                array.dtype
            )


def damage_checkpoint(rng, header, arrays):
    array = arrays[name := rng.choice(list(arrays))]
    rng.choice(
        [
            *[lambda: damage_header(rng, header)] * 3,
            *[lambda: damage_number(rng, array)] * 5,
            lambda: arrays.pop(name),
            lambda: arrays.update({name: np.atleast_1d(array)[: rng.randrange(3)]}),
            lambda: arrays.update({name: np.concatenate([np.atleast_1d(array)] * 2)}),
            lambda: arrays.update({name: np.zeros(array.shape, rng.choice(["u1", "c16", "U3", ">f8"]))}),
            lambda: arrays.update({name: npy(array).replace(b"'shape': (", b"'shape': (9999999999")}),
        ]
    )()


def damage_recording(rng, header, arrays, rows):
    damage_number(rng, rows) if rng.random() < 0.7 else damage_checkpoint(rng, header, arrays)


def use(path, task):
    """What opens must go on learning."""
    if path.suffix == ".ticks":
        replay(Recording(path))
        return
    saved = Checkpoint.read(path)
    saved.best_arrays()
    learner = saved.fitted_to(load_task(task).spec, None).build()
    Bench(Trial(task), make_agent(learner, delay=saved.history.delay_ticks)).loop.run(steps=30)


def task_of(source):
    return (Recording(source).start if source.suffix == ".ticks" else Checkpoint.read(source)).spec.name


def main(folder, rounds, *sources):
    outcomes = Counter()
    for source in map(Path, sources):  # Compiles or loads every learner, before the cap.
        use(source, task_of(source))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)
    for source in map(Path, sources):
        for seed in range(int(rounds)):
            print(source, seed, flush=True)
            rng, path = (
                random.Random(f"{source.name} {seed}"),
                Path(shutil.copy(source, f"{folder}/damaged{source.suffix}")),
            )
            edit, damage = (
                (edit_recording, damage_recording)
                if path.suffix == ".ticks"
                else (edit_checkpoint, damage_checkpoint)
            )
            edit(path, functools.partial(damage, rng))
            began = time.process_time()
            try:
                use(path, task_of(source))
                outcomes["opened"] += 1
            except TickwiseError as error:
                assert path.name in str(error) and str(error).isprintable() and len(str(error)) < 700, ascii(
                    error
                )
                outcomes["refused"] += 1
            assert time.process_time() - began < MOST_SECONDS
    print(outcomes["opened"], outcomes["refused"])


if __name__ == "__main__":
    main(*sys.argv[1:])
