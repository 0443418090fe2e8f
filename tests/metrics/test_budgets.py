"""Timing budgets: as a feature, and as this project's own gate."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from controller import LEARNERS
from controller.display.lines import closing_summary
from controller.metrics.budget import Budget
from controller.metrics.holding import rate_that_would_hold
from controller.testing import assert_budgets, measure
from protocol.errors import UsageError
from tests.helpers import inline, inline_summary, task_for

# At least ten times each learner's usual p99 on its task here.
STEP_BUDGETS = dict.fromkeys(LEARNERS, "300us") | {
    "lspi": "1ms",
    "ktd-q": "1ms",
    "planner": "5ms",
    "rig": "5ms",
}

SLOW_PLANT = """
import time
from sim_plant.tasks.mountain_car import MountainCar

class Slow(MountainCar):
    def step(self, action):
        time.sleep(0.006)
        return super().step(action)
"""

SLOWDOWN = """
import sys, time
if "demo" in sys.orig_argv:
    from controller.runtime.agent import Agent
    learn = Agent.learn
    def slow(*arguments):
        began = time.thread_time()
        {}
        learn(*arguments)
    Agent.learn = slow
"""


@pytest.mark.parametrize("link", ["", "--serial"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_keeps_its_budget_on_both_links(learner, link):
    summary = inline_summary(
        *f"demo {task_for(learner)} --learner {learner} --rate 1000 --steps 400 {link}".split()
    )
    assert_budgets(summary, f"step.p99={STEP_BUDGETS[learner]}", "round_trip.p50=10ms")


@pytest.mark.parametrize(
    ("planted", "caught"),
    [("while time.thread_time() < began + 0.0005: pass", True), ("time.sleep(0.002)", False)],
)
def test_a_slower_step_breaks_the_budget_and_time_off_the_processor_does_not(
    planted, caught, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(SLOWDOWN.format(planted))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]))
    summary = measure("demo puddle-world --learner bayesian-sarsa --rate 250 --steps 150")
    assert summary["step_us"]["p50"] > 490
    if caught:
        with pytest.raises(AssertionError, match=r"step\.p99 +300 µs +\S+ [µm]s +BROKEN"):
            assert_budgets(summary, f"step.p99={STEP_BUDGETS['bayesian-sarsa']}")
    else:
        assert_budgets(summary, "step.p90=300us")
        assert summary["stalls"]["controller"] >= 0.95 * sum(summary["histograms"]["step"]["counts"])


def test_a_broken_budget_exits_1_with_a_table():
    budgets = ("step.max=1s", "round_trip.p99=1ms", "jitter.p99.9=1s", "missed=10%", "missed=500")
    words = ["demo", "--learner=lspi", "--steps=100", "--delay=2ms", "--telemetry=off", "--json"]
    done = inline(*words, *(f"--budget={budget}" for budget in budgets), status=1)
    assert [verdict["held"] for verdict in json.loads(done.stdout)["budgets"]] == [
        True,
        False,
        True,
        False,
        True,
    ]
    assert done.stderr.count("BROKEN") == 2


def test_a_plant_too_slow_for_its_rate_breaks_a_budget_on_skips_and_is_told_a_rate_that_holds(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_PLANT)
    words = f"{tmp_path}/slow.py:Slow", "--learner=random", "--rate=500", "--steps=60", "--no-save"
    summary = inline_summary("demo", *words)
    assert Budget.parse("skipped=50%").measure(summary) > 0.6
    assert Budget.parse("skipped=5").measure(summary) == summary["stalls"]["skipped_deadlines"] >= 100
    assert summary["rate_that_would_hold_hz"] < 1 / 0.006
    assert "deadlines skipped" in (text := closing_summary(summary)) and "Hz would hold" in text


def test_the_rate_that_would_hold_is_given_only_where_a_slower_one_would_help():
    times = {"jitter": {"us": [100], "counts": [1]}, "round_trip": {"us": [50, 1900], "counts": [98, 2]}}
    run = {"rate_hz": 1000, "ticks": 5000, "missed": 100, "lost": 0, "histograms": times}
    run["stalls"] = {"skipped_deadlines": 0}
    assert rate_that_would_hold(run) == 330
    assert rate_that_would_hold(run | {"missed": 40}) is None
    assert rate_that_would_hold(run | {"rate_hz": 100, "lost": 100}) is None


def test_a_budget_on_what_was_not_measured_is_broken():
    with pytest.raises(AssertionError, match="not measured"):
        assert_budgets(inline_summary("demo", "--learner=lspi", "--lockstep", "--steps=10"), "jitter.p99=1s")


@pytest.mark.parametrize(
    "text", ["step=1ms", "step.p99=200", "steps.p99=1ms", "step.p99", "missed=0.1", "missed=200%"]
)
def test_a_budget_that_is_not_clear_is_refused(text):
    with pytest.raises(UsageError, match="not valid"):
        Budget.parse(text)


def test_the_example_passes():
    example = Path(__file__).parents[2] / "examples" / "test_timing.py"
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", example], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
