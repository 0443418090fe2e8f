import json
import zipfile

import numpy as np
import pytest

from controller import Spec, load_learner, make_learner, save_learner
from controller.storage.checkpoint import Checkpoint
from protocol.errors import TickwiseError
from sim_plant import load_task
from tests.helpers import inline, inline_summary, plant_on, start_run
from tests.learning import snapshot

DEMO = ("demo", "--lockstep", "--steps", 50, "--telemetry", "off")


def test_numpy_opens_a_checkpoint_and_finds_the_learners_arrays(saved):
    with np.load(saved) as archive:
        assert json.loads(archive["header.json"])["version"] == 2
        for name, array in load_learner(saved).arrays().items():
            assert (archive[name].shape, archive[name].dtype) == (array.shape, array.dtype)


def test_a_cut_or_damaged_checkpoint_never_opens_as_something_else(saved):
    whole, rng, expected = saved.read_bytes(), np.random.default_rng(0), snapshot(load_learner(saved))
    for at in rng.integers(len(whole), size=60).tolist() + list(range(len(whole) - 400, len(whole), 7)):
        saved.write_bytes(whole[:at])
        with pytest.raises(TickwiseError, match="saved is not a whole"):
            load_learner(saved)
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            arrays = snapshot(load_learner(saved))
        except TickwiseError:
            continue
        assert arrays == expected


@pytest.mark.parametrize("content", [b"", b"my notes\n", b"\x80\x04K\x01."])
def test_a_foreign_file_is_refused_by_name_and_never_overwritten(content, tmp_path):
    (tmp_path / "thesis").write_bytes(content)
    assert "thesis is not" in inline(*DEMO, "--checkpoint", tmp_path / "thesis", status=1).stderr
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
    assert said in inline(*DEMO, *words, "--checkpoint", saved, status=status).stderr
    assert saved.read_bytes() == before


def test_init_from_leaves_its_file_and_another_name_or_link_is_only_mentioned(saved, tmp_path):
    inline(*DEMO, "--checkpoint", saved, "--set", "epsilon=0.1")
    before, rig = saved.read_bytes(), tmp_path / "rig"
    done = inline(
        *DEMO, "gym:MountainCar-v0", "--bounds=0=-1.2:0.5", "--init-from", saved, "--checkpoint", rig
    )
    assert "it was learned on mountain-car" in done.stderr
    assert (saved.read_bytes(), Checkpoint.read(rig).history.ticks) == (before, 100)
    assert load_learner(rig).settings["epsilon"] == 0.1


def test_a_frozen_policy_is_greedy_and_changes_nothing(saved):
    before, learner, plant = saved.read_bytes(), load_learner(saved), load_task("mountain-car")
    state, actions = plant.reset()[0], []
    for _ in range(50):
        actions.append(learner.greedy(np.float32(state)))
        state = plant.step(actions[-1])[0]
    summary = inline_summary(*DEMO, "--checkpoint", saved, "--frozen", "--record", saved.with_name("ticks"))
    rows = inline("replay", saved.with_name("ticks"), "--csv", "-").stdout.splitlines()[1:51]
    assert [int(row.split(",")[7]) for row in rows] == actions
    assert (saved.read_bytes(), summary["dictionary_size"]) == (before, learner.dictionary_size)


def test_two_controllers_cannot_share_a_file_by_any_name(saved, tmp_path):
    (tmp_path / "alias").symlink_to(saved)
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, "--checkpoint", saved).wait_for("saving to") as first:
            assert "another controller" in inline(*DEMO, "--checkpoint", tmp_path / "alias", status=1).stderr
            first.interrupt()
        inline_summary("run", "--link", link, "--checkpoint", tmp_path / "alias", "--steps", 1)
    assert (tmp_path / "alias").is_symlink()


def test_a_resumed_run_takes_its_name_and_episodes_from_the_live_plant(saved):
    summary = inline_summary(
        *DEMO[:3], 250, "gym:MountainCar-v0", "--bounds=0=-1.2:0.5", "--endless", "--init-from", saved
    )
    assert (summary["plant"]["name"], len(summary["windows"])) == ("MountainCar-v0", 2)


def test_numpy_numbers_in_a_spec_or_a_seed_can_be_saved(tmp_path):
    spec = Spec("rig", np.int64(2), states=np.int64(3), episodic=np.True_, discount=np.float32(0.5))
    save_learner(make_learner(spec, "q-learning", seed=np.int64(3)), tmp_path / "saved")
    assert load_learner(tmp_path / "saved").spec == Spec("rig", 2, states=3, discount=0.5)
