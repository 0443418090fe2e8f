"""No command replaces a file of another kind."""

import os

import numpy as np
import pytest

from controller import load_learner, save_learner
from protocol.errors import TickwiseError
from tests.helpers import inline

DEMO = ("demo", "--learner", "bayesian-sarsa", "--lockstep", "--steps", 20, "--telemetry", "off")
TRIALS = ("trials", "loop", "--learner", "q-learning", "--trials", 1, "--steps", 100)


def test_each_output_replaces_its_own_kind_and_no_other(saved, tmp_path):
    writers = {
        tmp_path / "policy.h": ("export", saved, "-o"),
        tmp_path / "curves.csv": (*TRIALS, "--csv"),
        tmp_path / "learned": (*DEMO, "--checkpoint"),
    }
    for path, words in [*writers.items()] * 2:
        inline(*words, path)
    inline("keygen", tmp_path / "lab.key")
    inline(*DEMO, "--record", tmp_path / "ticks")
    (tmp_path / "mine.h").write_text("/* The pins of my board. */")
    np.savez(tmp_path / "data.npz", readings=[1])
    files = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file() and path != saved}
    for own, words in writers.items():
        for path in files.keys() - {own}:
            assert path.name in inline(*words, path, status=1).stderr
    for path in files.keys() - {tmp_path / "learned"}:
        with pytest.raises(TickwiseError, match="is not a checkpoint"):
            save_learner(load_learner(saved), path)
    for path in files:
        for words in (
            ("demo", "--record"),
            *(("replay", tmp_path / "ticks", flag) for flag in ("--csv", "--checkpoint")),
        ):
            assert "exists already" in inline(*words, path, status=1).stderr
    assert {
        path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file() and path != saved
    } == files


def test_two_outputs_of_one_command_cannot_be_one_file(saved, tmp_path):
    inline(*DEMO, "--record", tmp_path / "ticks")
    (tmp_path / "alias").symlink_to(new := tmp_path / "new")
    os.link(saved, tmp_path / "twin")
    for words in (
        ("replay", tmp_path / "ticks", "--csv", new, "--checkpoint", tmp_path / "alias"),
        (*DEMO, "--record", new, "--checkpoint", f"{tmp_path}/./new"),
        (*DEMO, "--init-from", saved, "--checkpoint", tmp_path / "twin"),
    ):
        assert "a file of its own" in inline(*words, status=2).stderr
    assert not new.exists()


def test_a_save_keeps_the_mode_and_nothing_replaces_a_write_protected_file(saved, tmp_path):
    saved.chmod(0o640)
    inline(*DEMO, "--checkpoint", saved, "--save-every", "1ms")
    assert saved.stat().st_mode & 0o777 == 0o640
    inline("export", saved, "-o", header := tmp_path / "policy.h")
    for path, words in ((saved, (*DEMO, "--checkpoint")), (header, ("export", saved, "-o"))):
        path.chmod(0o444)
        before = path.stat()
        assert "write-protected" in inline(*words, path, status=1).stderr
        assert path.stat().st_mtime_ns == before.st_mtime_ns
    inline(*DEMO, "--checkpoint", saved, "--frozen")
