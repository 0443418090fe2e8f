"""Starting from what the user has: a weak PID, a log of it, or a run whose reward has changed."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.rigs import goal, pids
from benchmarks.rigs.running import ERROR, STOPS, play, ratio, task, with_interval
from benchmarks.rigs.tracking import TRACKING
from controller import load_learner
from controller.runtime.agent import make_agent
from controller.runtime.reward import HostReward
from controller.trials.trial import Bench, Trial
from tests.helpers import inline, pid_flag
from tests.logs.pid_log import write_pid_log

WEAK = 1 / 3
"""The share of the tuned gains that the user's PID has."""
LOGGED, BEFORE_CHANGE = 5, 5
"""In episodes."""


def baseline(sheet, runner):
    for rig in TRACKING:
        name, ours = rig.__name__, runner.figures(rig, 8, baseline=pid_flag(rig, WEAK))[0]
        weak, tuned = (pids.figures(rig, 8, runner.seeds, share) for share in (WEAK, 1.0))
        extra = ours[..., STOPS].sum() - weak[..., STOPS].sum()
        sheet.target(f"{name} from a weak PID: more end stops than it", extra, "at most", 0)
        worst = (ours[..., ERROR] / weak[..., ERROR]).max()
        sheet.target(f"{name} from a weak PID: worst episode's error, to its", worst, "at most", 1.3)
        what, late = f"{name} from a weak PID: error in episodes 4 to 8, to the tuned", (ours, tuned, 4, 8)
        sheet.target(what, ratio(*late), "at most", 1.1, with_interval(*late))


def _after_log(rig, seed):
    with tempfile.TemporaryDirectory() as folder:
        log, saved = Path(folder) / "pid.csv", Path(folder) / "saved"
        write_pid_log(log, rig(), LOGGED, 1000 + seed)
        inline("replay", log, "--plant", task(rig), "--checkpoint", saved, "--seed", seed)
        return play(Bench(Trial(task(rig), seed=seed), make_agent(load_learner(saved))), 1)


def logs(sheet, runner):
    for rig in TRACKING:
        ours, weak = np.array(runner.each_seed(_after_log, rig)), pids.figures(rig, 1, runner.seeds, WEAK)
        what = f"{rig.__name__} after a log of a weak PID: first episode's error, to its"
        sheet.target(what, ratio(ours, weak, 1, 1), "under", 1, with_interval(ours, weak))
        sheet.target(f"{what}, on the worst seed", (ours[..., ERROR] / weak[..., ERROR]).max(), "under", 1)


def _second_return(rig, changed, seed):
    bench = Bench(Trial(task(rig), seed=seed, reward=None if changed else goal.__file__))
    play(bench, BEFORE_CHANGE)
    if changed:
        bench.loop.goal.reward = HostReward(goal.__file__)
        bench.learner.rescore(bench.loop.goal.reward)
    play(bench, 2)
    return bench.close()["episodes"][-1]["return"]


def new_reward(sheet, runner):
    for rig in TRACKING:
        changed, always = (
            np.reshape(runner.each_seed(_second_return, rig, way), (-1, 1, 1)) for way in (True, False)
        )
        what = f"{rig.__name__}: cost of the second episode with a new reward, to a run that always had it"
        sheet.target(what, ratio(changed, always, 1, 1), "at most", 1.1, with_interval(changed, always))
