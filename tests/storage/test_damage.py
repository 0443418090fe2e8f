"""A file is checked before it costs memory or reaches compiled code."""

import shutil
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from controller import LEARNERS, load_learner, make_learner, save_learner
from controller.storage import checkpoint
from controller.storage.history import Best, History
from controller.storage.recording import Recording
from controller.storage.replay import replay
from controller.trials.trial import Bench, Trial
from protocol.errors import TickwiseError
from sim_plant import load_task
from tests.helpers import command, inline, inline_summary, task_for
from tests.storage.editing import edit_checkpoint, edit_recording, npy

VERSION_1 = Path(__file__).parents[1] / "data" / "version-1"


def refused_cheaply(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(TickwiseError, match=cause):
            load_learner(path)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("member", ["policy.more.npy", "header.json"])
def test_a_zip_bomb_is_refused_unopened(version, member, saved):
    if version == 1:
        shutil.copy(VERSION_1 / "q-learning-grid5.ckpt", saved)
    load_learner(saved)
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.filelist = [info for info in archive.filelist if info.filename != member]
        archive.NameToInfo.pop(member, None)
        archive.writestr(member, bytes(50_000_000))
    refused_cheaply(saved, "more than its learner can hold|header .* too long")


def test_an_array_that_lies_about_its_shape_is_refused(saved):
    load_learner(saved)
    lie = npy(np.zeros(1)).replace(b"(1,), }        ", b"(100000000,), }")
    edit_checkpoint(saved, lambda _, arrays: arrays.update({next(iter(arrays)): lie}))
    refused_cheaply(saved, "is not a whole")


def test_a_header_cannot_raise_the_memory_that_is_reserved(saved):
    load_learner(saved)
    edit_checkpoint(saved, lambda header, _: header["settings"].update(capacity=9000, memory_limit_mb=1e9))
    refused_cheaply(saved, "cannot open .* --set memory_limit_mb")


def test_a_memory_limit_that_the_user_raised_is_kept(tmp_path):
    save_learner(
        make_learner(load_task("grid5").spec, "q-learning", {"memory_limit_mb": 5000}), tmp_path / "saved"
    )
    assert load_learner(tmp_path / "saved").settings["memory_limit_mb"] == 5000


def test_a_headers_text_never_reaches_the_terminal_raw(saved):
    demo = ("demo", "--lockstep", "--steps", 1, "--telemetry", "off", "--init-from", saved)
    edit_checkpoint(saved, lambda header, _: header["history"].update(plant_name="\x1b[2J", link="\x1b]0;x"))
    assert "learned on ?[2J at ?]0;x" in inline(*demo).stderr
    edit_checkpoint(saved, lambda header, _: header["settings"].update({"\x1b[2J": 1}))
    assert "\x1b" not in inline(*demo, status=1).stderr


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "grid5.ticks"
    inline_summary("demo", "grid5", "--learner", "planner", "--lockstep", "--steps", 200, "--record", path)
    return path


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("action", 4, "action is not one"),
        ("chosen", 100, "action is not one"),
        ("state", 25, "state is not one"),
        ("state", 0.5, "state is not one"),
        ("reward", np.nan, "reward is not finite"),
        ("steps", 30_000, "count"),
        ("learned", 300, "counts"),
        ("planned", 60_000, "slices"),
        ("command", 1, "command"),
    ],
)
def test_an_edited_row_is_refused_with_the_cause(column, value, cause, recording, tmp_path):
    sources = [recording] + [VERSION_1 / "bayesian-sarsa-puddle-world.ticks"] * (
        column not in ("state", "command")
    )
    for source in sources:
        path = Path(shutil.copy(source, tmp_path / "edited"))
        edit_recording(path, lambda header, arrays, rows: rows[column].__setitem__(3, value))
        with pytest.raises(TickwiseError, match=f"edited is not a whole tickwise recording.*{cause}"):
            replay(Recording(path))


def test_seeded_damage_is_refused_or_harmless_under_caps_on_memory_and_time(recording, tmp_path):
    words = ("--baseline", "pid:2,0,0", "--set", "slices=1", "--steps", 100, "--lockstep")
    inline_summary("demo", "servo", *words, "--record", tmp_path / "servo.ticks")
    files = [recording, tmp_path / "servo.ticks", *VERSION_1.glob("*.ckpt"), *VERSION_1.glob("*.ticks")]
    for task, learner in [("grid5", "planner"), *((task_for(name), name) for name in LEARNERS)]:
        bench = Bench(Trial(task, learner))
        bench.loop.run(steps=400)
        files.append(tmp_path / f"{learner}-{task}.ckpt")
        history = History(400, best=Best(400, 0, ((1.0, 1.0),)), recent=((1.0, 1.0),))
        checkpoint.save_learner(bench.learner, files[-1], history, checkpoint.copy_of(bench.learner))
    line = command("tests.storage.seeded_damage", tmp_path, 20, *files)
    done = subprocess.run(line, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    last = done.stdout.splitlines()[-1]
    assert done.returncode == 0, f"{last}\n{done.stderr}"
    opened, refused = map(int, last.split())
    assert refused > opened > 0
