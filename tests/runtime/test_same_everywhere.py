"""One seed gives one run: in-process, over each link, stopped and resumed, or replayed."""

import pytest

from controller import LEARNERS
from controller.storage.recording import Recording
from controller.storage.replay import replay
from controller.trials.trial import Bench, Trial
from tests.helpers import learned, plant_on, run, start_plant, summary_of, task_for
from tests.wire import Wire

SEED = ("--seed", 5)


def in_process(task, learner, **limit):
    bench = Bench(Trial(task, learner, seed=5))
    bench.loop.run(**limit)
    return bench.close(), bits(bench.learner)


def bits(learner):
    return {name: array.tobytes() for name, array in learner.arrays().items()}


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_over_every_link_resumed_and_replayed(learner, tmp_path):
    task, saved = task_for(learner), tmp_path / "saved"
    expected, arrays = in_process(task, learner, episodes=6)

    with Wire(tmp_path) as wire, start_plant(task, wire.plant_end, "--lockstep", *SEED):
        serial = run(wire.controller_end, "--learner", learner, "--episodes", 6, *SEED)
    assert (serial["episodes"], learned(serial["checkpoint"])) == (expected["episodes"], arrays)

    with plant_on("zeromq", tmp_path, task, "--lockstep", *SEED) as link:
        first = run(link, "--learner", learner, "--episodes", 4, "--checkpoint", saved, *SEED)
        second = run(link, "--episodes", 2, "--checkpoint", saved, "--record", tmp_path / "ticks")
    assert (first["episodes"] + second["episodes"], learned(saved)) == (expected["episodes"], arrays)

    again = replay(Recording(tmp_path / "ticks"))
    assert (bits(again.learner), again.summary["episodes"]) == (arrays, second["episodes"])


def test_trial_i_has_seed_n_plus_i():
    trials = summary_of(
        "trials", "puddle-world", "--learner", "lspi", "--trials", 2, "--episodes", 3, "--seed", 4
    )
    assert (
        trials[0]["episodes"]
        != trials[1]["episodes"]
        == in_process("puddle-world", "lspi", episodes=3)[0]["episodes"]
    )


def test_a_real_time_run_that_misses_nothing_is_the_same_too(tmp_path):
    expected, arrays = in_process("puddle-world", "bayesian-sarsa", steps=60)
    for attempt in range(8):  # A busy machine may miss a tick, and that run says nothing either way.
        saved = tmp_path / f"{attempt}"
        words = ("--rate", 40, "--steps", 60, "--checkpoint", saved, "--telemetry", "off", *SEED)
        summary = summary_of("demo", "puddle-world", "--learner", "bayesian-sarsa", *words)
        if not summary["missed"]:
            break
    assert (summary["missed"], summary["total_reward"], learned(saved)) == (
        0,
        expected["total_reward"],
        arrays,
    )


@pytest.mark.parametrize("kind", ["serial", "zeromq"])
def test_lockstep_with_a_tenth_of_the_frames_damaged_equals_the_clean_run(kind, tmp_path):
    expected, arrays = in_process("puddle-world", "bayesian-sarsa", episodes=4)
    with plant_on(kind, tmp_path, "puddle-world", "--lockstep", "--corrupt", "10%", *SEED) as link:
        summary = run(link, "--learner", "bayesian-sarsa", "--episodes", 4, *SEED)
    assert (summary["episodes"], learned(summary["checkpoint"])) == (expected["episodes"], arrays)
    assert summary["rejected"] > summary["ticks"] / 20


def test_a_rough_real_time_run_replays_exactly(tmp_path):
    """Too fast for all its planning, with lost and late messages, and paused for saves."""
    rough = ("--rate", 5000, "--loss", "5%", "--delay", "1ms", "--jitter", "2ms", "--save-every", "50ms")
    files = ("--checkpoint", tmp_path / "run", "--record", tmp_path / "ticks", "--telemetry", "off")
    summary = summary_of("demo", "--steps", 5000, *rough, *files)
    again = summary_of("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "replay")
    assert summary["lost"] > 100
    assert (learned(tmp_path / "replay"), again["differing_choices"]) == (learned(tmp_path / "run"), 0)
    assert (again["episodes"], again["missed"]) == (summary["episodes"], summary["missed"])
