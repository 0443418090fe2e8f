"""Xia and Zhao: Bayesian SARSA against online LSPI, on mountain car and in puddle world."""

import numpy as np

from benchmarks.reproduce.experiments import Outcome
from controller.report.curves import add_legend, by_episode, draw_curves, panels
from controller.report.policy_maps import draw_policy
from controller.report.results import RETURN, STEPS, TERMINATED, Group, interval
from controller.trials.trial import Trial

TASKS = ("mountain-car", "puddle-world")
SARSA, LSPI, WEAK_LSPI = "Bayesian SARSA", "online LSPI", "online LSPI, ridge=0.01"
LEARNERS = {SARSA: ("bayesian-sarsa", {}), LSPI: ("lspi", {}), WEAK_LSPI: ("lspi", {"ridge": 0.01})}

FIRST_GOAL = "median first goal, episode"
GREEDY = "median greedy steps after 50 episodes"
LATE_STEPS = "mean steps, episodes 51 to 100"
LATE_RETURN = "mean return, episodes 91 to 100"
SUCCESS = "trials that reach the goal in all of the last 10 episodes, %"


def figures(group: Group) -> dict[str, float]:
    curves = np.array([result.curve for result in group.results])
    goals = curves[:, :, TERMINATED] > 0
    return {
        FIRST_GOAL: np.median(np.where(goals.any(axis=1), goals.argmax(axis=1) + 1, np.inf)),
        GREEDY: np.median([result.evaluations[49, STEPS] for result in group.results]),
        LATE_STEPS: curves[:, 50:, STEPS].mean(),
        LATE_RETURN: curves[:, 90:, RETURN].mean(),
        SUCCESS: 100 * goals[:, 90:].all(axis=1).mean(),
    }


def intervals(group: Group) -> dict[str, str]:
    """Half the width of the 95% interval of each figure that is a mean."""
    curves = np.array([result.curve for result in group.results])
    trials = {LATE_STEPS: curves[:, 50:, STEPS], LATE_RETURN: curves[:, 90:, RETURN]}
    return {name: f" ± {interval(late.mean(axis=1))[1]:.1f}" for name, late in trials.items()}


def draw(outcome: Outcome, groups: list[Group], number: int) -> None:
    """Figures `number` and `number + 1`."""
    figure, (axes,) = panels(1)
    draw_curves(axes, groups, by_episode(STEPS), "episode", "steps to the goal")
    axes.set_title(groups[0].spec.name)
    add_legend(figure)
    outcome.figure(f"figure-{number}", figure)
    figure, both = panels(2)
    for axes, group in zip(both, groups[:2], strict=True):
        draw_policy(axes, group.spec, group.results[0].maps, group.label)
    outcome.figure(f"figure-{number + 1}", figure)


def reproduce(outcome: Outcome) -> None:
    experiments = {
        (label, task): Trial(task, *learner, episodes=100, evaluate=0.0)
        for task in TASKS
        for label, learner in LEARNERS.items()
    }
    groups = outcome.run(experiments, "trials of the paper")
    found = {key: figures(group) for key, group in groups.items()}
    for number, task in zip((1, 3), TASKS, strict=True):
        draw(outcome, [groups[label, task] for label in LEARNERS], number)
        spreads = {label: intervals(groups[label, task]) for label in LEARNERS}
        rows = [
            [
                name,
                *(
                    f"{found[label, task][name]:.1f}".replace("inf", "never") + spreads[label].get(name, "")
                    for label in LEARNERS
                ),
            ]
            for name in found[SARSA, task]
        ]
        outcome.table(task, ["", *LEARNERS], rows)

    for label, name, most in (
        (SARSA, FIRST_GOAL, 5),
        (SARSA, GREEDY, 120),
        (SARSA, LATE_STEPS, 126),
        (LSPI, FIRST_GOAL, 5),
        (LSPI, GREEDY, 120),
    ):
        figure = found[label, "mountain-car"][name]
        outcome.expect(f"{label} on mountain car: {name} at most {most}", figure, figure <= most)
    figure = found[SARSA, "puddle-world"][LATE_RETURN]
    outcome.expect(f"{SARSA} in puddle world: {LATE_RETURN} at least -41", figure, figure >= -41)
