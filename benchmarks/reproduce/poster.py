"""Jeong and Lee's poster: total reward and semi-greedy curves on four discrete tasks."""

import numpy as np

from benchmarks.reproduce.experiments import Key, Outcome
from controller.report.curves import add_legend, draw_curves, evaluation, panels
from controller.report.results import Group
from controller.trials.trial import Trial

STEPS = {"loop": 1000, "grid5": 2000, "grid10": 5000, "mini-maze": 5000}
ADFQ = "ADFQ-Approx, ε-greedy"

# A row's learner and rule, and the poster's mean and spread on each task.
ROWS = {
    "Q-learning, ε-greedy": ("q-learning", "epsilon-greedy", "302.4±12.1 150.6±3.8 45.6±3.9 239.7±81.4"),
    "Q-learning, Boltzmann": ("q-learning", "boltzmann", "288.2±17.4 61.6±5.5 18.0±1.9 106.1±10.4"),
    ADFQ: ("adfq", "epsilon-greedy", "338.0±0.0 178.1±5.5 82.7±5.0 274.8±80.3"),
    "ADFQ-Approx, semi-BS": ("adfq", "semi-bayesian", "329.2±13.8 184.7±4.5 80.9±7.1 264.0±67.3"),
    "ADFQ-Approx, BS": ("adfq", "bayesian", "333.2±3.2 135.9±5.7 51.5±3.3 180.9±47.8"),
    "KTD-Q, ε-greedy": ("ktd-q", "epsilon-greedy", "281.6±5.2 0.6±1.8 0.0±0.0 20.5±16.4"),
    "KTD-Q, active": ("ktd-q", "active", "157.4±7.4 18.8±2.7 8.0±1.9 55.4±8.6"),
    "ADFQ-Numeric, ε-greedy": ("adfq-numeric", "epsilon-greedy", ""),
}
PUBLISHED = {
    (label, task): tuple(map(float, cell.split("±")))
    for label, (_, _, cells) in ROWS.items()
    for task, cell in zip(STEPS, cells.split(), strict=False)
}

_FULL_PRIORS = {"loop": 10, "grid5": 1, "grid10": 1, "mini-maze": 3}
_HIGH_PRIORS = {"loop": 8, "grid5": 0.85, "grid10": 0.85, "mini-maze": 2}


def suspects(label: str, task: str) -> dict[str, float]:
    """Values for settings that the poster leaves out, which should account for a cell's gap."""
    learner, rule, _ = ROWS[label]
    if learner == "adfq":
        return {} if (label, task) == (ADFQ, "loop") else {"prior_mean": _HIGH_PRIORS[task]}
    if learner == "q-learning":
        own = {"rate": 0.5, "temperature": 0.1} if rule == "boltzmann" else {"rate": 0.6}
        return {"prior_mean": _FULL_PRIORS[task]} | own
    if rule == "active":
        return {"prior_variance": 1, "noise": 100}
    if task == "loop":
        return {"prior_variance": 10, "noise": 3}
    return {"prior_variance": 10, "noise": 1} | ({"epsilon": 0.01} if task.startswith("grid") else {})


def _trial(key: Key, settings: dict[str, float], evaluate: float | None = None) -> Trial:
    (learner, rule, _), task = ROWS[key[0]], key[1]
    return Trial(task, learner, {"exploration": rule} | settings, steps=STEPS[task], evaluate=evaluate)


def _total(group: Group) -> tuple[float, float]:
    totals = [result.total_reward for result in group.results]
    return np.mean(totals), np.std(totals, ddof=1)


def _text(total: tuple[float, ...]) -> str:
    return f"{total[0]:.1f} ± {total[1]:.1f}"


def _differs(key: Key, group: Group) -> bool:
    return key in PUBLISHED and abs(_total(group)[0] - PUBLISHED[key][0]) > 2 * PUBLISHED[key][1]


def _cell(key: Key, group: Group) -> str:
    ours = f"**{_text(_total(group))}**" if _differs(key, group) else _text(_total(group))
    return f"{ours} ({_text(PUBLISHED[key])})" if key in PUBLISHED else ours


def _smoothed(group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Each point is the mean of four evaluations in a row."""
    steps, returns = evaluation(group)
    return steps.reshape(-1, 4).mean(axis=1), returns.reshape(len(returns), -1, 4).mean(axis=2)


def _draw(outcome: Outcome, groups: dict[Key, Group]) -> None:
    figure, four = panels(4)
    for axes, task in zip(four, STEPS, strict=True):
        own = [groups[label, task] for label in ROWS]
        draw_curves(axes, own, _smoothed, "learning step", "semi-greedy return", bands=False)
        axes.set_title(task)
    add_legend(figure)
    outcome.figure("poster-curves", figure)


def _explain(outcome: Outcome, groups: dict[Key, Group]) -> None:
    """Run each cell that differs again, with its suspects."""
    changes = {
        key: suspects(*key) for key, group in groups.items() if _differs(key, group) and suspects(*key)
    }
    texts = {key: " ".join(f"{k}={v:g}" for k, v in change.items()) for key, change in changes.items()}
    experiments = {(f"{key[0]}, {texts[key]}", key[1]): _trial(key, changes[key]) for key in changes}
    reruns = outcome.run(experiments, "trials of the gaps").values()
    rows = [
        [*key, f"{_total(groups[key])[0]:.1f}", f"`{texts[key]}`", _cell(key, rerun)]
        for key, rerun in zip(changes, reruns, strict=True)
    ]
    outcome.table("The gaps", ["row", "task", "with the preset", "change", "with it (the poster's)"], rows)


def reproduce(outcome: Outcome) -> None:
    experiments = {(label, task): _trial((label, task), {}, 0.1) for label in ROWS for task in STEPS}
    groups = outcome.run(experiments, "trials of the poster", evaluated=10)
    rows = [[label, *(_cell((label, task), groups[label, task]) for task in STEPS)] for label in ROWS]
    outcome.table("Total reward: ours (the poster's)", ["", *STEPS], rows)
    _draw(outcome, groups)
    _explain(outcome, groups)
    for task in STEPS:
        ours, least = _total(groups[ADFQ, task])[0], 0.9 * PUBLISHED[ADFQ, task][0]
        outcome.expect(f"{ADFQ} on {task}: a total reward of at least {least:.1f}", ours, ours >= least)
