"""What a run begins with: a new learner, or a saved one that is fitted to the plant and the reward."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from controller.learners import default_learner, make_learner
from controller.learners.base import Learner
from controller.runtime.options import RunOptions
from controller.runtime.reward import HostReward, with_host_reward
from controller.storage.checkpoint import Arrays, Checkpoint, copy_of
from controller.storage.history import Best, History, RewardId
from protocol.errors import TickwiseError, UsageError
from protocol.messages import Hello
from protocol.text import pace

INSIST = "a policy is wrong at another step time, so set the plant's rate, or insist with --any-rate"

Say = Callable[[str], None]


class Start(NamedTuple):
    learner: Learner
    history: History
    best: Arrays | None
    mode: str


def begin_anew(o: RunOptions, hello: Hello, reward: HostReward | None, say: Say) -> Start:
    spec = with_host_reward(hello.spec()) if reward else hello.spec()
    if not o.learner:
        say("chose {}, since {}".format(*default_learner(spec)))
    learner = make_learner(spec, o.learner, o.settings, o.seed)
    history = History(reward=reward.identity(spec) if reward else RewardId())
    return Start(learner, history.on_plant(hello, o.link), None, "learning")


def go_on(
    o: RunOptions, hello: Hello, reward: HostReward | None, say: Say, saved: Checkpoint, resumes: bool
) -> Start:
    was = saved.history
    saved, history = saved.fitted_to(hello.spec(), o.learner), was.on_plant(hello, o.link)
    if (difference := was.other_step(hello)) and not o.any_rate:
        raise TickwiseError(f"{saved.name} does not fit this plant, which has {difference}; {INSIST}")
    say(f"going on from {saved.name}, after {was.ticks:,} steps and {was.episodes:,} episodes")
    same_plant = (was.plant_name, was.rate_hz) == (history.plant_name, history.rate_hz)
    if was.link and not (same_plant and was.link == o.link):
        say(f"it was learned on {was.plant_name} at {was.link}, {pace(was.rate_hz)}")
    if o.frozen or not (resumes or same_plant):  # Returns from a simulator are no yardstick for a rig.
        history = replace(history, recent=(), best=None)
    if o.frozen:
        return Start(saved.build(o.settings), history, None, "frozen-best" if o.best else "frozen")
    if was.reward.digest and not reward:
        raise UsageError(
            f"the steps in {saved.name} were scored by {was.reward.name}, and the plant's own rewards "
            "would be mixed in with those; give --reward again"
        )
    if reward and (identity := reward.identity(saved.spec)).digest != was.reward.digest:
        learner = _rescored(o, saved, reward, say, resumes)
        best, history = None, replace(history, reward=identity, recent=(), best=None)
    else:
        best, learner = saved.best_arrays(o.settings) if history.best else None, saved.build(o.settings)
    if not (best or history.recent):  # Nothing says how good it is, so it is the best until beaten.
        best, history = copy_of(learner), replace(history, best=Best(was.ticks, was.episodes))
    return Start(learner, history, best, "resumed")


def _rescored(o: RunOptions, saved: Checkpoint, reward: HostReward, say: Say, resumes: bool) -> Learner:
    """A checkpoint that is to be replaced is copied first, with its rewards and its best policy."""
    learner = replace(saved, spec=with_host_reward(saved.spec)).build(o.settings)
    say(f"the reward has changed, so the kept steps are scored again by {reward.name}")
    learner.rescore(reward)
    if resumes:
        path = Path(saved.name)
        copy = path.with_stem(f"{path.stem}-until-{saved.history.ticks}-{time.strftime('%Y%m%d-%H%M%S')}")
        shutil.copy2(path, copy)
        say(f"what was learned with the reward before is kept in {copy}")
    return learner
