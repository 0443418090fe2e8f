"""`controller trials` with several learners, its evaluations, and its CSV."""

import csv
import json
import signal
from dataclasses import replace

import pytest

from controller.trials.evaluation import pauses
from controller.trials.trial import Bench, Trial, run_trial
from sim_plant.tasks import TaskOptions
from tests.helpers import Background, controller, inline
from tests.learning import snapshot


def test_pauses_are_even_and_the_last_is_at_the_end():
    assert pauses(2000) == list(range(20, 2001, 20))
    assert pauses(3) == [1, 2, 3]


@pytest.mark.parametrize(
    "trial",
    [
        Trial("mini-maze", "adfq", {"exploration": "bayesian"}, steps=1000),
        Trial("loop", "planner", steps=300),
        Trial("puddle-world", "bayesian-sarsa", episodes=6),
    ],
    ids=lambda trial: trial.task,
)
def test_a_trial_that_pauses_equals_one_that_does_not(trial):
    paused, unbroken = run_trial(replace(trial, evaluate=0.1)), run_trial(trial)
    assert len(paused["evaluations"]) == (trial.episodes or 100)
    assert unbroken["evaluations"] is None
    for key in ("episodes", "windows", "ticks", "total_reward"):
        assert paused[key] == unbroken[key]


def test_an_evaluation_ends_at_the_goal_or_after_a_fiftieth_of_the_run():
    evaluations = run_trial(Trial("grid5", "adfq", steps=2000, evaluate=0.1))["evaluations"]
    assert [entry["tick"] for entry in evaluations] == list(range(20, 2001, 20))
    assert {(e["steps"], e["return"]) for e in evaluations if not e["terminated"]} == {(40, 0)}
    assert all(e["terminated"] and e["return"] == 1 and e["steps"] >= 8 for e in evaluations[50:])


def test_an_evaluation_follows_the_policy_and_changes_nothing():
    bench = Bench(Trial("grid5", "q-learning", {"prior_mean": 1}, options=TaskOptions(slip=0)))
    bench.loop.run(steps=4000)
    before = snapshot(bench.learner)
    assert bench.evaluate(0.0, 100) == {"tick": 4000, "steps": 8, "return": 1, "terminated": True}
    assert bench.evaluate(1.0, 100)["steps"] > 8
    assert snapshot(bench.learner) == before


def test_several_learners_on_all_cores_with_settings_of_their_own(tmp_path):
    words = "trials grid5 --learner q-learning,adfq --trials 2 --seed 5 --steps 400 --json"
    words += " --set q-learning.epsilon=0.3 --set epsilon=0.2"
    done = controller(*words.split(), "--csv", tmp_path / "out.csv")
    found = json.loads(done.stdout)
    assert "4 of 4 trials" in done.stderr
    assert [(s["learner"], s["seed"], s["settings"]["epsilon"], bool(s["maps"])) for s in found] == [
        ("q-learning", 5, 0.3, True),
        ("q-learning", 6, 0.3, False),
        ("adfq", 5, 0.2, True),
        ("adfq", 6, 0.2, False),
    ]
    assert (
        found[3]["episodes"] == run_trial(Trial("grid5", "adfq", {"epsilon": 0.2}, 6, steps=400))["episodes"]
    )
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["learner"], int(row["seed"]), int(row["steps"]), float(row["return"])) for row in rows] == [
        (s["learner"], s["seed"], e["steps"], e["return"]) for s in found for e in s["episodes"]
    ]


def test_the_table_shows_each_learners_mean():
    done = inline(*["trials", "loop", "--learner", "adfq", "--trials", "1", "--steps", "200"])
    total = run_trial(Trial("loop", "adfq", steps=200))["total_reward"]
    assert done.stdout.splitlines()[2].split()[:4] == ["adfq", "1", "200", f"{total:g}"]


def test_ctrl_c_keeps_the_trials_that_are_done():
    words = ["trials", "grid5", "--learner", "adfq", "--trials", 10_000, "--steps", 5000, "--json"]
    with Background("controller", *words) as trials:
        found = json.loads(trials.wait_for("of 10000 trials").finish(130, signal.SIGINT))
    assert f"stopped after {len(found)} of 10000" in trials.said
    assert [summary["seed"] for summary in found] == list(range(len(found))) != []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("mountain-car --learner lspi,adfq --trials 1000", "These can: bayesian-sarsa, lspi"),
        ("grid5 --learner adfq --set ktd-q.noise=1", "needs --learner ktd-q"),
        ("grid5 --csv no/such/folder.csv", "a folder that exists"),
    ],
)
def test_a_mistake_shows_at_once(words, cause):
    done = inline("trials", *words.split(), "--episodes", 3, status=2)
    assert cause in done.stderr and not done.stdout
