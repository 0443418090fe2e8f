"""Users' own sketches on the emulated Uno, with its motor."""

import os
import re
import shutil
import time

import pytest

from firmware_stub import launch
from firmware_stub.build import LIBRARY
from firmware_stub.sketch import build_sketch, calls_policy
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.links import open_link
from sim_plant import load_task
from tests.firmware_stub.c_plant import need_board
from tests.firmware_stub.test_boards import check, firmware_stub, start_board
from tests.firmware_stub.test_released import RELEASED
from tests.helpers import wait_until

EXAMPLES = LIBRARY / "examples"
P_CONTROL = """
#define POLICY_DIMENSIONS (2)
#define POLICY_DRIVES (1)
#define POLICY_STEP_US (%dUL)
typedef struct { int unused; } policy_memory;
static inline void policy_reset(policy_memory *m) {}
static inline void policy_step(policy_memory *m, const float *s, float *u) { u[0] = 2 * (s[1] - s[0]); }
"""


@pytest.fixture(autouse=True)
def tools():
    need_board("uno")
    need_board("sketch")


def step_response(port, duty, ticks):
    """The angle's change in each tick, once the duty has reached the motor."""
    with open_link(str(port)) as link:
        (connection := Connection(link)).greet()
        connection.start()
        angles = []
        while len(angles) <= ticks:
            reading = wait_until(lambda: connection.read(time.perf_counter() + 1))
            connection.answer(reading.tick, [duty])
            angles = [*angles, reading.state[0]] if reading.steps == 1 else [reading.state[0]]
        connection.leave()
    return [angle - angles[0] for angle in angles[1:]]


def test_the_servo_passes_the_check_and_moves_as_the_simulators_does(tmp_path):
    sketch = shutil.copytree(EXAMPLES / "Servo", tmp_path / "my servo")
    (sketch / "Servo.ino").write_text((sketch / "Servo.ino").read_text(), "utf-8-sig", newline="\r\n")
    with start_board("uno", port := tmp_path / "port", "--sketch", sketch):
        result, findings = check(port)
        assert (findings["response"]["seen"], findings["limits"]["verdict"]) == (
            "angle followed the drives",
            "ok",
        )
        assert (result["rate_hz"], os.listdir(sketch)) == (100, ["Servo.ino"])
        for duty in (0.5, -1.0):
            (servo := load_task("servo")).reset(seed=0)
            expected = [servo.step([duty])[0][0] for _ in range(30)][1::2]
            assert step_response(port, duty, 15) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("folder", [EXAMPLES, RELEASED], ids=["today's", "released"])
def test_the_template_passes_the_check(folder, tmp_path):
    with launch.running(build_sketch(folder / "Template", tmp_path), tmp_path / "port"):
        result, _ = check(tmp_path / "port")
    assert (result["spec"]["name"], result["rate_hz"]) == ("my-rig", 50)


def test_a_policy_drives_a_sketch_only_at_its_own_rate(tmp_path):
    def run(step_us):
        (tmp_path / "servo.h").write_text(P_CONTROL % step_us)
        return firmware_stub("uno", "--sketch", EXAMPLES / "Servo", "--policy", tmp_path / "servo.h")

    done = run(10_000)
    earned = re.match(r"truncated after 200 steps, with a return of (\S+);", done.stdout)[1]
    assert (done.returncode, -25 < float(earned) < -1) == (0, True)  # At rest it earns -52.
    done = run(20_000)
    assert (done.returncode, "another tick rate" in done.stderr) == (1, True)


def test_what_is_no_sketch_or_does_not_compile_is_named(tmp_path):
    (sketch := tmp_path / "Mine").mkdir()
    for folder, cause in [(tmp_path / "none", "no folder"), (sketch, "no Mine.ino")]:
        with pytest.raises(UsageError, match=cause):
            build_sketch(folder, tmp_path / "build")
    (sketch / "Mine.ino").write_text("void setup() {}\nvoid loop() { speed = 1; }\n")
    with pytest.raises(TickwiseError, match=r"Mine.ino:2.*speed"):
        build_sketch(sketch, tmp_path / "build")
    assert not calls_policy(sketch)
    (sketch / "Other.ino").write_text('#include "policy.h"\n', "utf-8-sig")
    assert calls_policy(sketch)
