"""Gymnasium's environments with real-valued actions: the default learner beside Stable-Baselines3's SAC."""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.stats import binom

from controller import make_learner
from sim_plant import load_task


class Goal(NamedTuple):
    figure: str
    steps: int
    """The most that a trial takes."""
    score: object
    """From a trial's episodes, as rows of (steps before it, its steps, its return), to the figure."""
    relation: str | None = None
    limit: float | None = None
    enough: float = math.inf
    """A trial ends with the first episode that has this return."""


def _first(episodes, least, figure):
    return next((figure(n, *row[:2]) for n, row in enumerate(episodes, 1) if row[2] >= least), math.inf)


def _steps_before_standing(episodes):
    return _first(episodes, 1000, lambda number, before, steps: before)


def _steps_to_9000(episodes):
    return _first(episodes, 9000, lambda number, before, steps: before + steps)


def _first_at_goal(episodes):
    return _first(episodes, 1, lambda number, *_: number)


def _last_ten(episodes):
    return np.mean([total for *_, total in episodes[-10:]])


GOALS = {
    "Pendulum-v1": Goal(
        "return in episodes 3 to 7", 1400, lambda e: np.mean([row[2] for row in e[2:7]]), "at least", -250
    ),
    "InvertedPendulum-v5": Goal(
        "steps before a whole episode", 3000, _steps_before_standing, "at most", 2000, 1000
    ),
    "InvertedDoublePendulum-v5": Goal(
        "steps to a return of 9,000",
        10_000,
        _steps_to_9000,
        "at most",
        10_000,
        9000,
    ),
    "Reacher-v5": Goal("return in the last 10 episodes of 5,000 steps", 5000, _last_ten, "at least", -6),
    "MountainCarContinuous-v0": Goal(
        "first episode to reach the goal", 9990, _first_at_goal, "at most", 10, 1
    ),
    "LunarLanderContinuous-v3": Goal("return in the last 10 episodes of 10,000 steps", 10_000, _last_ten),
}


def _rows(lengths, returns):
    return list(zip(np.cumsum([0, *lengths]).tolist(), lengths, returns, strict=False))


def _ours(name, seed):
    goal, env = GOALS[name], gym.wrappers.RecordEpisodeStatistics(gym.make(name), buffer_length=10**6)
    learner = make_learner(load_task(f"gym:{name}").spec, seed=seed)
    action = learner.act(env.reset(seed=seed)[0])
    for _ in range(goal.steps):
        state, reward, terminated, truncated, _ = env.step(np.array(action, np.float32))
        action = learner.step(state, reward, terminated, truncated)
        if terminated or truncated:
            if env.return_queue[-1] >= goal.enough:
                break
            action = learner.act(env.reset()[0])
    return goal.score(_rows(env.length_queue, env.return_queue))


def _sac(name, seed):
    """With its defaults, on one thread."""
    import torch
    from stable_baselines3 import SAC
    from stable_baselines3.common.monitor import Monitor

    torch.set_num_threads(1)
    goal, env = GOALS[name], Monitor(gym.make(name))
    returns = env.get_episode_rewards()
    SAC("MlpPolicy", env, seed=seed).learn(
        goal.steps, lambda *_: max(returns, default=-math.inf) < goal.enough
    )
    return goal.score(_rows(env.get_episode_lengths(), returns))


def _table(sheet, runner, title, trial):
    sheet.table(title, "Environment", "Figure", "Median", "Least / most", "Its interval")
    for name, goal in GOALS.items():
        scores = np.sort(np.array(runner.each_seed(trial, name), float))
        beyond = int(max(binom.ppf(0.025, len(scores), 0.5) - 1, 0))  # At least 95%, from six trials up.
        sheet.row(
            name,
            goal.figure,
            np.median(scores),
            (scores[0], scores[-1]),
            (scores[beyond], scores[-1 - beyond]),
        )
        yield name, goal, np.median(scores)


def gymnasium(sheet, runner):
    for name, goal, median in _table(sheet, runner, "Gymnasium: the rig learner", _ours):
        if goal.relation:
            sheet.target(f"{name}: {goal.figure}", median, goal.relation, goal.limit)


def sac(sheet, runner):
    list(_table(sheet, runner, "Gymnasium: SAC", _sac))
