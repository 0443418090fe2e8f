"""Policies that are made to fit a board keep to their budget there, and `export` says what that cost."""

import copy
import functools
import re

import numpy as np
import pytest

from controller.export import distilling
from controller.export.network import Network
from controller.learners import make_learner
from controller.storage.checkpoint import save_learner
from controller.storage.history import History
from firmware_stub import in_the_loop
from firmware_stub.build import Options, build
from protocol.errors import UsageError
from sim_plant import load_task
from tests.export.test_export import trained
from tests.firmware_stub.c_plant import need_board
from tests.firmware_stub.test_boards import firmware_stub
from tests.helpers import inline
from tests.learning import SEED, drive

HARNESS_BYTES = 2000  # The least that the sketch around a policy takes.


@functools.cache
def servo():
    learner = make_learner((plant := load_task("servo")).spec, seed=SEED)
    drive(learner, plant, 1200, SEED)
    return learner


def export(learner, folder, *flags, status=0):
    """What it said, on one line."""
    save_learner(learner, folder / "saved", History(step_seconds=0.005 if learner.spec.drives else 0.01))
    done = inline("export", folder / "saved", "-o", folder / "exported.h", *flags, status=status)
    return " ".join((done.stdout + done.stderr).split())


def run_on(board, task, folder, episodes=1):
    need_board(board)
    image = build(board, folder, Options(baud=in_the_loop.BAUD, policy=folder / "exported.h", relay=True))
    return image, list(in_the_loop.episodes(image, folder / "port", load_task(task), episodes, 1))


def returns(said):
    return [float(x) for x in re.search(r"return is (\S+), against the learner's (\S+) ", said).groups()]


def assert_as_promised(said, image, episode):
    """Returns the promise, in bytes and microseconds."""
    size, time = map(
        float, re.search(r"point, and takes at most (\S+) KB of flash and (\S+) ms", said).groups()
    )
    assert 0.6e3 * size < image.sizes["the whole image"][0] - HARNESS_BYTES <= 1e3 * size
    assert 0.6e3 * time < episode.slowest_us <= 1e3 * time
    return 1e3 * size, 1e3 * time


def test_by_default_the_servo_fits_an_uno_and_is_exact_elsewhere(tmp_path):
    said = export(servo(), tmp_path)
    image, (small,) = run_on("uno", "servo", tmp_path)
    size, time = assert_as_promised(said, image, small)
    assert (size <= 10_000, time <= 2500, "in the learner's model" in said) == (True, True, True)
    (exact,), plant, learner = (
        run_on("cortex-m", "servo", tmp_path)[1],
        load_task("servo"),
        copy.deepcopy(servo()),
    )
    state = plant.reset(seed=1)[0]
    for _ in range(plant.steps):
        state = plant.step(learner.greedy(state))[0]
    assert exact.figures.error == pytest.approx(plant.figures().error, rel=0.01)
    assert small.figures.error < 1.15 * exact.figures.error


def test_the_cost_that_it_states_is_what_the_header_earns(tmp_path):
    said = export(servo(), tmp_path, "--flash", "10KB", "--plant", "servo")
    on_host = run_on("host", "servo", tmp_path, 10)[1]
    assert "the same network, in 16-bit fixed point" in said
    assert returns(said) == pytest.approx([np.mean([episode.earned for episode in on_host])] * 2, rel=0.01)
    image, (on_uno,) = run_on("uno", "servo", tmp_path)
    assert_as_promised(said, image, on_uno)
    assert on_uno.earned == pytest.approx(on_host[0].earned, rel=0.01)


def test_a_poor_pupil_is_reported_as_poor(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "controller.export.fitting.distil", lambda t, width: Network.blank(t.shape[0], width, t.shape[1])
    )
    for learner in (servo(), trained("planner", "mountain-car")):
        ours, theirs = returns(export(learner, tmp_path, "--time", "3ms"))
        assert ours < 2 * theirs < 0


@pytest.mark.parametrize(("name", "cost"), [("planner", "In the learner's model"), ("lspi", "gives up")])
def test_a_car_is_driven_from_an_uno_at_100_hz(name, cost, tmp_path):
    said = export(trained(name, "mountain-car"), tmp_path)
    (image, (small,)), (_, (exact,)) = (run_on(board, "mountain-car", tmp_path) for board in ("uno", "host"))
    assert (assert_as_promised(said, image, small)[1] <= 5000, cost in said) == (True, True)
    assert small.steps <= 1.05 * exact.steps


def test_what_cannot_fit_is_refused_and_by_default_is_exported_as_it_is(tmp_path):
    blank, table = make_learner(servo().spec), trained("q-learning", "grid10")
    for learner, flags, cause in [
        (servo(), ("--time", "100us"), "the smallest network takes"),
        (servo(), ("--flash", "1KB", "--exact"), "--exact takes no"),
        (servo(), ("--plant", "furuta"), "does not fit furuta"),
        (blank, ("--time", "3ms"), "too few steps"),
        (table, ("--flash", "10"), "cannot be made smaller"),
    ]:
        assert cause in export(learner, tmp_path, *flags, status=2)
        assert not (tmp_path / "exported.h").exists()
    export(servo(), tmp_path, "--time", "100us", "--mhz", 8000)
    assert "int16_t policy_first" not in (tmp_path / "exported.h").read_text()
    assert "no smaller form" in export(blank, tmp_path, "--mhz", 1)


def test_a_task_is_driven_only_by_a_policy_for_it(tmp_path):
    export(trained("q-learning", "grid10"), tmp_path)
    done = firmware_stub("host", "--policy", tmp_path / "exported.h", "--task", "grid10", "--episodes", 2)
    assert len(re.findall(r"(?m)^\w+ after \d+ steps", done.stdout)) == 2
    export(servo(), tmp_path, "--exact")
    for task, cause in (("grid10", "is not for 100 "), ("furuta", "steps of 0.005 s")):
        with pytest.raises(UsageError, match=cause):
            run_on("host", task, tmp_path)


def test_the_gradient_is_that_of_the_network():
    rng = np.random.default_rng(0)
    network, x = Network(*(rng.normal(size=w.shape) for w in Network.blank(3, 4, 2))), rng.normal(size=(9, 3))
    for weights, gradient in zip(network, distilling._gradient(network, x, lambda out: out), strict=True):
        way, losses = rng.normal(size=weights.shape), []
        for step in (1e-6, -2e-6):
            weights += step * way
            losses.append((network.outputs(x) ** 2).sum() / 2)
        assert (losses[0] - losses[1]) / 2e-6 == pytest.approx((gradient * way).sum(), rel=1e-3)
