"""`controller report`, and the maps that it draws."""

import base64
import copy
import csv
import json
import re
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

from controller.cli import report
from controller.learners import make_learner
from controller.metrics.policy_maps import MAX_STATES, SIDE, maps
from controller.report.curves import by_episode, latency_figure
from controller.report.policy_maps import maps_figure
from controller.report.results import RETURN, Maps, Result, by_plant, interval
from controller.trials.trial import Trial, run_trial
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from tests.helpers import controller, inline_summary
from tests.learning import Dial, drive, snapshot


@pytest.fixture(scope="module")
def maze():
    trials = [Trial("mini-maze", "adfq", seed=seed, steps=600, evaluate=0.1, maps=True) for seed in range(2)]
    return json.loads(json.dumps([run_trial(trial) for trial in trials]))


@pytest.fixture
def write(tmp_path):
    def write(content, map=None):
        (tmp_path / "in.json").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        report.main(Namespace(files=[str(tmp_path / "in.json")], out=tmp_path / "out", map=map, model=None))
        return tmp_path / "out"

    return write


def test_the_page_holds_its_images_and_needs_nothing_else(maze, tmp_path):
    car = run_trial(Trial("mountain-car", "bayesian-sarsa", episodes=3, maps=True))
    done = controller("report", "-", "--out", tmp_path, input=json.dumps([*maze, car]))
    assert done.stdout.strip() == str(tmp_path / "index.html")
    page, files = (tmp_path / "index.html").read_text(encoding="utf-8"), sorted(tmp_path.glob("*.png"))
    assert [file.stem for file in files] == [
        *(f"mini-maze-{name}" for name in ("latency", "learning", "maps-adfq")),
        *(f"mountain-car-{name}" for name in ("latency", "learning", "maps-bayesian-sarsa")),
        "mountain-car-signals-bayesian-sarsa",
    ]
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    held = {base64.b64decode(source.removeprefix("data:image/png;base64,")) for source in sources}
    assert held == {file.read_bytes() for file in files}
    rows = csv.DictReader((tmp_path / "trials.csv").read_text().splitlines())
    assert [float(row["total_reward"]) for row in rows] == [s["total_reward"] for s in (*maze, car)]


def test_a_plants_name_stays_plain_text(maze, write):
    summary = copy.deepcopy(maze[0]) | {"learner": r"$\bad{$", "maps": None}
    summary["plant"]["name"] = "=1+1<script>\x1b[2J../"
    out = write(summary)
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "=1+1&lt;script&gt;?[2J" in page and "<script" not in page
    assert (out / "trials.csv").read_text().splitlines()[1].startswith("'=1+1<script>?[2J")
    assert len(list(out.glob("1-1-script-2j-*.png"))) == 2


def test_a_run_with_no_finished_episode_as_windows_saves_it(write):
    summary = run_trial(Trial("grid10", "adfq", steps=5))
    assert (write(json.dumps(summary).encode("utf-16")) / "grid10-learning.png").exists()


def test_a_run_of_a_grid_is_drawn_as_that_grid(maze, write, tmp_path):
    def picture(summary, **options):
        return (write(summary, **options) / "mini-maze-maps-adfq.png").read_bytes()

    over_a_link = copy.deepcopy(maze[0])
    del over_a_link["maps"]["grid"]
    assert picture(over_a_link) == picture(maze[0])
    (tmp_path / "map.txt").write_text("S.G")
    with pytest.raises(UsageError, match="112 discrete states in place of 3"):
        picture(over_a_link, map=str(tmp_path / "map.txt"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda s: b"", "is not JSON"),
        (lambda s: json.dumps(s).encode()[:-9], "is not JSON"),
        (lambda s: b"[" * 100_000, "is not JSON"),
        (lambda s: [], "holds no trials"),
        (lambda s: [3], "is not a summary"),
        (lambda s: {"name": "other"}, "has no 'learner'"),
        (lambda s: s | {"episodes": [{"steps": 1}]}, "has no 'return'"),
        (lambda s: s | {"maps": s["maps"] | {"value": [1]}}, "is not a summary"),
        (lambda s: s | {"maps": s["maps"] | {"grid": ["SG"]}}, "grid does not fit"),
        (lambda s: s | {"maps": s["maps"] | {"trajectory": [[999]]}}, "trajectory leaves"),
    ],
)
def test_bad_input_is_refused_by_name_and_nothing_is_written(maze, write, tmp_path, damage, cause):
    with pytest.raises(UsageError, match=f"in.json .*{cause}"):
        write(damage(maze[0]))
    assert not (tmp_path / "out").exists()


def test_groups_are_named_by_what_tells_them_apart(maze):
    other = maze[0] | {"settings": maze[0]["settings"] | {"epsilon": 0.5}}
    (groups,) = by_plant([Result(s) for s in (*maze, other, other | {"learner": "ktd-q"})])
    assert [(g.label, len(g.results)) for g in groups] == [
        ("adfq epsilon=0.1", 2),
        ("adfq epsilon=0.5", 1),
        ("ktd-q", 1),
    ]


def test_a_frozen_or_a_resumed_run_is_not_pooled_with_a_learning_one(maze):
    modes = "learning", "frozen", "frozen-best", "resumed"
    (groups,) = by_plant([Result(maze[0] | {"mode": mode, "seed": seed}) for seed, mode in enumerate(modes)])
    assert [g.label for g in groups] == [
        "adfq",
        "adfq (frozen)",
        "adfq (frozen at its best)",
        "adfq (resumed)",
    ]


