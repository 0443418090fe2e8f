"""`controller replay LOG.csv --plant TASK`."""

import json
from pathlib import Path

import numpy as np
import pytest

from controller import load_learner
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.storage.replay import replay
from sim_plant import load_task
from tests.helpers import inline, inline_summary
from tests.learning import SEED, returns, snapshot
from tests.logs.pid_log import weakened, write_pid_log

QUICK = ("--set", "slices=1")
RECORDING = Path(__file__).parents[1] / "data" / "version-1" / "bayesian-sarsa-puddle-world.ticks"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    write_pid_log(path := tmp_path_factory.mktemp("logs") / "pid.csv", load_task("flywheel"), 5, 100 + SEED)
    return path


def test_from_a_log_of_a_weak_pid_the_first_live_episode_beats_it(log, tmp_path):
    said = inline(
        "replay", log, "--plant", "flywheel", "--checkpoint", saved := tmp_path / "saved", "--seed", SEED
    )
    assert "1,500 steps of 10 ms, in 5 episodes" in said.stdout
    learner, history = load_learner(saved), Checkpoint.read(saved).history
    assert (history.ticks, history.episodes, history.step_seconds) == (1500, 5, 0.01)
    assert not learner.arrays()["experience.log.steps"]["paid"].any(), "the stand-in reward is not kept"
    (pid,) = weakened(load_task("flywheel"), 1, 1000 * SEED)
    learner.plan(400 * learner.slices)  # As while a real plant resets, before it has paid anything.
    returns(learner, rig := load_task("flywheel"), 1)
    assert rig.figures().error < pid.error


def test_a_recordings_own_table_teaches_what_the_recording_does(tmp_path):
    inline("replay", RECORDING, "--csv", table := tmp_path / "run.csv")
    inline(
        "replay", table, "--plant", "puddle-world", "--learner", "lspi", "--checkpoint", tmp_path / "saved"
    )
    from_log, from_recording = load_learner(tmp_path / "saved"), replay(Recording(RECORDING), "lspi").learner
    assert from_log.values((0.3, 0.5))[0].any()
    assert snapshot(from_log) == snapshot(from_recording)


def test_a_reward_on_the_host_scores_the_log_and_a_checkpoint_names_its_plant(log, tmp_path):
    (goal := tmp_path / "goal.py").write_text(
        "def reward(before, drive, state):\n    return -abs(state[0] - 500)"
    )
    first, second = tmp_path / "first", tmp_path / "second"
    inline("replay", log, "--plant", "flywheel", "--steps", 10, "--checkpoint", first, *QUICK)
    inline("replay", log, "--plant", first, "--episodes", 1, "--reward", goal, "--checkpoint", second, *QUICK)
    arrays, history = load_learner(second).arrays(), Checkpoint.read(second).history
    speeds, rewards = arrays["experience.log.states"][1:, 0], arrays["experience.log.steps"]["reward"][1:]
    assert (history.ticks, history.reward.name) == (300, str(goal))
    np.testing.assert_allclose(rewards, -np.abs(speeds - 500), rtol=1e-5)


def test_no_made_up_reward_is_reported_and_the_log_stands_in_the_report(log, tmp_path):
    summary = inline_summary("replay", log, "--plant", "flywheel", "--episodes", 2, "--set", "slices=4")
    logged = summary["recorded"]
    assert (summary["total_reward"], logged["total_reward"], logged["signals"]["best"]["return"]) == (
        None,
    ) * 3
    assert [episode["return"] for episode in logged["episodes"]] == [None, None]
    (tmp_path / "log.json").write_text(json.dumps(summary))
    inline("report", tmp_path / "log.json", "--out", tmp_path)
    assert sorted(file.stem for file in tmp_path.glob("*.png")) == [
        "flywheel-predictions-rig-trained-on-a-log",
        "flywheel-signals-log",
    ]


def test_a_log_at_another_rate_is_refused_unless_the_user_insists(log, tmp_path):
    words = (
        "replay",
        log,
        "--plant",
        "flywheel",
        "--column",
        "time=time*2",
        "--checkpoint",
        tmp_path / "saved",
    )
    assert "steps of 10 ms (100 Hz) in place of 20 ms (50 Hz)" in inline(*words, status=2).stderr
    assert list(tmp_path.iterdir()) == []
    inline(*words, "--any-rate", "--steps", 10, *QUICK)
    assert Checkpoint.read(tmp_path / "saved").history.step_seconds == 0.01


def test_a_plant_that_states_no_step_takes_the_logs_and_is_never_driven(log, tmp_path):
    (plant := tmp_path / "wheel.py").write_text(
        "from sim_plant import load_task\n"
        "class Wheel:\n"
        "    spec = load_task('flywheel').spec\n"
        "    reset = step = actuate = lambda *_, **__: 1 / 0\n"
    )
    words = ("--plant", f"{plant}:Wheel", "--column", "time=time/4", "--steps", 10, *QUICK)
    assert inline_summary("replay", log, *words)["step_seconds"] == pytest.approx(0.0025)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ((), 2, "add --plant TASK"),
        (("--plant", "servo"), 2, "no column for angle"),
        (("--plant", "flywheel", "--checkpoint", "LOG"), 1, "never overwritten"),
        (("--plant", "flywheel", "--csv", "-"), 2, "--csv is for recordings"),
        (("--plant", "flywheel", "--learner", "random"), 2, "learns nothing"),
        (("--plant", "flywheel", "--levels", 2, "--column", "action=episode*1e-50"), 2, "not a whole number"),
        (("--plant", "flywheel", "--levels", 9, "--column", "action=episode"), 2, "has no reward"),
    ],
)
def test_a_bad_request_is_refused_and_harms_nothing(log, words, status, cause):
    before = log.read_bytes()
    assert (
        cause
        in inline("replay", log, *(log if word == "LOG" else word for word in words), status=status).stderr
    )
    assert log.read_bytes() == before
