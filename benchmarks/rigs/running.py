"""Trials of the default learner, with no flags, and the statistics that the tables show."""

import inspect
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from controller.trials.trial import Bench, Trial
from sim_plant.faults import Faults

ERROR, SETTLED, TRAVEL, STOPS = range(4)


@dataclass(frozen=True)
class Runner:
    seeds: range
    jobs: int | None

    def each_seed(self, function, *arguments):
        """`function(*arguments, seed)` for each seed."""
        with ProcessPoolExecutor(self.jobs) as pool:
            return [job.result() for job in [pool.submit(function, *arguments, seed) for seed in self.seeds]]

    def figures(self, rig, episodes, **options):
        """As [seed, episode, figure], with the median seconds of processor time that a trial took."""
        figures, seconds = zip(*self.each_seed(_trial, rig, episodes, options), strict=True)
        return np.array(figures), float(np.median(seconds))


def task(rig):
    return f"{inspect.getfile(rig)}:{rig.__name__}"


def play(bench, episodes):
    """The figures of each of the next few episodes."""
    figures = []
    for _ in range(episodes):
        bench.loop.run(episodes=bench.loop.episodes + 1)
        figures.append(bench.plant.figures())
    return figures


def _trial(rig, episodes, options, seed):
    bench = Bench(
        Trial(task(rig), seed=seed, faults=Faults(delay_ticks=getattr(rig, "delay_ticks", 0)), **options)
    )
    began = time.process_time()
    return play(bench, episodes), time.process_time() - began


def ratio(ours, theirs, first, last, figure=ERROR):
    """Of the means over seeds and over the episodes from `first` to `last`, counted from 1."""
    return float(ours[:, first - 1 : last, figure].mean() / theirs[:, first - 1 : last, figure].mean())


def with_interval(ours, theirs, first=1, last=1, figure=ERROR):
    """A ratio, with its 95% bootstrap interval over seeds."""
    picks = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    ratios = [ratio(ours[pick], theirs[pick], first, last, figure) for pick in picks]
    low, high = np.percentile(ratios, [2.5, 97.5])
    return f"{ratio(ours, theirs, first, last, figure):.2f} ({low:.2f} to {high:.2f})"
