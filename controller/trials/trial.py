"""Trials: the control loop against a plant in the same process, in lockstep."""

import math
import multiprocessing
import os
import random
import signal
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace
from typing import Any

from controller.children import exit_with_parent
from controller.display.compiling import CompileProgress
from controller.learners import make_learner
from controller.metrics.signals import Signals, predictions
from controller.metrics.summary import Summary, counters, given, summarise
from controller.metrics.tally import Tally
from controller.numerics import compile_progress
from controller.runtime.agent import Agent, make_agent
from controller.runtime.baseline import Baseline, advice_for
from controller.runtime.journal import Journal
from controller.runtime.loop import ControlLoop
from controller.runtime.options import check_episode_limit
from controller.runtime.reward import HostReward, with_host_reward
from controller.trials.evaluation import MOST_STEPS, STEP_SHARE, pauses, semi_greedy
from protocol.connection import Connection
from protocol.errors import TickwiseError
from sim_plant.faults import Faults
from sim_plant.local import LocalLink
from sim_plant.shutdown import always_finally
from sim_plant.tasks import TaskOptions, load_task
from sim_plant.tasks.grid import Grid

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
    evaluate: float | None = None
    """With this ε, learning pauses 100 times for an evaluation."""
    maps: bool = False
    """Whether the summary is to hold maps of what was learned, signals and predictions."""
    baseline: str | None = None
    reward: str | None = None


class Bench:
    """A trial that is set up: `loop.run` moves it on, as often as wanted, and `close` sums it up.

    With an `agent`, it drives that in place of a new learner.
    """

    def __init__(self, trial: Trial, agent: Agent | None = None) -> None:
        self.trial, self.plant = trial, load_task(trial.task, trial.options)
        self.link = LocalLink(self.plant, trial.seed, trial.faults)
        connection = Connection(self.link, spin="never")
        spec = (hello := connection.greet()).spec()
        check_episode_limit(trial.episodes, spec)
        self._step_seconds = hello.step_seconds or getattr(self.plant, "trial_step_seconds", None)
        self._baseline = Baseline(trial.baseline) if trial.baseline and not agent else None
        if not agent:
            spec = with_host_reward(spec) if trial.reward else spec
            learner = make_learner(spec, trial.learner, trial.settings, trial.seed)
            agent = make_agent(learner, baseline=advice_for(learner, self._baseline, self._step_seconds))
        self.learner = agent.learner
        self._journal = Journal(spec, bytearray(Journal.bytes_for(spec, _ROWS)))
        self._tally, self._signals = Tally(spec.episodic, None), Signals(spec, self._step_seconds)
        self.loop = ControlLoop(connection, agent, self._journal)
        self.loop.housekeeping = self._housekeeping
        self.loop.goal.reward = HostReward(trial.reward) if trial.reward else None

    def _housekeeping(self) -> None:
        if self._journal.count == _ROWS:
            self._count_rows()

    def _count_rows(self) -> None:
        for rows in self._journal.batches(0, self._journal.count, _ROWS):
            self._tally.add(rows)
            self._signals.add(rows)
        self._journal.count = 0

    def evaluate(self, epsilon: float, most_steps: int) -> dict[str, Any]:
        """One episode on a plant of its own, so that the trial goes on as if it had never paused."""
        seed = random.Random(f"{self.trial.seed} {self.loop.ticks}").getrandbits(32)
        advice = None if self.learner.learns else advice_for(self.learner, self._baseline, self._step_seconds)
        agent = semi_greedy(self.learner, epsilon, seed, self.loop.agent.delay, advice)
        other = Bench(replace(self.trial, seed=seed), agent)
        with other.link:
            other.loop.run(1, most_steps)
        other._count_rows()
        figures = other._tally.close()
        return {
            "tick": self.loop.ticks,
            "steps": other.loop.ticks,
            "return": figures["total_reward"],
            "terminated": any(episode["terminated"] for episode in figures["episodes"]),
        }

    def close(self) -> Summary:
        self._count_rows()
        trial = self.trial
        summary = summarise(self.learner, "learning", self._tally, counters(self.loop), trial.maps)
        if summary["maps"] and isinstance(self.plant, Grid):
            summary["maps"]["grid"] = self.plant.rows
        summary |= self._signals.close(traces=trial.maps)
        summary["predictions"] = predictions(self.learner, summary["signals"])
        conditions = {"slip": self.plant.slip if isinstance(self.plant, Grid) else None}
        return (
            summary
            | given(trial.baseline, trial.reward)
            | {
                "conditions": conditions
                | {"noise_share": trial.faults.noise, "delay": trial.faults.delay_ticks}
            }
        )


def run_trial(trial: Trial) -> Summary:
    """With no limit given, it is 100 episodes, 20 with drives, or 10,000 steps on a plant with none."""
    bench = Bench(trial)
    with always_finally(bench.link.close):
        evaluations = _play(bench)
    return bench.close() | {"evaluations": evaluations or None}


def _play(bench: Bench) -> list[dict[str, Any]]:
    trial = bench.trial
    episodes, steps = trial.episodes, trial.steps
    if not (episodes or steps):
        spec = bench.learner.spec
        episodes, steps = (20 if spec.drives else 100, None) if spec.episodic else (None, 10_000)
    evaluations = []
    if trial.evaluate is not None:
        for pause in pauses(steps or episodes or 0):
            bench.loop.run(*((episodes or math.inf, pause) if steps else (pause, math.inf)))
            evaluations.append(
                bench.evaluate(trial.evaluate, -(-steps // STEP_SHARE) if steps else MOST_STEPS)
            )
    bench.loop.run(episodes or math.inf, steps or math.inf)
    return evaluations


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # What a user's plant prints must not land among the results.
    exit_with_parent()
    compile_progress.listeners.append(CompileProgress(alone=False))


def run_trials(trials: Sequence[Trial], jobs: int | None = None) -> Generator[Summary, None, None]:
    """Each trial's summary, in order, worked out on `jobs` cores or on all of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if (jobs := min(jobs or cores, len(trials))) <= 1:
        yield from map(run_trial, trials)
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            # Not `pool.map`: it cancels what waits, and the pool then fails to clean up after a kill.
            for future in [pool.submit(run_trial, trial) for trial in trials]:
                yield future.result()
        except BrokenProcessPool:
            raise TickwiseError("a trial's process died; rerun with --jobs 1 to see why") from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()  # It leaves its plant safe first.
                worker.join(10)
                worker.kill()
            raise
