"""The planner under a baseline, and after only watching one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from controller import make_learner
from controller.runtime.agent import make_agent
from controller.trials.trial import Bench, Trial
from protocol.messages import FIRST
from sim_plant import load_task
from tests.helpers import inline_summary, learned
from tests.learning import SEED
from tests.runtime.scripted import at

CRANE = f"{Path(__file__).parents[2]}/examples/crane.py:Crane"
MINE = """
def lazy():
    return lambda state: 2 if state[1] >= 0 else 1

def pd():
    return lambda s: min(max(round(1 - 37 * (s[0] - 0.9) - 24 * s[1] + 0.9 * s[2] + 0.008 * s[3]), 0), 2)
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return f"{tmp_path}/mine.py"


def test_it_takes_over_from_a_poor_baseline_and_hands_back_when_an_episode_is_worse(mine):
    bench = Bench(Trial("mountain-car", seed=SEED, baseline=f"{mine}:lazy"))
    bench.loop.run(episodes=20)
    bench.learner.greedy = lambda *_: 1  # It now only coasts, for the same reward at each step.
    bench.loop.run(episodes=22)
    first, *_, learned, spoiled, handed_back = bench.close()["episodes"]
    assert first["baseline_steps"] == first["steps"] > 180
    assert learned["steps"] < 150 and "baseline_steps" not in learned
    assert spoiled["steps"] == 500
    assert handed_back["baseline_steps"] == handed_back["steps"] < 250


def test_the_baseline_gets_a_plant_that_heads_for_a_limit():
    spec = replace(load_task("mountain-car").spec, limits=((0, -1.0, 1.0),))
    agent = make_agent(make_learner(spec), baseline=lambda _: 2)
    agent._trust.earned, agent._trust.floor, agent.learner.greedy = True, -np.inf, lambda *_: 0
    places = np.arange(0, -0.95, -0.02)
    actions = [agent.choose(at(n, FIRST * (n == 0))._replace(state=(x, 0.0))) for n, x in enumerate(places)]
    assert -0.8 < places[actions.index(2)] < -0.6 and set(actions[actions.index(2) :]) == {2}


def test_a_supervised_run_replays_bit_for_bit(mine, tmp_path):
    files = ("--checkpoint", tmp_path / "run", "--record", tmp_path / "ticks")
    inline_summary("demo", "--lockstep", "--episodes", 8, "--baseline", f"{mine}:lazy", *files)
    again = inline_summary("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "replay")
    assert (again["differing_choices"], learned(tmp_path / "replay")) == (0, learned(tmp_path / "run"))


@pytest.mark.parametrize(
    ("task", "baseline"), [(CRANE, "pd"), ("mountain-car", "lazy")], ids=["crane", "car"]
)
def test_after_only_watching_it_keeps_to_what_it_has_seen(task, baseline, mine, tmp_path):
    def usual_return(episodes, *flags):
        run = inline_summary("demo", task, "--lockstep", "--seed", SEED, "--episodes", episodes, *flags)
        return np.median([episode["return"] for episode in run["episodes"]])

    watched = usual_return(
        15, "--learner=baseline", f"--baseline={mine}:{baseline}", "--record", tmp_path / "ticks"
    )
    inline_summary("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "saved", "--seed", SEED)
    assert usual_return(5, "--frozen", "--checkpoint", tmp_path / "saved") > 1.6 * watched
