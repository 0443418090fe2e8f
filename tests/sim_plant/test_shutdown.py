"""However a Python plant's program ends, the plant is left safe."""

import signal
import time

import pytest

from tests.helpers import Background, controller, free_address, start_plant, start_run

RIG = """
import sys, time
from protocol import Spec
from sim_plant import serve

def say(text):
    print(text, file=sys.stderr, flush=True)

class Rig:
    spec = Spec("rig", 2, states=2)
    def reset(self, seed=None):
        return 0, {}
    def step(self, action):
        say("moving")
        return 0, 0, False, False, {}
    def go_safe(self):
        say("ramping")
        time.sleep(0.3)
        say("safe")
    def close(self):
        say("closed")

class Homing(Rig):
    def reset(self, seed=None):
        say("moving")
        time.sleep(100)

class Broken(Rig):
    def step(self, action):
        say("moving")
        raise OSError("the belt slipped")

class Hardware(Rig):
    def actuate(self, action):
        pass

if __name__ == "__main__":
    serve(Rig(), sys.argv[1], 100)
"""
QUICK = ("--learner", "q-learning")


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.py").write_text(RIG)
    return lambda name="Rig": f"{tmp_path}/rig.py:{name}"


def after_moving(said):
    return [word for word in said.rpartition("moving")[2].split() if word in ("ramping", "safe", "closed")]


def test_ctrl_z_is_refused_and_a_second_ctrl_c_does_not_cut_go_safe_short(rig):
    with start_plant(rig(), link := free_address(), "--lockstep") as plant, start_run(link, *QUICK):
        plant.wait_for("moving").process.send_signal(signal.SIGTSTP)
        plant.wait_for("not suspending").process.send_signal(signal.SIGINT)
        plant.wait_for("ramping", 2).finish(send=signal.SIGINT)
    assert after_moving(plant.said) == ["ramping", "safe", "closed"]


def test_serve_goes_safe_on_sigterm_which_then_ends_the_program(rig, tmp_path):
    with Background("rig", link := free_address(), cwd=tmp_path) as plant, start_run(link, *QUICK):
        plant.wait_for("moving").finish(-signal.SIGTERM, signal.SIGTERM)
    assert after_moving(plant.said)[-2:] == ["ramping", "safe"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_demo_that_ends_during_a_long_reset(stop, rig):
    with Background("controller", "demo", rig("Homing"), *QUICK, "--telemetry", "off").wait_for(
        "moving"
    ) as demo:
        began = time.monotonic()
        demo.finish(0 if stop == signal.SIGINT else -stop, stop)
    assert time.monotonic() - began < 20
    assert after_moving(demo.said) == ["ramping", "safe", "closed"]


def test_trials_leave_a_failed_plant_safe_and_refuse_hardware(rig):
    said = controller("trials", rig("Broken"), *QUICK, "--trials", 1, status=1).stderr
    assert after_moving(said) == ["ramping", "safe", "closed"]
    assert "taken to be hardware" in controller("trials", rig("Hardware"), "--trials", 1, status=2).stderr
