"""One seed gives one run: in-process, over each link, stopped and resumed, or replayed."""

import pytest

from controller import LEARNERS, load_learner
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from controller.storage.replay import replay
from controller.trials.trial import Bench, Trial
from tests.helpers import inline_summary, plant_on, task_for
from tests.learning import snapshot

SEED = ("--seed", 5)


def in_process(task, learner, **limit):
    bench = Bench(Trial(task, learner, {"slices": 4} if learner == "rig" else {}, seed=5))
    bench.loop.run(**limit)
    bench.loop.agent.finish()
    return bench.close(), snapshot(bench.learner)


def saved(path, best=False):
    return snapshot(load_learner(path, best))


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_over_every_link_resumed_and_replayed(learner, tmp_path):
    task, whole, parts, episodes = task_for(learner), tmp_path / "whole", tmp_path / "parts", 4
    expected, arrays = in_process(task, learner, episodes=episodes)
    words = ("--learner", learner, *SEED, *["--set=slices=4"] * (learner == "rig"))

    serial = inline_summary(
        "demo", task, "--serial", "--lockstep", *words, "--episodes", episodes, "--checkpoint", whole
    )
    assert (serial["episodes"], saved(whole)) == (expected["episodes"], arrays)

    with plant_on("zeromq", tmp_path, task, "--lockstep", *SEED) as link:
        run = ("run", "--link", link, "--checkpoint", parts, "--episodes", episodes // 2)
        first, second = inline_summary(*run, *words), inline_summary(*run, "--record", tmp_path / "ticks")
    assert (first["episodes"] + second["episodes"], saved(parts)) == (expected["episodes"], arrays)
    assert (second["best"], saved(parts, best=True)) == (serial["best"], saved(whole, best=True))

    again = replay(Recording(tmp_path / "ticks"))
    assert (snapshot(again.learner), again.summary["episodes"]) == (arrays, second["episodes"])
    assert again.history == Checkpoint.read(parts).history


def test_trial_i_has_seed_n_plus_i():
    words = ("--learner", "lspi", "--trials", 2, "--episodes", 3, "--seed", 4, "--jobs", 1)
    first, second = (trial["episodes"] for trial in inline_summary("trials", "puddle-world", *words))
    assert first != second == in_process("puddle-world", "lspi", episodes=3)[0]["episodes"]


def test_a_real_time_run_that_misses_nothing_is_the_same_too(tmp_path):
    expected, arrays = in_process("puddle-world", "bayesian-sarsa", steps=30)
    for attempt in range(8):  # A busy machine may miss a tick, and that run says nothing either way.
        words = ("--rate", 40 / (1 + attempt), "--steps", 30, "--checkpoint", tmp_path / f"{attempt}", *SEED)
        summary = inline_summary("demo", "puddle-world", "--learner", "bayesian-sarsa", *words)
        if not summary["missed"]:
            break
    assert (summary["missed"], summary["total_reward"]) == (0, expected["total_reward"])
    assert saved(summary["checkpoint"]) == arrays


@pytest.mark.parametrize("link", [("--serial",), ()], ids=["serial", "zeromq"])
def test_lockstep_with_a_tenth_of_the_frames_damaged_equals_the_clean_run(link, tmp_path):
    expected, arrays = in_process("puddle-world", "bayesian-sarsa", episodes=2)
    words = (
        "--lockstep",
        "--corrupt",
        "10%",
        "--episodes",
        2,
        "--checkpoint",
        tmp_path / "saved",
        *link,
        *SEED,
    )
    summary = inline_summary("demo", "puddle-world", "--learner", "bayesian-sarsa", *words)
    assert (summary["episodes"], saved(tmp_path / "saved")) == (expected["episodes"], arrays)
    assert summary["rejected"] > summary["ticks"] / 20


def test_a_rough_real_time_run_replays_exactly(tmp_path):
    """Too fast for all its planning, with lost and late messages, and paused for saves."""
    rough = ("--rate", 5000, "--loss", "5%", "--delay", "1ms", "--jitter", "2ms", "--save-every", "50ms")
    files = ("--checkpoint", tmp_path / "run", "--record", tmp_path / "ticks")
    summary = inline_summary("demo", "--steps", 5000, *rough, *files)
    again = inline_summary("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "replay")
    assert summary["lost"] > 100
    assert (saved(tmp_path / "replay"), again["differing_choices"]) == (saved(tmp_path / "run"), 0)
    assert (again["episodes"], again["missed"]) == (summary["episodes"], summary["missed"])


def test_a_demo_waits_for_a_plant_that_is_slow_to_make_its_port(monkeypatch):
    monkeypatch.setattr("protocol.links.serial_line.SerialLink.patience", 0.001)
    words = "grid5", "--serial", "--lockstep", "--learner", "q-learning", "--steps", 5
    assert inline_summary("demo", *words)["ticks"] == 5
