"""What each of the planner's heuristics earns: the loss in mean return when it alone is taken out.

python -m benchmarks.heuristics [--seeds N] [--late] [HEURISTIC[+HEURISTIC]]...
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
    "frontier": {"frontier": 0.0},
    "novelty_gain": {"gain_rate": 0.0},
    "least_tries": {"least_tries": 0.0},
    "bonus": {"bonus": 0.0},
}
DISCRETE = {
    "doubt": {"doubt": 0.0},
    "growing_doubt": {"doubting_tries": 1.0},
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
WHOLE_SEEDS = 10
# With --late these run three times as long, and only the last third counts.
LATE_TASKS = ("puddle-world", "oven", "CartPole", "Pendulum", *DISCRETE_TASKS)


def score(task, make, steps, unscored, seed):
    """The total reward. Where every step pays about the same, it is the goals reached, or less the falls."""
    plant = make()
    transitions = drive(make_learner(plant.spec, "planner", seed=seed), plant, unscored + steps, seed)[
        unscored:
    ]
    endings = sum(step[4] for step in transitions)
    total = sum(step[2] for step in transitions)
    if task == "puddle-world":  # A shorter way round shows only in the reward for each goal.
        return total / max(endings, 1)
    return endings if task in GOALS else -endings if task in FALLS else total


def scores(tasks, off, seeds):
    """As [task, seed]. The tuned numbers are data to the compiled code, so nothing is compiled again."""
    with (
        mock.patch.object(continuous_memory, "Tuning", partial(Tuning, **off)),
        mock.patch.object(discrete_memory, "DiscreteTuning", partial(DiscreteTuning, **off)),
    ):
        return np.array([[score(task, *how, seed) for seed in range(seeds)] for task, how in tasks.items()])


def compare(tasks, heuristics, names, seeds):
    """A task's cell is the change in percent, and the last is their mean in standard deviations of a trial.

    A star marks over twice the standard error, by the scatter of the trials with every heuristic in.
    """
    whole = scores(tasks, {}, WHOLE_SEEDS)
    mean, deviation, error = (
        whole.mean(axis=1),
        whole.std(axis=1, ddof=1),
        math.sqrt(1 / WHOLE_SEEDS + 1 / seeds),
    )
    print(f"{'':<18}" + "".join(f"{task[:9]:>10}" for task in (*tasks, "all")))
    print(f"{'with all':<18}" + "".join(f"{figure:>10.1f}" for figure in mean), flush=True)
    for name in names:
        off = {key: value for part in name.split("+") for key, value in heuristics[part].items()}
        change = scores(tasks, off, seeds).mean(axis=1) - mean
        cells = [
            f"{100 * c / abs(m):>+9.0f}{' *'[int(abs(c) > 2 * error * d)]}"
            for c, m, d in zip(change, mean, deviation, strict=True)
        ]
        overall = (change / np.where(deviation, deviation, math.inf)).mean()
        cells.append(f"{overall:>+9.2f}{' *'[int(abs(overall) > 2 * error / math.sqrt(len(tasks)))]}")
        print(f"{name:<18}" + "".join(cells), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CONTINUOUS, *DISCRETE], help="all by default")
    parser.add_argument("--seeds", type=int, default=2, help="(%(default)s)")
    parser.add_argument("--late", action="store_true", help="score the end of a long run, on a few tasks")
    arguments = parser.parse_args()
    for tasks, heuristics in ((CONTINUOUS_TASKS, CONTINUOUS), (DISCRETE_TASKS, DISCRETE)):
        if names := [name for name in arguments.names if name.split("+")[0] in heuristics]:
            if arguments.late:
                runs = {task: (make, n, 2 * n) for task, (make, n) in tasks.items() if task in LATE_TASKS}
            else:
                runs = {task: (make, n, 0) for task, (make, n) in tasks.items()}
            compare(runs, heuristics, names, arguments.seeds)
