"""Trials: the control loop against a plant in the same process, in lockstep."""

import math
import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from typing import Any

from controller.children import exit_with_parent
from controller.journal import Journal
from controller.learners import make_learner
from controller.loop import ControlLoop
from controller.pilot import Pilot
from controller.summary import Summary, counters, summarise
from controller.tally import Tally
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from sim_plant.faults import Faults
from sim_plant.local import LocalLink
from sim_plant.tasks import TaskOptions, load_task

_ROWS = 4096


@dataclass(frozen=True)
class Trial:
    """It equals a lockstep run in which both the plant and the learner have this seed."""

    task: str
    learner: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    episodes: int | None = None
    steps: int | None = None
    options: TaskOptions = field(default_factory=TaskOptions)
    faults: Faults = field(default_factory=Faults)


class Bench:
    """A trial that is set up: `loop.run` moves it on, as often as wanted, and `close` sums it up."""

    def __init__(self, trial: Trial) -> None:
        self.link = LocalLink(load_task(trial.task, trial.options), trial.seed, trial.faults)
        connection = Connection(self.link, spin="never")
        spec = connection.greet().spec()
        if trial.episodes and not spec.episodic:
            raise UsageError(f"{spec.name} has no episodes; give --steps in place of --episodes")
        self.learner = make_learner(spec, trial.learner, trial.settings, trial.seed)
        self._journal = Journal(spec.dimensions, bytearray(Journal.bytes_for(spec.dimensions, _ROWS)))
        self._tally = Tally(spec.episodic, None)
        self.loop = ControlLoop(connection, Pilot(self.learner), self._journal, self._chores)

    def _chores(self) -> None:
        if self._journal.count == _ROWS:
            self._count_rows()
        if (connection := self.loop.connection).invalid:  # Nothing but the plant itself can be at fault.
            raise TickwiseError(
                f"after {self.loop.ticks:,} steps of {self.link.name}, {connection.last_invalid}"
            )

    def _count_rows(self) -> None:
        self._tally.add(self._journal.rows(0, self._journal.count))
        self._journal.count = 0

    def close(self) -> Summary:
        self.link.close()
        self._count_rows()
        return summarise(self.learner, self._tally.close(), counters(self.loop))


def run_trial(trial: Trial) -> Summary:
    """With no limit given, it is 100 episodes, or 10,000 steps on a plant with no episodes."""
    bench = Bench(trial)
    if trial.episodes or trial.steps:
        bench.loop.run(trial.episodes or math.inf, trial.steps or math.inf)
    else:
        bench.loop.run(*((100, math.inf) if bench.learner.spec.episodic else (math.inf, 10_000)))
    return bench.close()


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # What a user's plant prints must not land among the results.
    exit_with_parent()


def run_trials(trials: Sequence[Trial], jobs: int | None = None) -> Iterator[Summary]:
    """Each trial's summary, in order, worked out on `jobs` cores or on all of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (jobs := min(jobs or cores, len(trials))) <= 1:
        yield from map(run_trial, trials)
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            yield from pool.map(run_trial, trials)
        except BrokenProcessPool:
            raise TickwiseError("a trial's process died; rerun with --jobs 1 to see why") from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise
