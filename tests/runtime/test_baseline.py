"""A baseline, alone and under a learner, the random policy, and the plant's overrides."""

import math
from dataclasses import replace

import numpy as np
import pytest

from controller.runtime.baseline import Baseline
from controller.runtime.journal import BY_BASELINE, state_rows
from controller.storage.recording import Recording
from controller.trials.trial import Bench, Trial, run_trial
from protocol.messages import FIRST, TRUNCATED
from protocol.spec import Spec
from sim_plant import load_task
from sim_plant.faults import Faults
from sim_plant.tasks.pid import pid_episodes
from tests.helpers import inline, inline_summary, learned, pid_flag
from tests.runtime.scripted import at

MINE = """
from sim_plant.tasks.rigs import Servo

def pump():
    print("a new episode")
    return lambda state: 2 if state[1] >= 0 else 0

def flat_out():
    return lambda state: 99.0

def nan():
    return lambda state: [float("nan")]

def half():
    return lambda state: 0.5

def broken():
    return lambda state: 1 / 0

class Coarse(Servo):
    def step(self, action):
        applied = round(action[0] * 127) / 127
        return *super().step([applied])[:4], {"applied_action": applied}

class Timid(Servo):
    def step(self, action):
        applied = action[0] + (0.1 if action[0] < 0 else -0.1) if len(self._errors) < 7 else action[0]
        return *super().step([applied])[:4], {"applied_action": applied}

class Timeless(Servo):
    step_seconds = None
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return f"{tmp_path}/mine.py"


@pytest.mark.parametrize("task", ["servo", "heater"])
def test_gains_in_the_plants_units_and_seconds_give_the_tuned_pid(task):
    bench = Bench(Trial(task, "baseline", seed=3, baseline=pid_flag(load_task(task))))
    bench.loop.run(episodes=2)
    expected = pid_episodes(load_task(task), 2, seed=3)[-1]
    assert bench.plant.figures() == pytest.approx(expected, rel=0.02)
    summary = bench.close()
    assert summary["baseline_steps"] == summary["ticks"] == 2 * summary["episodes"][0]["baseline_steps"]


def pid_drives(text, spec, *states):
    advice = Baseline(text).on_plant(spec, 0.5)
    return [advice(at(n, FIRST * (n == 0))._replace(state=state))[0] for n, state in enumerate(states)]


def test_a_pid_by_hand_in_any_drive_range_with_either_sign_and_on_an_angle():
    oven = Spec("oven", low=(0, 0), high=(400, 400), drives=((0, 255),), follows=((0, 1),))
    assert pid_drives("pid:2,4,1,0", oven, (10, 20), (10, 20), (12, 20)) == [20, 40, 16 + 40 - 4]
    assert pid_drives("pid:2,4,0", oven, *[(0, 300)] * 50, (290, 300)) == [255] * 50 + [20], "no windup"
    assert pid_drives("pid:-2,-4,0", oven, *[(0, 300)] * 50, (310, 300)) == [0] * 50 + [20], "a cooler"
    wheel = replace(oven, high=(360, 360), drives=((-99, 99),), wraps=(0,))
    assert pid_drives("pid:1,0,1,0", wheel, (359, 5), (1, 5)) == [6, 4 - 4]


def test_trials_compare_a_function_and_chance_and_what_it_prints_stays_out_of_the_json(mine):
    words = ("--learner", "baseline,random", "--baseline", f"{mine}:pump", "--episodes", 3, "--jobs", 1)
    done = inline("trials", "mountain-car", *words, "--trials", 1, "--json")
    assert (done.stderr.count("a new episode"), "a new episode" in done.stdout) == (3, False)
    pump, chance = inline_summary("trials", "mountain-car", *words, "--trials", 1, "--evaluate", 0)
    assert all(e["terminated"] and e["steps"] < 170 for e in pump["episodes"] + pump["evaluations"])
    assert (chance["baseline"], pump["baseline"]) == (None, f"{mine}:pump")
    assert chance["episodes"] == run_trial(Trial("mountain-car", "random", episodes=3))["episodes"]


def test_the_random_policy_covers_each_drive_and_replays(tmp_path):
    words = ("--learner", "random", "--lockstep", "--episodes", 1, "--record", tmp_path / "ticks")
    assert inline_summary("demo", "servo", *words)["checkpoint"] is None
    (rows,) = Recording(tmp_path / "ticks").batches()
    assert np.histogram(rows["chosen"], 4, (-1, 1))[0].min() > 60
    assert inline_summary("replay", tmp_path / "ticks")["differing_choices"] == 0


@pytest.mark.parametrize(("plant", "overrides"), [("Coarse", 0), ("Timid", 14)])
@pytest.mark.parametrize("delay", [0, 2])
def test_overrides_are_counted_and_rounding_or_delay_is_none(plant, overrides, delay, mine):
    trial = Trial(f"{mine}:{plant}", "random", episodes=2, faults=Faults(delay_ticks=delay))
    assert run_trial(trial)["overrides"] == overrides


def test_a_drive_is_clamped_before_it_is_sent(mine):
    summary = run_trial(Trial("servo", "baseline", episodes=1, baseline=f"{mine}:flat_out"))
    assert (summary["overrides"], math.isfinite(summary["total_reward"])) == (0, True)


def test_under_a_learner_it_drives_first_is_not_judged_as_the_policy_and_replays_without_its_file(tmp_path):
    files = ("--checkpoint", tmp_path / "run", "--record", tmp_path / "ticks")
    words = (
        "--lockstep",
        "--set",
        "slices=2",
        "--episodes",
        3,
        "--baseline",
        pid_flag(load_task("servo"), 0.3),
    )
    summary = inline_summary("demo", "servo", *words, *files)
    rows = state_rows(next(Recording(tmp_path / "ticks").batches()))
    assert (rows["flags"][1:50] & BY_BASELINE).all()
    assert 0 < np.abs(rows["chosen"] - rows["baseline"])[:50].mean() < 0.3, "it is dithered"
    assert (rows["flags"][400] & TRUNCATED, summary["best"]) == (TRUNCATED, None)
    again = inline_summary("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "replay")
    assert (again["differing_choices"], learned(tmp_path / "replay")) == (0, learned(tmp_path / "run"))
    assert [again[key] for key in ("baseline", "episodes")] == [summary["baseline"], summary["episodes"]]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("servo", 2, "needs --baseline"),
        ("servo --baseline pid:1,2", 2, "three gains"),
        ("servo --baseline pid:1,nan,0", 2, "three gains"),
        ("servo --baseline mine", 2, "file.py:factory"),
        ("furuta --baseline pid:1,0,0", 2, "has 0 for 1"),
        ("{}:Timeless --baseline pid:1,1,0", 2, "`step_seconds`"),
        ("servo --baseline {}:absent", 2, "it defines: pump"),
        ("servo --baseline {}:nan", 1, "returned [nan]"),
        ("mountain-car --baseline {}:half", 1, "returned 0.5, and the plant has 3 actions"),
        ("servo --baseline {}:broken", 1, "mine.py, line 18"),
    ],
)
def test_a_baseline_that_cannot_drive_is_refused_with_the_cause(words, status, cause, mine):
    words = ("trials", *words.format(mine).split(), "--learner", "baseline", "--trials", 1)
    assert cause in inline(*words, status=status).stderr


def test_a_baseline_is_never_silently_left_unused(mine):
    words = ("--baseline", f"{mine}:pump", "--trials", 1)
    assert "cannot start" in inline("trials", "grid5", "--learner", "q-learning", *words, status=2).stderr
    assert "no checkpoint" in inline("demo", "--learner", "random", "--checkpoint", "x", status=2).stderr
