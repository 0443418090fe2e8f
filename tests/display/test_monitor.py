"""The monitor's plots and keys."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import termios
import time

import pytest

from controller.display.keyboard import Keys
from controller.display.plots import plots
from controller.metrics.telemetry import Subscriber
from protocol.spec import Spec
from sim_plant import load_task
from tests.helpers import Background, command, free_address, wait_until


def test_a_reading_is_drawn_with_its_setpoint_on_one_scale():
    samples = [{"timestamp": t / 10, "angle": t / 99, "setpoint": 1.0, "drive": 0.5} for t in range(100)]
    title, *lines = (line.plain for line in plots(load_task("servo").spec, samples, 58, 9))
    assert (title, len(lines)) == ("Signals  the last 10 s", 8)
    assert (lines[0].split()[0], lines[0].split()[-3:], lines[3].split()[0]) == (
        "1",
        ["angle", "1", "rad"],
        "0",
    )
    assert " " not in lines[0][12:32], "the setpoint runs along the top"
    assert [line[12] != " " for line in lines[1:4]] == [False, False, True], (
        "the reading starts at the bottom"
    )
    assert lines[4].endswith("drive 0.5 ") and lines[6].endswith("reward - ")


@pytest.mark.parametrize("height", [0, 3, 10, 200])
def test_the_plots_keep_to_their_height(height):
    wide = Spec("wide", 2, (0,) * 32, (1,) * 32)
    assert len(list(plots(wide, [{"timestamp": 0, "state_0": 1e38}], 40, height))) <= height


def test_keys_stand_for_commands_and_pasted_text_and_arrows_do_not():
    keys = Keys()
    presses = [
        "p",
        "r",
        "ffff",
        "L",
        "s",
        "1.55",
        "\x7f",
        "\n",
        "s",
        "9",
        "\x1b",
        "\x1b[F",
        "sr=2\r",
        "hurry",
    ]
    found = [command for pressed in presses for command in keys.commands(pressed)]
    assert found == ["pause", "resume", *["freeze"] * 4, "learn", "setpoint=1.5", "r=2"]


def test_on_a_terminal_it_plots_the_published_signals_and_its_keys_steer_the_run():
    address, (ours, theirs), screen = free_address(), pty.openpty(), bytearray()
    words = ("servo", "--learner", "baseline", "--baseline", "pid:7,1.5,0.14", "--telemetry", address)
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24", "PYTHONUTF8": "1"}
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return text.encode() in screen

    with (
        Background("controller", "demo", *words) as run,
        contextlib.closing(Subscriber(address)) as viewer,
        subprocess.Popen(
            ["setsid", "--ctty", *command("controller", "monitor", address)], env=env, **ends
        ) as monitor,
    ):
        try:
            sample = wait_until(
                lambda: (m := viewer.receive(0.1)) and m[0] == "signals" and "reward" in m[1] and m[1]
            )
            wait_until(lambda: shows("Signals") and shows("p pause"))
            for keys, shown in (
                ("s9\n", "not a number from -2 to 2"),
                ("s1.5\n", "setpoint 1.5 rad"),
                ("p", "paused"),
            ):
                os.write(ours, keys.encode())
                wait_until(lambda: shows(shown))  # noqa: B023
            os.write(ours, b"q")
            wait_until(lambda: shows("") and monitor.poll() is not None)
        finally:
            monitor.kill()
        run.finish(send=signal.SIGINT)
    assert (monitor.returncode, bool(termios.tcgetattr(theirs)[3] & termios.ECHO)) == (0, True)
    assert sample.keys() == {"timestamp", "angle", "setpoint", "drive", "reward"}
    assert abs(sample["timestamp"] - time.time()) < 200
    os.close(ours), os.close(theirs)