def test_a_recordings_figures_stand_under_the_learner_that_earned_them(write):
    recording = Path(__file__).parents[1] / "data" / "version-1" / "bayesian-sarsa-puddle-world.ticks"
    out = write(summary := inline_summary("replay", recording, "--learner", "lspi"))
    rows = csv.DictReader((out / "trials.csv").read_text().splitlines())
    assert [(row["learner"], row["total_reward"], bool(row["step_us_p50"])) for row in rows] == [
        ("bayesian-sarsa", str(summary["recorded"]["total_reward"]), True),
        ("lspi (trained on a recording)", "", False),
    ]
    assert "lspi" not in (out / "curves.csv").read_text()


def test_cut_episodes_are_in_no_curve_or_mean_and_are_shown_with_lost_states_and_the_error(maze, write):
    whole, cut = (
        {"steps": 102, "return": -102, "terminated": True},
        {"steps": 9, "return": -9, "terminated": False, "cut": True},
    )
    out = write(
        maze[0]
        | {"episodes": [cut, whole, cut], "lost": 7, "error": "it <broke>", "maps": None, "evaluations": None}
    )
    (trial,), (episode,) = (
        csv.DictReader((out / f"{name}.csv").read_text().splitlines()) for name in ("trials", "curves")
    )
    assert [trial[key] for key in ("late_return", "cut", "lost", "error")] == [
        "-102.0",
        "2",
        "7",
        "it <broke>",
    ]
    assert (episode["return"], episode["tick"]) == ("-102.0", "111")
    page = (out / "index.html").read_text(encoding="utf-8")
    assert (
        "<th>cut short</th><th>lost states</th>" in page and "ended with an error: it &lt;broke&gt;" in page
    )


def test_a_report_replaces_an_older_one_and_nothing_else(maze, write):
    out = write(summary := maze[0] | {"maps": None, "histograms": {}})
    for path in sorted(write(summary).iterdir()):
        path.write_text("mine")
        with pytest.raises(TickwiseError, match=f"{path.name} exists and is not"):
            write(summary)
        assert path.read_text() == "mine"
        path.unlink()
    assert len(list(out.iterdir())) == 0


def test_the_interval_is_students():
    assert interval([1, 2, 3]) == pytest.approx((2, 4.3027 / 3**0.5), rel=1e-4)
    assert np.isnan(interval([1])[1])


def test_a_long_curve_is_averaged_in_blocks_as_far_as_every_trial_went(maze):
    rising = [{"steps": 1, "return": i + 1, "terminated": True} for i in range(3000)]
    ((group,),) = by_plant([Result(maze[0] | {"episodes": rising[:n], "seed": n}) for n in (3000, 1001)])
    x, y = by_episode(RETURN)(group)
    assert len(x) <= 400 and x[-1] == 1000.5
    np.testing.assert_allclose(y, [x, x])


def test_runs_with_one_seed_are_not_pooled_as_trials(maze):
    ((first, second),) = by_plant([Result(maze[0]), Result(maze[0])])
    assert second.label == f"{first.label} (2)"


def test_latency_is_pooled_over_trials(maze):
    bins = [{"us": [1, 10], "counts": [5, 1]}, {"us": [1, 5], "counts": [3, 1]}]
    (groups,) = by_plant(
        [Result(maze[0] | {"histograms": {"step": b}, "seed": i}) for i, b in enumerate(bins)]
    )
    (line,) = latency_figure(groups).axes[0].get_lines()
    assert line.get_xydata().tolist() == [[1, 100], [5, 20], [10, 10]]


def test_the_trajectory_is_the_last_whole_episode():
    summary = run_trial(Trial("grid5", "adfq", steps=4100, maps=True))
    path = [state for (state,) in summary["maps"]["trajectory"]]
    assert (path[0], path[-1], len(path)) == (0, 24, summary["episodes"][-1]["steps"] + 1)


def test_maps_of_many_dimensions_cut_through_the_trajectory():
    learner = make_learner(spec := Spec("box", 2, (0, 0, -1), (40, 80, 1)), "bayesian-sarsa")
    learner.learn((10, 60, 0.5), 1, 3.0, (0, 0, 0), 0, terminated=True)
    before = snapshot(learner)
    found = Maps(maps(learner, [[1, 1, 0.4], [2, 2, 0.5], [3, 3, 0.9]]), spec)
    mean, deviation = learner.values((10.5, 61, 0.5))
    assert found.held == [0.5] and found.policy[10, 30] == 1
    assert (found.value[10, 30], found.deviation[10, 30]) == pytest.approx((mean[1], deviation[1]), rel=1e-3)
    assert snapshot(learner) == before
    assert maps_figure(spec, found).axes[1].images[0].get_array()[30, 10] == found.value[10, 30]


def test_maps_of_one_dimension_and_of_too_many_states():
    drive(learner := make_learner(Dial.spec, "lspi"), Dial(), 100)
    found = Maps(maps(learner, []), Dial.spec)
    assert found.value.shape == (SIDE,) and found.deviation is None
    assert list(maps_figure(Dial.spec, found).axes[1].get_lines()[0].get_ydata()) == list(found.value)
    assert maps(make_learner(Spec("large", 2, states=MAX_STATES + 1), "q-learning"), []) is None
