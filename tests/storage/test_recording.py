import csv
import signal

import pytest

from controller import load_learner
from controller.storage.recording import Recording
from protocol.errors import TickwiseError
from tests.helpers import controller, plant_on, start_run, summary_of


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "ticks"
    words = ("--lockstep", "--learner", "bayesian-sarsa", "--episodes", 30, "--telemetry", "off")
    return path, summary_of("demo", "grid5", *words, "--record", path)


def count(path):
    return sum(map(len, Recording(path).batches()))


def test_the_csv_holds_every_tick(recorded, tmp_path):
    path, summary = recorded
    controller("replay", path, "--csv", tmp_path / "ticks.csv")
    rows = list(csv.DictReader((tmp_path / "ticks.csv").read_text().splitlines()))
    assert len(rows) == summary["ticks"] + 30
    assert [int(row["step"]) for row in rows if row["terminated"] == "1"] == [
        e["steps"] for e in summary["episodes"]
    ]
    assert sum(float(row["reward"]) for row in rows) == summary["total_reward"]
    assert (rows[0]["applied"], rows[1]["applied"], rows[-1]["episode"]) == ("", rows[0]["chosen"], "30")


def test_another_learner_can_be_trained_on_it(recorded, tmp_path):
    summary = summary_of("replay", recorded[0], "--learner", "q-learning", "--checkpoint", tmp_path / "other")
    other = load_learner(tmp_path / "other")
    assert (other.name, summary["recorded"]["episodes"]) == ("q-learning", recorded[1]["episodes"])
    assert max(other.values(state)[0].max() for state in range(other.spec.states)) > 0.5


def test_it_is_read_up_to_the_last_whole_record(recorded, tmp_path):
    whole, cut, rows = recorded[0].read_bytes(), tmp_path / "cut", count(recorded[0])
    for content, expected in (
        (whole[:-1], rows - 1),
        (whole + bytes(4096), rows),
        (whole[:-9] + b"x" * 9, rows - 1),
    ):
        cut.write_bytes(content)
        assert count(cut) == expected
    assert "were left out" in controller("replay", cut).stderr
    for content in (b"", whole[:100], b"time,state\n" * 9):
        cut.write_bytes(content)
        with pytest.raises(TickwiseError, match="cut is not"):
            Recording(cut)


def test_a_killed_controller_leaves_a_recording_that_replays(tmp_path):
    with plant_on("zeromq", tmp_path, "mountain-car") as link:
        with start_run(link, "--learner", "lspi", "--record", tmp_path / "ticks").wait_for(
            " ticks"
        ) as learning:
            learning.finish(-signal.SIGKILL, signal.SIGKILL)
    summary = summary_of("replay", tmp_path / "ticks")
    assert (summary["ticks"] > 20, summary["differing_choices"]) == (True, 0)


def test_nothing_is_ever_overwritten(recorded):
    path = recorded[0]
    before = path.read_bytes()
    for words in (
        ("demo", "--record", path),
        ("replay", path, "--csv", path),
        ("replay", path, "--checkpoint", path),
    ):
        assert "exists already" in controller(*words, status=1).stderr
    assert path.read_bytes() == before
