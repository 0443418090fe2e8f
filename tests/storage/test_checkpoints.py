import json
import os
import resource
import signal
import zipfile

import numpy as np
import pytest

from benchmarks.kills import kills
from controller import Spec, load_learner, make_learner, save_learner
from controller.runtime.options import RunOptions
from controller.runtime.run import Run
from controller.runtime.worker import handle
from controller.storage.checkpoint import Checkpoint
from protocol.errors import TickwiseError
from sim_plant import load_task
from tests.helpers import children_of, controller, learned, plant_on, run, start_run, summary_of, wait_until
from tests.learning import drive

SARSA = ("--learner", "bayesian-sarsa")
DEMO = ("demo", "--lockstep", "--steps", 50, "--telemetry", "off")


@pytest.fixture
def saved(tmp_path):
    plant = load_task("mountain-car")
    learner = make_learner(plant.spec, "bayesian-sarsa")
    drive(learner, plant, 300)
    save_learner(learner, tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_run_with_no_flag_saves_as_it_goes_and_when_it_is_stopped(stop, tmp_path):
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, *SARSA, "--save-every", "0.1s").wait_for("saving to") as learning:
            (path,) = (tmp_path / "state" / "tickwise" / "runs").glob("*.ckpt")
            wait_until(lambda: Checkpoint.read(path).history.ticks)
            summary = json.loads(learning.finish(send=stop))
    assert str(path) == summary["checkpoint"]
    assert str(path) in learning.said
    assert Checkpoint.read(path).history.ticks == summary["ticks"]


def test_after_a_kill_at_any_moment_the_checkpoint_opens_and_is_recent(tmp_path):
    assert max(kills(5, tmp_path)) < 2
    assert len(list(tmp_path.glob("*.draft"))) <= 1


def test_a_full_disk_leaves_the_last_good_checkpoint_and_the_run_going(saved, tmp_path):
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        words = ("--checkpoint", saved, "--save-every", "0.1s", "--record", tmp_path / "ticks")
        with start_run(link, *words).wait_for(" ticks") as learning:
            for pid in (learning.process.pid, *children_of(learning.process.pid)):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (1000, 1000))
            learning.wait_for("the last good checkpoint stands").wait_for("stops short")
            good = saved.read_bytes()
            learning.wait_for(" ticks", 2)
            summary = json.loads(learning.finish(1, signal.SIGINT))
    assert (saved.read_bytes(), summary["checkpoint"], list(tmp_path.glob("*.draft"))) == (good, None, [])
    assert "cannot save" in summary["error"]
    assert 0 < summary_of("replay", tmp_path / "ticks")["ticks"] < summary["ticks"]


def test_if_its_folder_goes_the_last_save_lands_elsewhere(tmp_path):
    (tmp_path / "usb").mkdir()
    with plant_on("zeromq", tmp_path, "loop") as link:
        with start_run(link, *SARSA, "--checkpoint", tmp_path / "usb" / "saved").wait_for(
            " ticks"
        ) as learning:
            (tmp_path / "usb").rename(tmp_path / "gone")
            summary = json.loads(learning.finish(1, signal.SIGINT))
    assert Checkpoint.read(summary["checkpoint"]).history.ticks == summary["ticks"]


def test_a_cut_or_damaged_checkpoint_never_opens_as_something_else(saved):
    whole, rng, expected = saved.read_bytes(), np.random.default_rng(0), learned(saved)
    for at in rng.integers(len(whole), size=60).tolist() + list(range(len(whole) - 400, len(whole), 7)):
        saved.write_bytes(whole[:at])
        with pytest.raises(TickwiseError, match="saved is not a whole"):
            load_learner(saved)
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            arrays = load_learner(saved).arrays()
        except TickwiseError:
            continue
        assert {name: array.tobytes() for name, array in arrays.items()} == expected


@pytest.mark.parametrize("content", [b"", b"my notes\n", b"\x80\x04K\x01."])
def test_a_foreign_file_is_refused_by_name_and_never_overwritten(content, tmp_path):
    (tmp_path / "thesis").write_bytes(content)
    assert "thesis is not" in controller(*DEMO, "--checkpoint", tmp_path / "thesis", status=1).stderr
    assert (tmp_path / "thesis").read_bytes() == content


