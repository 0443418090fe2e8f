"""Files that a release wrote, which every later release must open whole. Never regenerate them: add more."""

import json
from pathlib import Path

import numpy as np
import pytest

from controller import LEARNERS, load_learner
from controller.learners.planner import Planner, experience
from controller.numerics.memory import columns
from controller.storage.checkpoint import Checkpoint
from controller.storage.learner_migrations import from_version_1
from controller.storage.recording import Recording
from controller.storage.replay import replay
from protocol.errors import TickwiseError, UsageError
from sim_plant import load_task
from tests.learning import drive

DATA = Path(__file__).parents[1] / "data"
# As the release that wrote each checkpoint had them: its steps and each action's value in one state,
# and its greedy action in each of `some_states`.
EXPECTED, GREEDY = (
    {
        f"{file.parent.name}/{name}": value
        for file in DATA.glob(f"*/{kind}.json")
        for name, value in json.loads(file.read_text()).items()
    }
    for kind in ("expected", "greedy")
)
PLANNERS = [name for name in sorted(EXPECTED) if name.endswith("planner-puddle-world.ckpt")]


def some_states(spec):
    """All of a discrete plant's, or else the middles of 10 x 10 cells."""
    shares = (np.array(list(np.ndindex(10, 10))) + 0.5) / 10
    return range(spec.states) or spec.low + shares * np.subtract(spec.high, spec.low)


def greedy_actions(learner):
    return "".join(str(learner.greedy(state)) for state in some_states(learner.spec))


def test_every_learner_has_a_stored_checkpoint():
    assert {Checkpoint.read(file).learner for file in DATA.glob("*/*.ckpt")} >= set(LEARNERS)


def test_the_stored_rig_learner_drives_as_it_did_and_goes_on_learning():
    """It was stored with no workspace, as a best policy is, for size."""
    learner, expected = load_learner(DATA / "version-2/rig-servo.ckpt"), DATA / "version-2/rig-servo.json"
    states, drives = json.loads(expected.read_text()).values()
    np.testing.assert_allclose([learner.greedy(state)[0] for state in states], drives, atol=1e-3)
    weights = learner.memory.policy.weights.copy()
    drive(learner, load_task("servo"), 300)
    assert learner.memory.experience.counts.rows == 802 + 301
    assert (learner.memory.policy.weights != weights).any()


@pytest.mark.parametrize("name", sorted(EXPECTED))
def test_a_stored_checkpoint_holds_what_it_held_and_goes_on_learning(name):
    learner, expected = load_learner(DATA / name), EXPECTED[name]
    assert Checkpoint.read(DATA / name).history.ticks == expected["ticks"]
    np.testing.assert_allclose(learner.values(expected["state"])[0], expected["values"], rtol=1e-5)
    assert greedy_actions(learner) == GREEDY[name]
    drive(learner, load_task(learner.spec.name), 200)
    assert 0 < np.abs(learner.values(expected["state"])[0] - expected["values"]).max() < np.inf


def test_the_planner_of_version_1_goes_on_from_all_its_kept_steps():
    old, learner = (read(DATA / PLANNERS[0]) for read in (Checkpoint.read, load_learner))
    arrays, kept = learner.arrays(), 400
    states, numbers, labels = (
        old.arrays[f"world.experience.{name}"].reshape(512, -1)[:kept]
        for name in ("states", "numbers", "labels")
    )
    steps = arrays["experience.steps"]
    assert np.array_equal(np.hstack([arrays["experience.states"], arrays["experience.next_states"]]), states)
    assert np.array_equal([steps["reward"], steps["action"], steps["ended"]], [numbers[:, 0], *labels.T])
    learner.plan(3000)  # With no new step, so that all it knows of rewards comes from the old ones.
    workspace = learner.memory.workspace
    assert workspace.progress.counted == workspace.fit.round.steps == kept
    estimated = (workspace.estimates["state_reward"] + workspace.estimates["action_reward"])[:kept]
    assert np.abs(estimated - steps["reward"]).mean() < 0.2 * steps["reward"].std()


@pytest.mark.parametrize("name", [name for name in sorted(EXPECTED) if name.startswith("version-1")])
def test_a_version_1_array_that_is_short_or_missing_is_refused_or_was_not_needed(name):
    old, whole = Checkpoint.read(DATA / name), load_learner(DATA / name)
    blank, arrays, refused = type(whole)(whole.spec, whole.settings), old.arrays, 0
    for key, array in arrays.items():
        for damaged in (
            arrays | {key: array[:-1]},
            {other: arrays[other] for other in arrays if other != key},
        ):
            try:
                migrated = from_version_1(blank, damaged)
            except UsageError:
                refused += 1
            else:
                assert all(
                    a.tobytes() == migrated[k].tobytes() for k, a in from_version_1(blank, arrays).items()
                )
    assert refused >= 8


@pytest.mark.parametrize("name", PLANNERS)
def test_stored_files_open_after_a_workspace_field_is_renamed_and_a_column_added(name, monkeypatch):
    """As a later release might. What it opens is then run by today's code, which is compiled already."""
    steps, whole_arrays = load_learner(DATA / name).arrays()["experience.steps"], Planner.whole_arrays
    renamed = {"workspace.update_counts": "workspace.updates"}
    monkeypatch.setattr(
        Planner, "whole_arrays", lambda self: {renamed.get(k, k): a for k, a in whole_arrays(self).items()}
    )
    monkeypatch.setattr("controller.learners.choosing.entry_point", lambda *_: None)
    monkeypatch.setattr(experience, "STEP", columns(weight=float, **dict(experience.STEP.descr)))
    if name.startswith("version-2"):
        with pytest.raises(TickwiseError, match="experience.steps.weight is missing"):
            load_learner(DATA / name)
    monkeypatch.setattr(Planner, "ADDED_COLUMNS", (*Planner.ADDED_COLUMNS, "experience.steps.weight"))
    later = load_learner(DATA / name).arrays()
    assert all((later["experience.steps"][column] == steps[column]).all() for column in steps.dtype.names)
    monkeypatch.undo()
    learner = Planner(*(getattr(load_learner(DATA / name), field) for field in ("spec", "settings")))
    learner.restore(later | {"experience.steps": later["experience.steps"][list(steps.dtype.names)]})
    assert greedy_actions(learner) == GREEDY[name]
    drive(learner, load_task(learner.spec.name), 50)
    assert learner.memory.workspace.progress.counted > len(steps)


@pytest.mark.parametrize("file", sorted(DATA.glob("*/*.ticks")), ids=lambda file: file.parent.name)
def test_a_stored_recording_rebuilds_its_learner(file):
    recording, expected = Recording(file), EXPECTED[f"{file.parent.name}/{file.stem}.ckpt"]
    learner, _, summary, _ = replay(recording)
    assert (summary["ticks"], recording.unread_bytes) == (expected["ticks"], 0)
    np.testing.assert_allclose(learner.values(expected["state"])[0], expected["values"], rtol=1e-5)
