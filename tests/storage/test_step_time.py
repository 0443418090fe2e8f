"""A policy is used only at the step time that it was learned at."""

from pathlib import Path

import pytest

from controller.storage.checkpoint import Checkpoint
from controller.storage.history import History
from protocol.messages import Hello
from sim_plant import load_task
from tests.helpers import inline

CAR, RIG = load_task("mountain-car").spec, load_task("flywheel").spec
BENCH = """
from sim_plant.tasks.mountain_car import MountainCar

class Bench(MountainCar):
    step_seconds = None
"""


def plant(rate_hz=None, step=None, spec=CAR):
    """`step` is what a simulation says that a step covers."""
    return Hello.of(spec, 1, 1 / rate_hz if rate_hz else 0, 5, step)


@pytest.mark.parametrize(
    ("then", "now", "fits"),
    [
        (plant(50), plant(5), False),
        (plant(50), plant(50.3), True),
        (plant(50), plant(1000, 0.02), True),
        (plant(50), plant(50, 0.05), False),
        (plant(50), plant(), True),
        (plant(), plant(5), True),
        (plant(None, 0.02), plant(5), False),
        (plant(None, 0.02), plant(50), True),
        (plant(1000, 0.01), plant(100, 0.01), True),
        (plant(1000, 0.01), plant(1000, 0.02), False),
        # A task with no time of its own goes on to a rig from lockstep, or at the rate that it ran at.
        (plant(None, 0.01), plant(5), True),
        (plant(50, 0.01), plant(50), True),
        (plant(50, 0.01), plant(5), False),
        (plant(None, 0.01, RIG), plant(5, None, RIG), False),
    ],
)
def test_which_plants_fit(then, now, fits):
    assert (History().on_plant(then, "link").other_step(now) is None) == fits


def test_a_version_1_file_has_only_a_rate_which_binds_a_rig_and_not_a_simulation():
    old = History(rate_hz=1000.0)
    assert [old.other_step(now) is None for now in (plant(1000), plant(100), plant(50, 0.01))] == [
        True,
        False,
        True,
    ]
    stored = Path(__file__).parents[1] / "data" / "version-1" / "lspi-mountain-car.ckpt"
    inline("demo", "--rate", 500, "--steps", 5, "--init-from", stored, "--telemetry", "off")


def test_every_way_to_use_a_checkpoint_is_refused_at_another_rate_unless_the_user_insists(tmp_path):
    (tmp_path / "bench.py").write_text(BENCH)
    demo, path = (
        ("demo", f"{tmp_path}/bench.py:Bench", "--steps", 5, "--telemetry", "off"),
        tmp_path / "saved",
    )
    inline(*demo, "--rate", 500, "--learner", "lspi", "--checkpoint", path)
    before = path.read_bytes()
    for words in (("--checkpoint", path), ("--init-from", path), ("--frozen", "--checkpoint", path)):
        said = inline(*demo, "--rate", 50, *words, status=1).stderr
        assert "steps of 20 ms (50 Hz) in place of 2 ms (500 Hz)" in said and "--any-rate" in said
    assert path.read_bytes() == before
    inline(*demo, "--rate", 50, "--checkpoint", path, "--any-rate")
    assert Checkpoint.read(path).history.step_seconds == 0.02
