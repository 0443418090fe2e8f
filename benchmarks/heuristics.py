"""What each of the planner's heuristics earns: the loss in mean return when it alone is taken out.

python -m benchmarks.heuristics [--seeds N] [HEURISTIC[+HEURISTIC]]...
"""

import argparse
import math
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from controller import make_learner
from controller.learners.planner import continuous_memory, discrete_memory
from controller.learners.planner.tuning import DiscreteTuning, Tuning
from sim_plant.tasks import TaskOptions, load_task
from tests.learning import Oven, Stick, drive

EXAMPLES = Path(__file__).parent.parent / "examples"

# The values that turn each heuristic off.
CONTINUOUS = {
    "rivals": {"rivals": 0},
    "thresholds": {"threshold_rise": 1.0, "threshold_fall": 1.0},
    "least_weight": {"least_weight": 1.0},
    "rare_endings": {"rare_endings": 0.0},
    "reward_ridge": {"reward_ridge": 0.0},
    "walls": {"least_free_share": math.inf},
    "rebounds": {"most_rebound": -1.0},
    "alone_amplitude": {"alone_amplitude": 0.0},
    "headroom": {"headroom": -Tuning().overhang},
    "ending_replays": {"ending_replays": 0.0},
    "recent_replays": {"recent_replays": 0.0},
    "overshoot": {"overshoot": 0.0},
    "present_starts": {"present_starts": 0.0},
    "rare_starts": {"rare_starts": 0.0},
    "reach": {"present_reach": 0.0, "kept_reach": 0.0},
    "longest_hold": {"longest_hold": 0},
    "random_actions": {"random_actions": 0.0},
    "trace": {"trace": 0.0},
    "caution": {"caution": 0.0},
    "stiffness": {"stiffness": 0.0},
    "memories": {"greedy_memory": math.inf, "optimistic_memory": math.inf},
    "record_boost": {"record_boost": 0.0},
    "hoped_gain": {"hoped_gain": 0.0},
    "frontier": {"frontier": 0.0},
    "novelty_gain": {"gain_rate": 0.0},
    "least_tries": {"least_tries": 0.0},
    "bonus": {"bonus": 0.0},
}
DISCRETE = {
    "doubt": {"doubt": 0.0},
    "growing_doubt": {"doubting_tries": 1.0},
    "doubt_ends": {"least_weight": 0.0},
}

# For each task: how to make it, and for how many steps it runs.
CONTINUOUS_TASKS = {
    "mountain-car": (partial(load_task, "mountain-car"), 2500),
    "puddle-world": (partial(load_task, "puddle-world"), 3000),
    "oven": (Oven, 2000),
    "stick": (Stick, 1500),
    "maglev": (partial(load_task, f"{EXAMPLES}/maglev.py:Maglev"), 2000),
    "crane": (partial(load_task, f"{EXAMPLES}/crane.py:Crane"), 2400),
    "air_tube": (partial(load_task, f"{EXAMPLES}/air_tube.py:AirTube", TaskOptions(levels=4)), 3000),
    "CartPole": (partial(load_task, "gym:CartPole-v1"), 5000),
    "Pendulum": (partial(load_task, "gym:Pendulum-v1", TaskOptions(levels=3)), 3000),
    "Acrobot": (partial(load_task, "gym:Acrobot-v1"), 2500),
}
DISCRETE_TASKS = {
    "grid10": (partial(load_task, "grid10"), 5000),
    "mini-maze": (partial(load_task, "mini-maze"), 5000),
    "FrozenLake8x8": (partial(load_task, "gym:FrozenLake8x8-v1"), 20_000),
}
GOALS, FALLS = ("mountain-car", "Acrobot"), ("stick", "maglev", "CartPole")


def score(task, make, steps, seed):
    """The total reward. Where every step pays about the same, it is the goals reached, or less the falls."""
    plant = make()
    transitions = drive(make_learner(plant.spec, "planner", seed=seed), plant, steps, seed)
    endings = sum(step[4] for step in transitions)
    return endings if task in GOALS else -endings if task in FALLS else sum(step[2] for step in transitions)


def scores(tasks, off, seeds):
    """As [task, seed]. The tuned numbers are data to the compiled code, so nothing is compiled again."""
    with (
        mock.patch.object(continuous_memory, "Tuning", partial(Tuning, **off)),
        mock.patch.object(discrete_memory, "DiscreteTuning", partial(DiscreteTuning, **off)),
    ):
        return np.array([[score(task, *how, seed) for seed in range(seeds)] for task, how in tasks.items()])


def compare(tasks, heuristics, names, seeds):
    """Each cell is the change in percent, with a star where it is over twice its standard error."""
    whole = scores(tasks, {}, 3 * seeds)
    print(f"{'':<18}" + "".join(f"{task[:9]:>10}" for task in tasks))
    print(f"{'with all':<18}" + "".join(f"{mean:>10.1f}" for mean in whole.mean(axis=1)), flush=True)
    for name in names:
        without = scores(
            tasks, {k: v for part in name.split("+") for k, v in heuristics[part].items()}, seeds
        )
        change, size = without.mean(axis=1) - whole.mean(axis=1), abs(whole.mean(axis=1))
        error = np.sqrt(whole.var(axis=1, ddof=1) / (3 * seeds) + without.var(axis=1, ddof=1) / seeds)
        cells = (
            f"{100 * c / s:>+9.0f}{' *'[int(abs(c) > 2 * e)]}"
            for c, s, e in zip(change, size, error, strict=True)
        )
        print(f"{name:<18}" + "".join(cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CONTINUOUS, *DISCRETE], help="all by default")
    parser.add_argument("--seeds", type=int, default=5, help="(%(default)s)")
    arguments = parser.parse_args()
    for tasks, heuristics in ((CONTINUOUS_TASKS, CONTINUOUS), (DISCRETE_TASKS, DISCRETE)):
        if names := [name for name in arguments.names if name.split("+")[0] in heuristics]:
            compare(tasks, heuristics, names, arguments.seeds)
