"""The highest rate that each learner holds on each link, beside the bare echo's.

It is found by a staircase: up a step after a run that holds, and down after one that doesn't.
"""

import statistics

import numpy as np

from benchmarks.rigs import pids
from benchmarks.speed.links import LINKS, MAIN_LEARNERS, demo
from benchmarks.speed.peers import echoes
from controller.metrics.holding import MOST_FAILED, failed_share
from sim_plant.tasks.rigs import Servo

FIRST_RATE, STEP, SECONDS = 7000, 2**0.2, 1
ROUNDS, COUNTED = 15, 11
EPISODES, LATE = 100, 10
MOST_STEPS = {"bayesian-sarsa": 200, "planner": 115}
"""In a late episode of mountain car. A policy that has learned nothing takes 500, and the best 103."""


def _ours(*words):
    return lambda ticks, rate: failed_share(demo(*words, "--steps", ticks, "--rate", rate))


def _staircases(entrants):
    """They take turns, so that a noisy spell falls on all."""
    rates = {name: [FIRST_RATE] for name in entrants}
    for _ in range(ROUNDS):
        for name, failed in entrants.items():
            rate = rates[name][-1]
            held = failed(round(SECONDS * rate), round(rate)) < MOST_FAILED
            rates[name].append(rate * STEP if held else rate / STEP)
    return {name: round(statistics.geometric_mean(tried[-COUNTED:]), -2) for name, tried in rates.items()}


def _learns(sheet, name, where, words):
    late = demo(*words, "--episodes", EPISODES)["episodes"][-LATE:]
    if name in MOST_STEPS:
        figure = float(np.mean([episode["steps"] for episode in late]))
        sheet.target(f"{where}: steps in a late episode at that rate", figure, "at most", MOST_STEPS[name])
        return figure
    error = -np.mean([episode["return"] for episode in late]) / Servo.steps
    figure = float(error / pids.figures(Servo, EPISODES, [0])[0, -LATE:, 0].mean())
    sheet.target(f"{where}: late error at that rate, to the tuned PID's", figure, "at most", 1.2)
    return figure


def _advice(sheet, where, words, too_fast):
    advised = demo(*words, "--rate", too_fast, "--steps", 10_000)["rate_that_would_hold_hz"]
    failed = 100 * statistics.median(_ours(*words)(round(advised), advised) for _ in range(3))
    sheet.target(f"{where}: % failed at the rate that a summary advises", failed, "under", 100 * MOST_FAILED)
    return int(advised), failed


def measure(sheet):
    header = (
        "Hz",
        "Of the echo's",
        "Late steps, or error to the PID's",
        "Advised at twice that, Hz / % failed",
    )
    for link, (echo, flags) in LINKS.items():
        entrants = {name: _ours(*words, *flags) for name, words in MAIN_LEARNERS.items()}
        rates = _staircases(
            {"bare echo": lambda *run, echo=echo: echoes.failed_share(echo, *run), **entrants}
        )
        sheet.table(f"The highest rate held over {link}", "", *header)
        sheet.row("bare echo", int(rates["bare echo"]), None, None, None)
        for name, words in MAIN_LEARNERS.items():
            where, share = f"{name} over {link}", rates[name] / rates["bare echo"]
            sheet.target(f"{where}: highest rate, of the echo's", share, "at least", 0.75)
            learned = _learns(sheet, name, where, (*words, *flags, "--rate", rates[name]))
            sheet.row(
                name,
                int(rates[name]),
                share,
                learned,
                _advice(sheet, where, (*words, *flags), 2 * rates[name]),
            )
