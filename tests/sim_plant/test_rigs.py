import argparse
import math
import subprocess
import sys

import numpy as np
import pytest

from sim_plant import TaskOptions, flags, load_task
from sim_plant.tasks.pid import pid_episodes
from sim_plant.tasks.rigs import Flywheel, Furuta, Servo


@pytest.mark.parametrize(
    ("task", "figures"),
    [
        ("servo", (0.02475, 0.000511, 0.00913, 0)),
        ("ball-beam", (0.02593, 0.005243, 0.06823, 0)),
        ("heater", (0.05043, 0.002081, 0.02609, 0)),
        ("flywheel", (0.01899, 0.002620, 0.01863, 0)),
    ],
)
def test_the_tuned_pids_score_what_the_manual_says(task, figures):
    assert np.mean(pid_episodes(load_task(task), 20), axis=0) == pytest.approx(figures, rel=0.002)


def test_a_seed_gives_the_same_setpoints_whatever_drives_the_rig():
    def setpoints(drive):
        rig = load_task("ball-beam")
        rig.reset(seed=4)
        return [rig.step((drive,))[0][1] for _ in range(rig.steps)]

    assert setpoints(1.0) == setpoints(0.0)
    assert len(set(setpoints(1.0))) == 2


def test_leaning_on_an_end_stop_is_one_hit():
    rig = Servo()
    rig.reset(seed=0)
    steps = [rig.step((1.0 if step < 200 else -1.0,)) for step in range(rig.steps)]
    assert [step[3] for step in steps].index(True) == rig.steps - 1
    assert steps[-1][4]["figures"][2:] == (1.5 / 400, 2)


def test_the_flywheel_changes_in_its_21st_episode():
    rig, speeds = Flywheel(), []
    for _ in range(21):
        rig.reset()
        rig.move(rig.lag, (1.0,))
        speeds += rig.x
    assert speeds == [3000] * 20 + [1600]


def test_the_free_pendulum_keeps_its_energy():
    class Free(Furuta):
        motor_constant = damping = 0.0

    def energy():
        _, rod, arm_speed, rod_speed = rig.x
        inertia = rig.arm_inertia + rig.swung_inertia * math.sin(rod) ** 2
        moving = inertia * arm_speed**2 + rig.rod_inertia * rod_speed**2
        return moving / 2 + (rig.coupling * arm_speed * rod_speed - rig.weight_torque) * math.cos(rod)

    rig = Free()
    rig.reset()
    rig.x[1] = 2.5
    before = energy()
    for _ in range(20_000):
        rig.move(2e-5, (0.0,))
    assert rig.x[1] < 0
    assert energy() == pytest.approx(before, rel=0.01)


def test_a_rig_declares_itself_and_takes_levels():
    spec = load_task("servo").spec
    assert (spec.drives, spec.follows, spec.limits) == (((-1, 1),), ((0, 1),), ((0, -3, 3),))
    assert (spec.names, spec.units) == (("angle", "setpoint", "drive"), ("rad", "rad", ""))
    split, whole = load_task("furuta", TaskOptions(levels=5)), load_task("furuta")
    assert (split.spec.actions, split.spec.wraps, split.reset()) == (5, (1,), whole.reset())
    assert split.step(3) == whole.step((0.5,))


@pytest.mark.parametrize(
    ("task", "words", "rate"),
    [
        ("servo", [], 200),
        ("heater", [], 50),
        ("loop", [], 1000),
        ("servo", ["--rate=7"], 7),
        ("servo", ["--lockstep"], None),
    ],
)
def test_a_rig_ticks_at_its_own_rate_by_default(task, words, rate):
    flags.add_clock_and_fault_flags(parser := argparse.ArgumentParser(), rate=1000)
    assert flags.rate(parser.parse_args(words), load_task(task)) == rate


def test_the_rigs_need_no_gymnasium():
    code = "import sys; sys.modules['gymnasium'] = None; import sim_plant; sim_plant.load_task('furuta')"
    subprocess.run([sys.executable, "-c", code], check=True)
