"""A run's saves, and its summary, when signals come and disks and processes fail."""

import itertools
import json
import os
import resource
import signal
import tempfile

import pytest

from benchmarks.kills import kills
from controller import Spec, make_learner, save_learner
from controller.runtime.options import RunOptions
from controller.runtime.run import Run
from controller.runtime.worker import handle, housekeeping
from controller.storage.checkpoint import Checkpoint
from controller.storage.locations import claim, runs_folder
from controller.trials.trial import Trial, run_trial
from tests.helpers import children_of, inline_summary, plant_on, saved_ticks, start_run, wait_until

SARSA = ("--learner", "bayesian-sarsa")
OFTEN = ("--save-every", "50ms")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_run_with_no_flag_saves_as_it_goes_and_when_it_is_stopped(stop, tmp_path):
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, *SARSA, *OFTEN).wait_for("saving to") as learning:
            (path,) = runs_folder().glob("*.ckpt")
            saved_ticks(path)
            summary = json.loads(learning.finish(send=stop))
    assert summary["checkpoint"] == str(path) in learning.said
    assert (Checkpoint.read(path).history.ticks, list(runs_folder().iterdir())) == (summary["ticks"], [path])


def test_a_demo_saves_by_itself_only_on_a_plant_of_the_users_own(tmp_path):
    (tmp_path / "mine.py").write_text("from sim_plant.tasks.loop import Loop")
    tasks, words = ("loop", f"{tmp_path}/mine.py:Loop"), ("--learner", "q-learning", "--steps", 1)
    assert [bool(inline_summary("demo", task, *words)["checkpoint"]) for task in tasks] == [False, True]


def test_after_a_kill_at_any_moment_the_checkpoint_opens_and_is_recent(tmp_path):
    assert max(kills(5, tmp_path, *SARSA)) < 2
    assert len(list(tmp_path.glob("*.draft"))) <= 1


@pytest.mark.parametrize("name", ["planner", "q-learning"])
def test_a_save_costs_what_is_in_use(name, tmp_path):
    learner = make_learner(Spec("vast", 4, states=250_000), name)
    for state, following in itertools.pairwise([0, 7, 123_456, 249_999]):
        learner.learn(state, 1, -1.0, following, 0)
    save_learner(learner, tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 100_000 < learner.memory_bytes / 100


def test_the_drafts_and_locks_of_killed_runs_are_cleared_and_those_of_live_ones_are_not():
    (folder := runs_folder()).mkdir(parents=True)
    with claim(folder / "live.ckpt"):
        for name in (
            "dead.ckpt",
            ".dead.ckpt.lock",
            "dead.ckpt.12.draft",
            "live.ckpt.13.draft",
            "dead.ckpt.1st.draft",
        ):
            (folder / name).touch()
        with plant_on("zeromq", folder, "loop", "--lockstep") as link:
            os.unlink(
                inline_summary("run", "--link", link, "--learner", "q-learning", "--steps", 1)["checkpoint"]
            )
        assert {*os.listdir(folder)} == {
            "dead.ckpt",
            "dead.ckpt.1st.draft",
            ".live.ckpt.lock",
            "live.ckpt.13.draft",
        }


def test_a_full_disk_leaves_the_last_good_checkpoint_and_the_run_going(saved, tmp_path):
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, "--checkpoint", saved, *OFTEN, "--record", tmp_path / "ticks") as learning:
            saved_ticks(saved)
            for pid in (learning.process.pid, *children_of(learning.process.pid)):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (1000, 1000))
            learning.wait_for("the last good checkpoint stands").wait_for("stops short")
            good = saved.read_bytes()
            learning.wait_for(" ticks", learning.said.count(" ticks") + 1)
            summary = json.loads(learning.finish(1, signal.SIGINT))
    assert (saved.read_bytes(), summary["checkpoint"], list(tmp_path.glob("*.draft"))) == (good, None, [])
    assert "cannot save" in summary["error"]
    assert 0 < inline_summary("replay", tmp_path / "ticks")["ticks"] < summary["ticks"]


def struck(folder, blow, after, task="grid5", **options):
    """The summary of a lockstep run on which `blow(worker)` fell once, after so many rows."""
    fell = []

    def watch():
        if hasattr(worker, "shared") and worker.shared.journal.count >= after and not fell:
            fell.append(blow(worker))

    with plant_on("zeromq", folder, task, "--lockstep") as link, handle.Worker() as worker:
        options = {"checkpoint": folder / "saved"} | options
        summary = Run(RunOptions(link, learner="q-learning", telemetry="off", **options), watch=watch).play(
            worker
        )
    assert fell and Checkpoint.read(summary["checkpoint"]).history.ticks == summary["ticks"]
    return summary


def test_if_its_folder_goes_the_last_save_lands_elsewhere(tmp_path):
    (usb := tmp_path / "usb").mkdir()
    summary = struck(
        tmp_path, lambda _: usb.rename(tmp_path / "gone"), 0, checkpoint=usb / "saved", steps=100
    )
    assert "cannot save" in summary["error"]


def test_a_file_that_is_write_protected_or_replaced_during_a_run_is_left_alone(tmp_path):
    assert (
        "write-protected"
        in struck(tmp_path, lambda _: (tmp_path / "saved").chmod(0o444), 0, steps=9)["error"]
    )
    notes = tmp_path / "notes"
    summary = struck(tmp_path, lambda _: notes.write_text("mine"), 0, checkpoint=notes, steps=9)
    assert (notes.read_text(), "is not a checkpoint" in summary["error"]) == ("mine", True)


def test_a_run_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert len(struck(tmp_path, lambda _: None, 0, episodes=3)["episodes"]) == 3


def test_a_full_temporary_folder_loses_no_episode(tmp_path):
    def fill(worker):
        resource.prlimit(worker._process.pid, resource.RLIMIT_FSIZE, (110, 110))

    summary = struck(tmp_path, fill, 0, episodes=60)
    assert summary["episodes"] == run_trial(Trial("grid5", "q-learning", episodes=60))["episodes"]


@pytest.mark.parametrize(("blow", "said"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "stuck for 1 s")])
def test_if_the_worker_fails_the_controller_saves_and_sums_up_by_itself(blow, said, tmp_path, monkeypatch):
    monkeypatch.setattr(housekeeping, "REPORT_EVERY", 0.05)

    def strike(worker):
        wait_until(lambda: worker.idle)
        assert worker.shared.progress.rows, "some rows are the worker's to count, and some the controller's"
        monkeypatch.setattr(handle, "PATIENCE", 1.0)
        os.kill(worker._process.pid, blow)

    summary = struck(tmp_path, strike, 2000)
    expected = run_trial(Trial("grid5", "q-learning", steps=summary["ticks"]))
    assert said in summary["error"]
    assert [episode for episode in summary["episodes"] if "cut" not in episode] == expected["episodes"]
    assert sum(summary["histograms"]["step"]["counts"]) >= summary["ticks"]
