"""A learner's step, called from Python. Times are means, so that the rare slow steps count."""

import copy
import statistics
from time import perf_counter as clock

import numpy as np

from benchmarks.speed.peers.mushroom import mushroom_step
from benchmarks.speed.peers.numpy_sarsa import NumpySarsa
from benchmarks.speed.plants import Wander, full_sarsa
from controller import LEARNERS, make_learner
from controller.learners import learner_class
from controller.trials.trial import Bench, Trial
from sim_plant import load_task

ROUNDS = 7


def play(learner, plant, steps):
    """Let it learn. Returns (state, action, reward, next state, next action, terminated) for each step."""
    state, transitions = plant.reset(seed=0)[0], []
    action = learner.act(state)
    while len(transitions) < steps:
        following, reward, terminated, truncated, _ = plant.step(action)
        next_action = learner.step(following, reward, terminated, truncated)
        transitions.append((state, action, reward, following, next_action, terminated))
        state, action = following, next_action
        if terminated or truncated:
            action = learner.act(state := plant.reset()[0])
    return transitions


def mean_us(function, calls):
    began = clock()
    for arguments in calls:
        function(*arguments)
    return (clock() - began) / len(calls) * 1e6


def step_us(learner, transitions):
    learner.act(transitions[0][0])
    return mean_us(learner.step, [(following, reward) for _, _, reward, following, _, _ in transitions])


def in_the_loop(task, steps):
    """The median that a summary gives, of 2,000 more steps after so many."""
    (first := Bench(Trial(task, "bayesian-sarsa"))).loop.run(steps=steps)
    (more := Bench(Trial(task), first.loop.agent)).loop.run(steps=2000)
    return more.close()["step_us"]["p50"]


def as_arrays(transitions):
    return [(np.array(s), a, r, np.array(s1), a1, ended) for s, a, r, s1, a1, ended in transitions]


def against_peers(sheet):
    sheet.table(
        "Bayesian SARSA beside its peers, µs a step",
        "Task",
        "Points",
        "tickwise",
        "NumPy",
        "MushroomRL",
        "In the loop",
    )
    for task, steps, least in (("mountain-car", 15_000, 5), ("puddle-world", 6000, 20)):
        plant = load_task(task)
        ours, spec = make_learner(plant.spec, "bayesian-sarsa"), plant.spec
        transitions, s = as_arrays(play(ours, plant, steps)), ours.settings
        lengths = np.subtract(spec.high, spec.low) * s["length_scale"]
        twin = NumpySarsa(spec.actions, lengths, s["discount"], s["threshold"], s["noise"])
        mean_us(twin.step, transitions)
        points, last, mushroom = ours.dictionary_size, transitions[-2000:], mushroom_step(spec)
        values = twin.masks @ (twin._kernel(last[-1][0]) * twin.alpha)
        np.testing.assert_allclose(values, ours.values(last[-1][0])[0], rtol=0.02)  # It does the same work.
        rounds = []
        for _ in range(ROUNDS):
            fresh = make_learner(spec, "bayesian-sarsa")
            play(fresh, load_task(task), steps)
            rounds.append(
                (
                    step_us(fresh, last),
                    mean_us(copy.deepcopy(twin).step, last),
                    mean_us(mushroom, last),
                    in_the_loop(task, steps),
                )
            )
        sheet.row(task, points, *np.median(rounds, axis=0))
        over_numpy, over_mushroom, looped = np.median(
            [(n / t, m / t, n / t2) for t, n, m, t2 in rounds], axis=0
        )
        sheet.target(f"{task}: times faster than NumPy", over_numpy, "at least", least)
        sheet.target(f"{task}: the same, as the loop times it", looped, "at least", least)
        if task == "mountain-car":
            sheet.target(f"{task}: times faster than MushroomRL", over_mushroom, "at least", 30)


def by_size(sheet):
    header = "Dimensions", "Points", "Choosing", "Learning", "One pass over the covariance"
    sheet.table("Bayesian SARSA by dictionary size, µs", *header)
    for dimensions in (2, 4, 6):
        for points in (100, 500, 2000):
            learner, rounds = full_sarsa(dimensions, points), []
            transitions, square = play(learner, Wander(dimensions), 400), np.ones((points, points))
            for _ in range(ROUNDS):
                choosing = mean_us(learner.act, [step[:1] for step in transitions])
                one_pass = mean_us(square.dot, [(square[0],)] * 20)  # It only reads, which is the least.
                rounds.append((choosing, mean_us(learner.learn, transitions), one_pass))
            sheet.row(dimensions, points, *(figures := np.median(rounds, axis=0)))
            if points == 2000:
                where = f"2,000 points in {dimensions} dimensions"
                sheet.target(f"{where}: µs to choose", figures[0], "under", 20)
                sheet.target(f"{where}: learning, in passes", figures[1] / figures[2], "at most", 2)


def every_learner(sheet):
    plants = {f"{n} dimensions": Wander(n) for n in (2, 4, 6)}
    plants |= {task: load_task(task) for task in ("mini-maze", "servo")}
    sheet.table("Every learner from Python, with its defaults, µs a step", "Learner", *plants)
    for name in LEARNERS:
        times = {}
        for title, plant in plants.items():
            if not learner_class(name).objection(plant.spec):
                learner = make_learner(plant.spec, name)
                transitions = play(learner, plant, 3000)
                times[title] = statistics.median(step_us(learner, transitions[-500:]) for _ in range(3))
        sheet.row(name, *map(times.get, plants))
        if limit := {"adfq": 2, "ktd-q": 200}.get(name):
            sheet.target(f"{name} on the mini-maze: µs a step", times["mini-maze"], "under", limit)


def measure(sheet):
    against_peers(sheet)
    by_size(sheet)
    every_learner(sheet)
