"""A reward that is computed on the host."""

import numpy as np
import pytest

from controller import load_learner
from controller.runtime.goal import Goal
from controller.runtime.reward import HostReward
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.trials.trial import Bench, Trial, run_trial
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE
from protocol.messages import FIRST
from sim_plant import load_task
from tests.helpers import inline, inline_summary
from tests.runtime.scripted import at

CAR = load_task("mountain-car").spec
DEMO = ("demo", "--lockstep", "--telemetry", "off")


@pytest.fixture
def goal(tmp_path):
    def write(result, name="goal.py", before=""):
        (tmp_path / name).write_text(f"{before}\ndef reward(before, action, state):\n    return {result}\n")
        return str(tmp_path / name)

    return write


def test_it_scores_only_steps_whose_two_ends_and_action_are_known(goal):
    scorer = Goal(CAR, HostReward(goal("100 * before[0] + 10 * action + state[0]")))
    readings = at(0, FIRST), at(1), at(2, NO_REWARD), at(4, steps=2), at(5, NO_STATE), at(6), at(7, NO_ACTION)
    scored = [scorer.amend(reading) for reading in (*readings, at(8))][1:]
    assert [None if r.flags & NO_REWARD else r.reward for r in scored] == [71, 172, *[None] * 4, 778]


def test_a_trial_earns_it_and_not_the_plants(goal):
    summary = run_trial(Trial("grid5", "q-learning", steps=500, reward=goal("-2.5 * (type(state) is int)")))
    assert (summary["total_reward"], summary["plant"]["reward_range"]) == (-1250, None)


def test_a_change_of_code_or_of_what_it_imports_is_noticed_and_a_comment_is_not(goal, monkeypatch):
    def digest(result, before=""):
        return HostReward(goal(result, before=f"import os\n{before}")).identity(CAR).digest

    results = ["state[0] == 0.1", "state[0] == 0.2", "float(os.environ.get('WEIGHT', 1))"]
    digests = [digest(result) for result in results]
    assert digest(results[0], "# A note.") == digests[0]
    monkeypatch.setenv("WEIGHT", "2")
    assert len({*digests, digest(results[2])}) == 4


def mean_distance(learner, place):
    plant = load_task("mountain-car")
    states = [plant.reset(seed=0)[0]]
    for _ in range(200):
        states.append(plant.step(learner.greedy(states[-1]))[0])
    return np.abs(np.array(states)[50:, 0] - place).mean()


def test_the_planner_keeps_its_steps_and_its_model_and_follows_a_new_reward_at_once(goal):
    bench = Bench(Trial("mountain-car", "planner"))
    bench.loop.run(episodes=4)
    learner, left = bench.learner, HostReward(goal("-abs(state[0] + 0.6)"))
    kept, before = int(learner.memory.experience.counts.kept), mean_distance(learner, -0.6)
    learner.rescore(left)
    e = learner.memory.experience
    assert e.counts.kept >= 0.99 * kept
    assert e.steps["reward"][: e.counts.kept] == pytest.approx(-abs(e.next_states[: e.counts.kept, 0] + 0.6))
    assert mean_distance(learner, -0.6) < 0.6 * before


def test_a_resumed_run_scores_its_steps_again_only_when_the_reward_has_changed(goal, tmp_path):
    path, first, second = tmp_path / "rig.ckpt", goal("-abs(state[0])", "a.py"), goal("-action**2", "b.py")
    demo = (*DEMO, "servo", "--episodes", 1, "--checkpoint", path)
    inline(*demo, "--set", "slices=1", "--reward", first)
    assert "scored again" not in inline(*demo, "--reward", first).stderr
    before = path.read_bytes()
    assert "give --reward again" in inline(*demo, status=2).stderr
    assert "scored again" in inline(*demo, "--reward", second, "--record", tmp_path / "ticks").stderr
    log = load_learner(path).memory.experience.log
    paid = log.steps["paid"] > 0
    assert (paid.sum() > 1150, Checkpoint.read(path).history.reward.name) == (True, second)
    assert log.steps["reward"][paid] == pytest.approx(-(log.drives[paid, 0] ** 2))
    assert [copy.read_bytes() for copy in tmp_path.glob("rig-until-*.ckpt")] == [before]
    again = inline_summary("replay", tmp_path / "ticks")
    assert (again["differing_choices"], again["reward"]) == (0, second)


def test_a_learner_that_keeps_no_steps_is_refused_and_a_recording_gives_it_the_new_reward(goal, tmp_path):
    path, ticks, cost = tmp_path / "saved", tmp_path / "ticks", goal("-1")
    demo = (*DEMO, "grid5", "--steps", 500, "--checkpoint", path)
    recorded = inline_summary(*demo, "--learner", "q-learning", "--record", ticks)
    before = path.read_bytes()
    assert "replay FILE --reward" in inline(*demo, "--reward", cost, status=2).stderr
    assert path.read_bytes() == before
    summary = inline_summary("replay", ticks, "--reward", cost, "--checkpoint", tmp_path / "new")
    assert (summary["recorded"]["episodes"], summary["reward"]) == (recorded["episodes"], cost)
    assert load_learner(tmp_path / "new").values(0)[0].max() < load_learner(path).values(0)[0].min()
    assert Checkpoint.read(tmp_path / "new").history.reward == HostReward(cost).identity(
        Recording(ticks).start.spec
    )


def test_an_error_in_it_ends_the_run_with_its_line_and_all_saved(goal, tmp_path):
    words = ("--learner", "bayesian-sarsa", "--checkpoint", tmp_path / "saved")
    failing = goal("print(1) or 1 / int(abs(state[1]) < 0.003)")
    summary = inline_summary(*DEMO, *words, "--reward", failing, status=1)
    assert "ZeroDivisionError" in summary["error"] and "goal.py, line 3" in summary["error"]
    assert Checkpoint.read(tmp_path / "saved").history.ticks == summary["ticks"] > 0


@pytest.mark.parametrize(
    ("result", "suffix", "status", "cause"),
    [
        ("None", "", 1, "returned None"),
        ("float('nan')", "", 1, "one finite number"),
        ("1e39", "", 1, "one finite number"),
        ("0\ndef short(state): pass", ":short", 2, "must take (previous_state, action, state)"),
        ("0", ":other", 2, "it defines: reward"),
        ("(", "", 1, "SyntaxError"),
    ],
)
def test_a_reward_that_gives_no_number_is_refused(result, suffix, status, cause, goal):
    words = ("grid5", "--learner", "random", "--trials", 1, "--reward", goal(result) + suffix)
    assert cause in inline("trials", *words, status=status).stderr
