"""What a report shows a control engineer: signals, step responses, predictions and the deadline."""

import json
import shutil
from pathlib import Path

import pytest

from controller.report.control import control_table
from controller.report.curves import latency_figure
from controller.report.results import Result, by_plant, read_results
from controller.report.signals import predictions_figure, signals_figure
from controller.trials.trial import Trial, run_trial
from protocol.errors import UsageError
from sim_plant import load_task
from sim_plant.tasks.pid import pid_episodes
from tests.helpers import inline, inline_summary

DATA = Path(__file__).parents[1] / "data" / "version-1"
TUNED = "pid:7.325,1.57,0.1425,0.00625"  # The servo's own gains, in radians and seconds.


def summary_of(*trial, **options):
    return json.loads(json.dumps(run_trial(Trial(*trial, maps=True, **options))))


@pytest.fixture(scope="module")
def pid():
    return summary_of("servo", "baseline", episodes=3, baseline=TUNED)


@pytest.fixture(scope="module")
def car():
    return summary_of("mountain-car", episodes=3)


def test_the_baselines_figures_come_first_and_agree_with_the_rigs_own(pid):
    (groups,) = by_plant([Result(summary_of("servo", "random", episodes=3)), Result(pid)])
    table = {title: cells for title, *cells in control_table(groups)}
    assert table[""] == ["baseline", "random"]
    own = pid_episodes(load_task("servo"), 3)
    error, travel = (table[title] for title in ("mean error in angle, rad", "travel of drive"))
    assert float(error[0]) == pytest.approx(4 * sum(episode.error for episode in own) / 3, rel=0.05)
    assert float(travel[0]) == pytest.approx(2 * sum(episode.travel for episode in own) / 3, rel=0.15)
    value, ratio = error[1].split()
    assert float(ratio.strip("()")) == pytest.approx(float(value) / float(error[0]), rel=0.01)
    assert 0.02 < float(table["rise time of angle, s"][0]) < 0.2
    assert table["limit hits a trial"][0] == "0"


def test_signals_stand_against_time_under_the_plants_names_and_units(pid):
    axes = signals_figure(Result(pid)).axes
    first, drive = axes[0], axes[len(axes) // 2]
    assert (first.get_ylabel(), drive.get_ylabel(), drive.get_xlabel()) == ("angle, rad", "drive", "time, s")
    assert first.get_title().startswith("first") and "last: episode 3" in axes[len(axes) // 2 - 1].get_title()
    setpoint, reading = first.get_lines()
    assert [list(line.get_ydata()) for line in (reading, setpoint)] == pid["signals"]["first"]["states"]
    assert reading.get_xdata()[-1] == pytest.approx(2.0)


def test_predictions_stand_beside_what_happened(car):
    for axes in predictions_figure(Result(car)).axes:
        model, still = (float(word.strip(",")) for word in axes.get_title().split() if word[0].isdigit())
        assert 0 < model < 0.3 * still


def test_the_deadline_is_on_the_latency_plot(pid):
    (groups,) = by_plant([Result(pid | {"rate_hz": 200.0})])
    deadline = latency_figure(groups).axes[0].get_lines()[-1]
    assert (deadline.get_label(), deadline.get_xdata()[0]) == ("deadline at 200 Hz", 5000)


def test_runs_are_told_apart_by_their_labels_or_else_their_baselines(pid):
    other = pid | {"baseline": "pid:1,0,0"}
    labelled = [Result(pid, "before"), Result(pid, "after"), Result(pid | {"learner": "random"}, "after")]
    (groups,) = by_plant([*labelled, Result(pid), Result(other)])
    assert [group.label for group in groups] == [
        "before",
        "after: baseline",
        "after: random",
        f"baseline baseline={TUNED}",
        "baseline baseline=pid:1,0,0",
    ]


def test_an_episode_that_was_steered_is_in_no_curve_and_is_not_called_cut(pid):
    result = Result(pid | {"episodes": [pid["episodes"][0] | {"steered": True}, *pid["episodes"][1:]]})
    assert (len(result.curve), result.cut, result.steered) == (2, 0, 1)


def test_a_run_and_its_recording_give_the_same_report(tmp_path):
    words = ("--learner", "baseline", "--baseline", TUNED, "--episodes", 2, "--record", tmp_path / "run=1")
    (tmp_path / "run.json").write_text(json.dumps(inline_summary("demo", "servo", "--lockstep", *words)))
    for name in ("run.json", "run=1"):
        inline("report", f"my <rig>={tmp_path / name}", "--out", tmp_path / f"of {name}")
    pages = [
        (tmp_path / f"of {name}" / "index.html").read_text(encoding="utf-8") for name in ("run.json", "run=1")
    ]
    assert pages[0] == pages[1]
    assert all(
        words in pages[0] for words in ("<h2>my &lt;rig&gt;</h2>", "overshoot of angle", "servo signals")
    )


def test_a_checkpoint_may_stand_in_for_a_recordings_learner(tmp_path):
    recording = shutil.copy(DATA / "bayesian-sarsa-puddle-world.ticks", tmp_path / "a=b")
    inline("report", recording, "--model", DATA / "planner-puddle-world.ckpt", "--out", tmp_path)
    assert (tmp_path / "puddle-world-predictions-bayesian-sarsa.png").exists()
    refusal = inline("report", recording, "--model", DATA / "lspi-mountain-car.ckpt", status=2)
    assert "does not fit" in refusal.stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda s: s["signals"]["last"]["states"].pop(),
        lambda s: s["signals"]["last"]["steps"].pop(),
        lambda s: s["signals"].update(best=3),
        lambda s: s["predictions"][0].update(start=10**6),
        lambda s: s["control"][0].update(limit_hits="many"),
        lambda s: s.update(step_seconds=-1),
    ],
)
def test_signals_that_do_not_fit_are_refused(car, damage):
    damage(summary := json.loads(json.dumps(car)))
    with pytest.raises(UsageError, match="in.json is not a summary"):
        read_results(json.dumps(summary).encode(), "in.json")
