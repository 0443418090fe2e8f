"""The best policy is never lost."""

import shutil
import signal

import numpy as np
import pytest

from controller import load_learner, save_learner
from controller.learners.restoring import lasting
from controller.runtime.judge import Judge, standing
from controller.storage.checkpoint import Checkpoint
from controller.storage.history import Best, History
from protocol.controller_session import NO_REWARD
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG
from tests.helpers import Background, inline, inline_summary, saved_ticks

SWAPPED = """
from sim_plant.tasks.mountain_car import MountainCar

class Swapped(MountainCar):
    def step(self, action):
        return super().step(2 - action)

class Dead(MountainCar):
    def step(self, action):
        return super().step(1)
"""


def judged(*episodes, history=History(), episodic=True):  # noqa: B008
    """The history after these episodes, each a return or else a list of (reward, flags, steps)."""
    judge = Judge(episodic, history)
    for number, episode in enumerate(episodes, 1):
        judge.note(0.0, FIRST, 0)
        for step in episode if isinstance(episode, list) else [(episode, TERMINATED, 1)]:
            judge.note(*step)
            if judge.candidate:
                judge.accept(0, number)
    return judge.updated(history)


def test_one_lucky_episode_does_not_make_a_policy_the_best():
    assert judged(-9, -1).best is None
    assert judged(*[-5] * 5, -9, -9, -9, -9, -1).best.episodes == 3


def test_a_policy_that_has_just_failed_is_not_the_best_whatever_the_mean():
    assert judged(-1000, -300, -110, -104, -104, -500).best.episodes == 5


def test_cut_episodes_are_not_judged_and_lost_rewards_do_not_flatter():
    cut, unpaid = [(0, TRUNCATED | WATCHDOG, 1)], [(0, TERMINATED | NO_REWARD, 1)]
    lossy = [(-1, 0, 1), (-1, 0, 3), (0, NO_REWARD, 1), (-1, TERMINATED, 1)]
    history = judged(-5, -5, -5, cut, [(0, 0, 1)], unpaid, lossy)
    assert ([total for total, _ in history.recent], history.best.episodes) == ([-5, -5, -5, -6], 3)


def test_of_two_ways_to_one_reward_the_shorter_is_the_better():
    slow, quick = ([(0, 0, 1)] * steps + [(1, TERMINATED, 1)] for steps in (20, 8))
    assert judged(*[slow] * 5, *[quick] * 5, *[slow] * 5).best.episodes == 10


def test_an_endless_plant_is_judged_on_windows():
    history = judged(
        [(reward, 0, 1) for reward in (0, 1, 2, 3, 4, 0, 0, 0) for _ in range(100)], episodic=False
    )
    assert [total for total, _ in history.best.scores] == [0, 100, 200, 300, 400]


def test_a_policy_that_came_with_no_scores_stays_the_best_until_it_is_beaten():
    inherited = History(best=Best(0, 0))
    assert judged(*[-500] * 9, history=inherited).best.episodes == 0
    assert judged(*[-500] * 5, -104, history=inherited).best.episodes == 6


def test_a_collapse_is_called_clearly_worse_and_mere_scatter_hardly_ever():
    noisy = [np.random.default_rng(seed).normal(-30, 15, 100).tolist() for seed in range(100)]
    assert sum(standing(judged(*returns))["newest_is_worse"] for returns in noisy) <= 3
    assert all(standing(judged(*returns, -200, -200, -200))["newest_is_worse"] for returns in noisy)


def test_after_four_episodes_with_swapped_wires_the_good_policy_comes_back(tmp_path):
    (tmp_path / "wires.py").write_text(SWAPPED)
    path, copy, demo = tmp_path / "saved", tmp_path / "copy", ("demo", "--lockstep")
    good = inline_summary(*demo, "--episodes", 12, "--checkpoint", path)
    assert not good["best"]["newest_is_worse"]
    inline_summary(*demo, f"{tmp_path}/wires.py:Swapped", "--episodes", 4, "--checkpoint", path)
    shutil.copy(path, copy)
    frozen = (*demo, "--episodes", 1, "--frozen", "--init-from", copy)
    newest, best = inline_summary(*frozen), inline_summary(*frozen, "--best")
    assert best["episodes"][0]["steps"] < 150 < newest["episodes"][0]["steps"]
    assert (newest["mode"], best["mode"]) == ("frozen", "frozen-best")
    resumed = inline_summary(*demo, "--episodes", 3, "--init-from", copy, "--best")
    assert np.median([episode["steps"] for episode in resumed["episodes"]]) < 150
    # The planner soon copes with swapped wires, and its returns recover. With a dead motor they cannot.
    done = inline(
        *demo, f"{tmp_path}/wires.py:Dead", "--episodes", 3, "--checkpoint", path, "--telemetry", "off"
    )
    assert "clearly worse, at -500; --best" in done.stdout
    assert "clearly worse" in inline("export", path, "-o", tmp_path / "policy.h").stderr


@pytest.fixture
def recorded(tmp_path):
    files = ("--checkpoint", tmp_path / "saved", "--record", tmp_path / "ticks")
    return inline_summary("demo", "grid5", "--learner", "q-learning", "--lockstep", "--episodes", 60, *files)


def kept(path, best):
    return {name: array.tobytes() for name, array in lasting(load_learner(path, best).arrays()).items()}


def test_the_best_is_the_learner_at_that_episode_and_is_what_export_takes(recorded, tmp_path):
    saved, then, number = tmp_path / "saved", tmp_path / "then", recorded["best"]["episodes"]
    again = inline_summary("replay", tmp_path / "ticks", "--episodes", number, "--checkpoint", then)
    assert (again["episodes"], again["ticks"]) == (recorded["episodes"][:number], recorded["best"]["ticks"])
    assert kept(saved, True) == kept(then, False) == kept(then, True)
    inline("export", saved, "--best", "-o", tmp_path / "best.h")
    inline("export", then, "-o", tmp_path / "then.h")
    assert (tmp_path / "best.h").read_text() == (tmp_path / "then.h").read_text()


def test_the_best_outlasts_a_kill_whether_it_was_judged_or_not(recorded, tmp_path):
    judged_file, bare = tmp_path / "saved", tmp_path / "bare"
    save_learner(load_learner(judged_file), bare)
    for path in (judged_file, bare):
        before, words = kept(path, True), ("--set", "epsilon=1", "--save-every", "50ms", "--telemetry", "off")
        with Background("controller", "demo", "grid5", "--rate", 100, "--checkpoint", path, *words) as run:
            saved_ticks(path, Checkpoint.read(path).history.ticks + 10)
            run.finish(-signal.SIGKILL, signal.SIGKILL)
        assert kept(path, True) == before != kept(path, False)