def test_a_pickle_inside_a_checkpoint_is_never_loaded(saved):
    with zipfile.ZipFile(saved, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([{}], object))
    with pytest.raises(TickwiseError, match="not a whole"):
        load_learner(saved)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["puddle-world"], 1, "4 actions in place of 3"),
        (["gym:Acrobot-v1"], 1, "in place of states in [-1.2, 0.5]"),
        (["--learner", "lspi"], 1, "holds bayesian-sarsa, and --learner asks for lspi"),
        (["--set", "length_scale=0.5"], 2, "was learned with length_scale"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_with_the_difference(words, status, said, saved):
    before = saved.read_bytes()
    assert said in controller(*DEMO, *words, "--checkpoint", saved, status=status).stderr
    assert saved.read_bytes() == before


def test_init_from_leaves_its_file_and_another_name_link_or_rate_is_only_mentioned(saved, tmp_path):
    controller(*DEMO, "--checkpoint", saved, "--set", "epsilon=0.1")
    before, rig = saved.read_bytes(), tmp_path / "rig"
    done = controller(
        "demo",
        "gym:MountainCar-v0",
        "--bounds=0=-1.2:0.5",
        "--steps",
        50,
        "--init-from",
        saved,
        "--checkpoint",
        rig,
    )
    assert "it was learned on mountain-car" in done.stderr
    assert (
        saved.read_bytes(),
        Checkpoint.read(rig).history.ticks,
        load_learner(rig).settings["epsilon"],
    ) == (before, 100, 0.1)


def test_a_frozen_policy_is_greedy_and_changes_nothing(saved):
    before, learner, plant = saved.read_bytes(), load_learner(saved), load_task("mountain-car")
    state, actions = plant.reset()[0], []
    for _ in range(50):
        actions.append(learner.greedy(np.float32(state)))
        state = plant.step(actions[-1])[0]
    summary = summary_of(*DEMO, "--checkpoint", saved, "--frozen", "--record", saved.with_name("ticks"))
    rows = controller("replay", saved.with_name("ticks"), "--csv", "-").stdout.splitlines()[1:51]
    assert [int(row.split(",")[7]) for row in rows] == actions
    assert (saved.read_bytes(), summary["dictionary_size"]) == (before, learner.dictionary_size)


def test_two_controllers_cannot_share_a_file_by_any_name(saved, tmp_path):
    (tmp_path / "alias").symlink_to(saved)
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, "--checkpoint", saved).wait_for("saving to") as first:
            assert (
                "another controller" in controller(*DEMO, "--checkpoint", tmp_path / "alias", status=1).stderr
            )
            first.interrupt()
        run(link, "--checkpoint", tmp_path / "alias", "--steps", 1)
    assert (tmp_path / "alias").is_symlink()


def test_a_resumed_run_takes_its_name_and_episodes_from_the_live_plant(saved):
    summary = summary_of(
        *DEMO[:3], 250, "gym:MountainCar-v0", "--bounds=0=-1.2:0.5", "--endless", "--init-from", saved
    )
    assert (summary["plant"]["name"], len(summary["windows"])) == ("MountainCar-v0", 2)


def test_numpy_numbers_in_a_spec_or_a_seed_can_be_saved(tmp_path):
    spec = Spec("rig", np.int64(2), states=np.int64(3), episodic=np.True_, discount=np.float32(0.5))
    save_learner(make_learner(spec, "q-learning", seed=np.int64(3)), tmp_path / "saved")
    assert load_learner(tmp_path / "saved").spec == Spec("rig", 2, states=3, discount=0.5)


def test_no_other_output_may_replace_a_checkpoint(saved, tmp_path):
    (other := tmp_path / "other").write_bytes(before := saved.read_bytes())
    for words in (("export", saved, "-o", other), ("trials", "loop", "--csv", other)):
        assert "is left alone" in controller(*words, status=1).stderr
    assert other.read_bytes() == before


@pytest.mark.parametrize(("blow", "said"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "stuck for 1 s")])
def test_if_the_second_process_fails_the_controller_saves_by_itself(blow, said, tmp_path, monkeypatch):
    monkeypatch.setattr(handle, "PATIENCE", 1.0)
    began = []

    def strike():
        if hasattr(worker, "shared") and worker.shared.journal.count > 20 and not began:
            began.append(os.kill(worker._process.pid, blow))

    with plant_on("zeromq", tmp_path, "loop") as link, handle.Worker() as worker:
        options = RunOptions(link, learner="q-learning", checkpoint=tmp_path / "saved", telemetry="off")
        summary = Run(options, watch=strike).play(worker)
    assert said in summary["error"]
    assert Checkpoint.read(tmp_path / "saved").history.ticks == summary["ticks"] >= 20
