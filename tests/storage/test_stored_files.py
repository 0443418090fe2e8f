"""Files that a release wrote, which every later release must open whole. Never regenerate them: add more."""

import json
from pathlib import Path

import numpy as np
import pytest

from controller import LEARNERS, load_learner
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.storage.replay import replay
from sim_plant import load_task
from tests.learning import drive

STORED = Path(__file__).parents[1] / "data" / "version-1"
# For each checkpoint: its steps, and each action's value in one state, when it was written.
EXPECTED = json.loads((STORED / "expected.json").read_text())


def test_every_learner_has_a_stored_checkpoint():
    assert {Checkpoint.read(STORED / name).learner for name in EXPECTED} == set(LEARNERS)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_checkpoint_holds_what_it_held_and_goes_on_learning(name):
    learner, expected = load_learner(STORED / name), EXPECTED[name]
    assert Checkpoint.read(STORED / name).history.ticks == expected["ticks"]
    np.testing.assert_allclose(learner.values(expected["state"])[0], expected["values"], rtol=1e-5)
    drive(learner, load_task(learner.spec.name), 200)
    assert 0 < np.abs(learner.values(expected["state"])[0] - expected["values"]).max() < np.inf


def test_the_stored_recording_rebuilds_its_learner():
    recording, expected = (
        Recording(STORED / "bayesian-sarsa-puddle-world.ticks"),
        EXPECTED["bayesian-sarsa-puddle-world.ckpt"],
    )
    learner, _, summary, _ = replay(recording)
    assert (summary["ticks"], recording.unread_bytes) == (expected["ticks"], 0)
    np.testing.assert_allclose(learner.values(expected["state"])[0], expected["values"], rtol=1e-5)
