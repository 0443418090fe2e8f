"""How few real steps the default learner needs, against its targets. Every run is `controller trials`.

python -m benchmarks.learning [--jobs N] [--most-trials N] [papers | poster | gym | units | bench]...
"""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.speed.sheet import Sheet
from sim_plant.tasks import TaskOptions, load_task
from sim_plant.tasks.mountain_car import MountainCar
from tests.helpers import command

EXAMPLES = Path(__file__).parent.parent / "examples"

# For each bench plant: its levels, and a linear feedback rule to stand for the best policy. The rule is
# round(middle + gains · (state - target)), with gains from a random search on the plant's true equations.
BENCH = {
    "maglev.py:Maglev": (None, 1, (6.1, 0.099, -0.0081), (10, 0, 600)),
    "crane.py:Crane": (None, 1, (-37, -24, 0.9, 0.008), (0.9, 0, 0, 0)),
    "air_tube.py:AirTube": (4, 1.75, (-0.47, -0.11, -0.0024), (65, 0, 3750)),
}


class MillimetreCar(MountainCar):
    """Mountain car with its position in millimetres, and a thousand times the reward."""

    spec = replace(MountainCar.spec, name="mm", low=(-1200, -0.07), high=(500, 0.07), reward_range=(-1000, 0))

    def reset(self, *, seed=None):
        (position, velocity), extras = super().reset(seed=seed)
        return (1000 * position, velocity), extras

    def step(self, action):
        (position, velocity), reward, *rest = super().step(action)
        return (1000 * position, velocity), 1000 * reward, *rest


@cache
def trials(task, flags):
    flags = re.sub(r"(?<=--trials )\d+", lambda count: str(min(int(count[0]), MOST_TRIALS)), flags)
    words = command("controller", "trials", task, *flags.split(), *JOBS, "--json")
    return json.loads(subprocess.check_output(words))


def episodes(task, flags="--trials 30 --episodes 100", key="return"):
    """As [trial, episode]."""
    return np.array([[episode[key] for episode in trial["episodes"]] for trial in trials(task, flags)], float)


def regret(returns, best):
    return (best - returns).sum(axis=1)


def papers(sheet):
    car, puddles = episodes("mountain-car"), episodes("puddle-world")
    sheet.mean_target("mountain car: regret", regret(car, -102), "at most", 1000)
    sheet.mean_target("puddle world: regret", regret(puddles, -31.1), "at most", 1400)
    steps = episodes("mountain-car", key="steps")[:, 90:].mean(axis=1)
    sheet.mean_target("mountain car: steps in episodes 91 to 100", steps, "at most", 106)
    late = puddles[:, 90:].mean(axis=1)
    sheet.mean_target("puddle world: return in episodes 91 to 100", late, "at least", -33.5)


def poster(sheet):
    for task, steps, least in (
        ("loop", 1000, 385),
        ("grid5", 2000, 205),
        ("grid10", 5000, 200),
        ("mini-maze", 5000, 600),
    ):
        totals = [trial["total_reward"] for trial in trials(task, f"--trials 30 --steps {steps}")]
        sheet.mean_target(f"{task}: total reward in {steps:,} steps", totals, "at least", least)


def optimum(name):
    """The best mean return within the time limit, by dynamic programming on the environment's own table."""
    env = gym.make(name)
    table, values = env.unwrapped.P, np.zeros(env.observation_space.n)
    for _ in range(env.spec.max_episode_steps):
        values = [
            max(sum(p * (r + (not ended) * values[to]) for p, to, r, ended in way) for way in ways.values())
            for _, ways in sorted(table.items())
        ]
    return env.unwrapped.initial_state_distrib @ values


def gymnasium(sheet):
    for name, flags, least in (
        ("MountainCar-v0", "", -115),
        ("CartPole-v1", "--bounds 1=-3:3 --bounds 3=-3.5:3.5", 450),
        ("Acrobot-v1", "", -120),
        ("CliffWalking-v1", "", -13),
        ("Pendulum-v1", "--levels 3", -250),
    ):
        late = episodes(f"gym:{name}", f"--trials 10 --episodes 100 {flags}")[:, 80:].mean(axis=1)
        sheet.mean_target(f"{name}: return in episodes 81 to 100", late, "at least", least)
    for name in (max(name for name in gym.registry if name.startswith("Taxi-")), "FrozenLake8x8-v1"):
        runs = trials(f"gym:{name}", "--trials 10 --steps 50000")
        late = np.mean([[episode["return"] for episode in run["episodes"][-100:]] for run in runs], axis=1)
        what = f"{name}: return in the last 100 episodes of 50,000 steps"
        sheet.mean_target(what, late, "at least", 0.9 * optimum(name))


def units(sheet):
    plain, scaled = episodes("mountain-car"), episodes(f"{__file__}:MillimetreCar") / 1000
    change = 100 * abs(regret(scaled, -102).mean() / regret(plain, -102).mean() - 1)
    sheet.target("mountain car in other units: change in regret, %", change, "at most", 20)
    prompt = episodes("mountain-car", key="steps")[:, 90:].mean()
    late = episodes("mountain-car", "--trials 30 --episodes 100 --delay-ticks 2", "steps")[:, 90:].mean()
    sheet.target("mountain car two ticks late: extra steps, %", 100 * (late / prompt - 1), "at most", 5)


def mean_return(plant, policy, count=100):
    total = 0.0
    for seed in range(count):
        state, over = plant.reset(seed=seed)[0], False
        while not over:
            state, reward, terminated, truncated, _ = plant.step(policy(state))
            total, over = total + reward, terminated or truncated
    return total / count


def bench_plant(sheet, name, levels, middle, gains, target):
    task, rng = str(EXAMPLES / name), np.random.default_rng(0)
    plant = load_task(task, TaskOptions(levels=levels))
    top = plant.spec.actions - 1
    worst = mean_return(plant, lambda state: int(rng.integers(top + 1)))
    best = mean_return(plant, lambda s: min(max(round(middle + np.subtract(s, target) @ gains), 0), top))
    late = episodes(task, "--trials 30 --episodes 40" + f" --levels {levels}" * bool(levels))[:, 30:]
    shares = 100 * (late.mean(axis=1) - worst) / (best - worst)
    sheet.row(name, worst, best, late.mean(), shares.min())
    sheet.mean_target(f"{name}: % of the way from random in episodes 31 to 40", shares, "at least", 90)


def bench(sheet):
    sheet.table("Bench plants", "Plant", "Random", "Feedback rule", "Episodes 31 to 40", "Worst trial, %")
    for name, rule in BENCH.items():
        bench_plant(sheet, name, *rule)


PARTS = {"papers": papers, "poster": poster, "gym": gymnasium, "units": units, "bench": bench}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--jobs", help="how many cores to use; all by default")
    parser.add_argument("--most-trials", type=int, default=30, help="for a quicker run (%(default)s)")
    arguments, sheet = parser.parse_args(), Sheet()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    JOBS = ("--jobs", arguments.jobs) if arguments.jobs else ()
    MOST_TRIALS = arguments.most_trials
    for part in arguments.parts:
        PARTS[part](sheet)
    sys.exit(not sheet.close())
