"""Training a new learner on a log."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from controller.display.counting import counted
from controller.learners import make_learner
from controller.logs.log import Log
from controller.metrics.responses import errors, setpoint_range
from controller.metrics.signals import Signals
from controller.metrics.summary import Summary
from controller.metrics.tally import Tally
from controller.numerics.memory import Array
from controller.runtime.agent import make_agent
from controller.runtime.goal import Goal
from controller.runtime.reward import HostReward, with_host_reward
from controller.storage.history import History, RewardId
from controller.storage.replay import Replayed, offline_summary, train
from protocol.controller_session import NO_REWARD
from protocol.errors import UsageError
from protocol.spec import Spec


def _paid_for_tracking(rows: Array, spec: Spec) -> Array:
    """With minus the mean error as their reward, each loop's as a share of its setpoint's range."""
    if not (spec.follows and spec.drives):
        raise UsageError(
            "the log has no reward; name its column with --column reward=TITLE, or give --reward"
        )
    rows, states = rows.copy(), rows["state"]
    shares = [errors(spec, states, *pair) / setpoint_range(spec, states, *pair) for pair in spec.follows]
    rows["reward"] = -np.abs(shares).mean(axis=0)
    rows["flags"] -= rows["flags"] & NO_REWARD
    return rows


def _as_logged(log: Log, step_seconds: float | None) -> tuple[Summary, Tally]:
    """The figures of whatever made the log. It has no times, and perhaps no returns."""
    tally, signals, rows = Tally(log.spec.episodic, None), Signals(log.spec, step_seconds), log.rows
    if not log.has_rewards:  # Then no reward was lost, and the best episode is that with the least error.
        rows = _paid_for_tracking(rows, log.spec) if log.spec.follows and log.spec.drives else rows.copy()
        rows["flags"] -= rows["flags"] & NO_REWARD
    tally.add(rows)
    signals.add(rows)
    figures, closed = tally.close(), signals.close()
    logged = {key: figures[key] for key in ("ticks", "lost", "cut", "total_reward", "episodes", "windows")}
    if not log.has_rewards:
        logged["total_reward"] = None
        for entry in (*logged["episodes"], *(logged["windows"] or ()), *(closed["signals"] or {}).values()):
            entry["return"] = None
    logged |= {"learner": "log", "plant": log.spec.as_json(), "settings": {}, "seed": 0, "mode": "learning"}
    return logged | {"rate_hz": None, "missed": None, "histograms": {}} | closed, tally


def learn_from(
    log: Log, step_seconds: float | None, name: str | None, settings: Mapping[str, Any], seed: int,
    reward: HostReward | None,
) -> Replayed:  # fmt: skip
    """As if it had watched the run. With no reward at all, it trains to follow the setpoints."""
    stands_in = not (reward or log.has_rewards)
    rows = _paid_for_tracking(log.rows, log.spec) if stands_in else log.rows
    spec = with_host_reward(log.spec) if reward else log.spec
    agent, goal = make_agent(make_learner(spec, name, settings, seed)), Goal(spec, reward)
    for batch in counted(np.array_split(rows, 100), 100, "hundredths of the log"):
        train(agent, goal, batch)
    agent.finish()
    if stands_in:  # The plant's own rewards may be on another scale, and must not be mixed with these.
        agent.learner.rescore(lambda *_: math.nan)
    (logged, tally), scored_by = (
        _as_logged(log, step_seconds),
        reward.identity(spec) if reward else RewardId(),
    )
    history = History(
        logged["ticks"],
        tally.whole_episodes,
        plant_name=spec.name,
        step_seconds=step_seconds,
        reward=scored_by,
    )
    summary = offline_summary(agent, tally, logged, scored_by.name)
    return Replayed(agent.learner, history, summary | {"overrides": None})
