import csv
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from controller import load_learner
from controller.storage.recording import Recording
from controller.storage.recording_csv import header
from protocol.errors import TickwiseError
from protocol.spec import Spec
from tests.helpers import inline, inline_summary, plant_on, saved_ticks, start_run
from tests.storage.editing import edit_recording

VERSION_1 = Path(__file__).parents[1] / "data" / "version-1" / "bayesian-sarsa-puddle-world.ticks"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "ticks"
    words = ("--lockstep", "--learner", "bayesian-sarsa", "--episodes", 30)
    return path, inline_summary("demo", "grid5", *words, "--record", path)


def rows_of(path):
    return np.concatenate(list(Recording(path).batches()))


def test_the_csv_holds_every_tick(recorded, tmp_path):
    path, summary = recorded
    inline("replay", path, "--csv", tmp_path / "ticks.csv")
    rows = list(csv.DictReader((tmp_path / "ticks.csv").read_text().splitlines()))
    assert len(rows) == summary["ticks"] + 30
    assert [int(row["step"]) for row in rows if row["terminated"] == "1"] == [
        e["steps"] for e in summary["episodes"] if e["terminated"]
    ]
    assert sum(float(row["reward"]) for row in rows) == summary["total_reward"]
    assert (rows[0]["applied"], rows[1]["applied"], rows[-1]["episode"]) == ("", rows[0]["chosen"], "30")
    assert len(inline("replay", path, "--csv", "-", "--steps", 5).stdout.splitlines()) == 1 + 6


def test_the_csv_takes_the_plants_names_and_they_stay_distinct_and_plain():
    spec = Spec(
        "rig",
        low=(0,) * 4,
        high=(1,) * 4,
        drives=((0, 1),) * 2,
        names=("angle", "reward", "=1+1", "", "pwm", ""),
    )
    assert header(spec)[3:12] == [
        *("angle", "reward_", "'=1+1", "state_3", "reward"),
        *("applied_pwm", "applied_1", "chosen_pwm", "chosen_1"),
    ]


def test_another_learner_can_be_trained_on_it_and_is_credited_with_nothing(recorded, tmp_path):
    summary = inline_summary(
        "replay", recorded[0], "--learner", "q-learning", "--checkpoint", tmp_path / "other"
    )
    other, run = load_learner(tmp_path / "other"), summary["recorded"]
    assert (other.name, summary["learner"], summary["mode"]) == ("q-learning", "q-learning", "offline")
    assert (summary["episodes"], summary["total_reward"], summary["step_us"]) == ([], None, None)
    assert (run["learner"], run["episodes"]) == ("bayesian-sarsa", recorded[1]["episodes"])
    assert max(other.values(state)[0].max() for state in range(other.spec.states)) > 0.5
    theirs, ours = inline("replay", recorded[0], "--set", "discount=0.8").stdout.split(
        "(trained on a recording)"
    )
    assert "mean return" in theirs and "mean return" not in ours


def test_it_is_read_up_to_the_last_whole_record(recorded, tmp_path):
    whole, cut, count = recorded[0].read_bytes(), tmp_path / "cut", len(rows_of(recorded[0]))
    for content, expected in (
        (whole[:-1], count - 1),
        (whole + bytes(4096), count),
        (whole[:-9] + b"x" * 9, count - 1),
    ):
        cut.write_bytes(content)
        assert len(rows_of(cut)) == expected
    assert "were left out" in inline("replay", cut).stderr
    for content in (b"", whole[:100], b"time,state\n" * 9):
        cut.write_bytes(content)
        with pytest.raises(TickwiseError, match="cut is not"):
            Recording(cut)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("damage", "records"),
    [
        (lambda part: bytes([part[0] ^ 4]) + part[1:], 1),
        (lambda part: bytes(len(part)), 3),
        (lambda part: part[5:], 1),
    ],
    ids=["a flipped bit", "zeros", "missing bytes"],
)
def test_it_is_read_on_past_damage_which_is_counted(version, damage, records, recorded, tmp_path):
    source = VERSION_1 if version == 1 else recorded[0]
    whole, clean, size = (
        source.read_bytes(),
        rows_of(source),
        Recording(source)._stored.itemsize + 4,
    )
    at = len(whole) - 300 * size
    (path := tmp_path / "ticks").write_bytes(
        whole[:at] + damage(whole[at : at + 3 * size]) + whole[at + 3 * size :]
    )
    assert np.array_equal(rows_of(path)["time"], np.delete(clean["time"], range(-300, records - 300)))
    assert f"damaged records that were left out: {records};" in inline("replay", path).stderr
    summary, expected = inline_summary("replay", path), inline_summary("replay", source)
    assert (summary["damaged_records"], summary["cut"] in (1, 2)) == (records, True)
    assert all(episode in expected["episodes"] for episode in summary["episodes"] if "cut" not in episode)
    assert expected["ticks"] - records - 1 <= summary["ticks"] <= expected["ticks"] + 1


def test_columns_are_found_by_name(recorded, tmp_path):
    def rearrange(header, arrays, rows):
        header["recording"]["columns"] = [["new", "<f8", [2]], *reversed(header["recording"]["columns"])]
        other = np.zeros(
            len(rows), [(name, kind, tuple(shape)) for name, kind, shape in header["recording"]["columns"]]
        )
        for name in rows.dtype.names:
            other[name] = rows[name]
        return other

    edit_recording(shutil.copy(recorded[0], tmp_path / "other"), rearrange)
    assert np.array_equal(rows_of(tmp_path / "other"), rows_of(recorded[0]))


def test_a_killed_controller_leaves_a_recording_that_replays(tmp_path):
    files = ("--record", tmp_path / "ticks", "--checkpoint", tmp_path / "saved", "--save-every", "50ms")
    with (
        plant_on("zeromq", tmp_path, "mountain-car") as link,
        start_run(link, "--learner", "lspi", *files) as run,
    ):
        ticks = saved_ticks(tmp_path / "saved", 20)
        run.finish(-signal.SIGKILL, signal.SIGKILL)
    summary = inline_summary("replay", tmp_path / "ticks")
    assert (summary["ticks"] >= ticks, summary["differing_choices"]) == (True, 0)
