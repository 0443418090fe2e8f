"""Real images, on emulated boards, against the real commands."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from controller import cli, load_learner
from firmware_stub import launch
from firmware_stub.build import LIBRARY, MICROPYTHON, Image, Options, build
from firmware_stub.toolchain import BOARDS
from protocol.connection import Connection
from protocol.errors import TickwiseError
from protocol.links import open_link
from protocol.messages import FIRST, LAST
from sim_plant.tasks.mountain_car import MountainCar
from tests.firmware_stub.c_plant import need_board
from tests.helpers import Background, children_of, command, inline_summary, learned, start_run, wait_until

PINS = """
class Pin:
    height = duty = 0
    def __init__(self, *_, **__): pass
    def duty_u16(self, duty): Pin.duty = duty
    def read_u16(self):
        Pin.height += (Pin.duty - Pin.height) / 5
        return int(Pin.height)
ADC = PWM = Pin
UART = open(0, "r+b")
"""


def start_board(board, port, *words):
    need_board(board)
    scratch = os.environ | {"TMPDIR": str(port.parent)}
    return Background("firmware_stub", board, "--pty", port, *words, env=scratch).wait_for("listens")


def check(port, *flags):
    """The result, and its findings by name. A busy computer slows an emulator, so its pace is not judged."""
    args = cli.parse(["check", "--link", str(port), "--move", *flags, "--duration", "1s", "--json"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        cli.dispatch(args)
    result = json.loads(printed.getvalue())
    findings = {finding["name"]: finding for finding in result["checks"]}
    failed = {name for name, finding in findings.items() if finding["verdict"] == "fail"}
    assert failed <= {"tick rate", "round trip"}, result
    assert {findings[name]["verdict"] for name in ("lease", "watchdog", "frames", "response")} == {"ok"}, (
        result
    )
    return result, findings


def firmware_stub(*words, **options):
    return subprocess.run(command("firmware_stub", *words), capture_output=True, text=True, **options)


@pytest.mark.parametrize("board", BOARDS)
def test_each_board_passes_the_check_and_ends_cleanly(board, tmp_path):
    with start_board(board, port := tmp_path / "port") as launcher:
        result, findings = check(port)
        assert {findings[name]["verdict"] for name in ("actions", "states")} == {"ok"}
        assert (result["rate_hz"], result["spec"]["name"]) == (100, "mountain-car")
        (emulator,) = children_of(launcher.process.pid)
        launcher.finish(send=signal.SIGINT if board == "host" else signal.SIGTERM)
    assert not os.path.lexists(port)
    assert not list(tmp_path.glob("tickwise-*"))
    assert not Path(f"/proc/{emulator}").exists()
    if board == "uno":
        flash, ram = re.search(r"library takes (\S+) bytes of flash and (\S+) bytes", launcher.said).groups()
        assert 1000 < int(flash.replace(",", "")) <= 4096
        assert 100 < int(ram) <= 200
        assert result["round_trip_us"]["p50"] > 4000  # The emulated line takes a real one's time.


def drive_as_the_simulator(port):
    car, endings = MountainCar(), []
    with open_link(str(port)) as link:
        connection = Connection(link)
        hello = connection.greet()
        assert (connection.session.spec.misfit(car.spec), hello.step_seconds) == (None, car.step_seconds)
        connection.start()
        while len(endings) < 2:
            reading = wait_until(lambda: connection.read(time.perf_counter() + 1))
            if reading.flags & FIRST:
                state, outcome = car.reset()[0], [0, False, False]
            else:
                state, *outcome, _ = car.step(reading.action)
            assert reading.state == pytest.approx(state, abs=1e-4)
            assert [reading.reward, bool(reading.flags & 2), bool(reading.flags & 4)] == outcome
            endings += [reading.flags] * bool(reading.flags & LAST)
            connection.answer(reading.tick, 1 if endings else 2 * (reading.state[1] >= 0))
        connection.leave()
    assert endings == [2, 4]


@pytest.mark.parametrize("board", BOARDS)
def test_the_example_is_the_simulators_mountain_car_and_is_learned(board, tmp_path):
    need_board(board)
    with launch.running(build(board, tmp_path, Options(0, 10**6)), port := tmp_path / "port"):
        drive_as_the_simulator(port)
        summary = inline_summary("run", "--link", port, "--episodes", 7, "--no-save")
    assert summary["rejected"] == 0
    assert min(episode["steps"] for episode in summary["episodes"] if episode["terminated"]) < 170


def test_a_board_reset_costs_one_episode_and_a_killed_controller_is_replaced(tmp_path):
    def points():
        return load_learner(saved).dictionary_size

    saved = tmp_path / "saved"
    flags = "--learner", "bayesian-sarsa", "--checkpoint", saved, "--save-every", "100ms"
    with start_board("cortex-m", port := tmp_path / "port", "--rate", 400) as launcher:
        with start_run(port, *flags) as first:
            wait_until(lambda: saved.exists() and points() > 0, 120)
            first.finish(-signal.SIGKILL, send=signal.SIGKILL)
        before, kept = learned(saved), points()
        with start_run(port, *flags, "--steps", 1200) as second:
            wait_until(lambda: learned(saved) != before, 120)
            launcher.process.send_signal(signal.SIGUSR1)
            summary = json.loads(second.finish())
    assert (summary["ticks"], summary["reconnects"]) == (1200, 1)
    assert summary["rejected"] <= 1  # The reset may cut a frame.
    assert len(summary["episodes"]) >= 1
    assert summary["dictionary_size"] >= kept


def test_a_killed_launcher_leaves_no_emulator_build_or_port(tmp_path):
    def gone(pid):
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    def left():
        return [path for path in tmp_path.iterdir() if path.name.startswith(("tickwise-", "port"))]

    with start_board("cortex-m", tmp_path / "port") as launcher:
        (emulator,) = children_of(launcher.process.pid)
        assert (gone(emulator), len(left())) == (False, 2)
    wait_until(lambda: gone(emulator) and not left(), 10)


def test_the_libraries_are_copied_out_but_never_over_a_copy(tmp_path):
    for words, files in [
        ((), [f"{LIBRARY.name}/{name}" for name in ("library.properties", "library.json", "src/tickwise.c")]),
        (("--micropython",), ["tickwise.py"]),
    ]:
        assert firmware_stub("copy", tmp_path / "lib", *words).returncode == 0
        assert all((tmp_path / "lib" / name).exists() for name in files)
        again = firmware_stub("copy", tmp_path / "lib", *words)
        assert (again.returncode, "already" in again.stderr) == (2, True)


def test_ctrl_c_stops_micropython_only_while_no_controller_has_it(tmp_path):
    need_board("micropython")
    with launch.running(build("micropython", tmp_path), port := tmp_path / "port") as watch:
        with open_link(str(port)) as link, open(port, "wb", 0) as terminal:
            (connection := Connection(link)).greet()
            terminal.write(b"\r\x03")
            time.sleep(0.05)
            connection.leave()
            connection.greet()
            connection.leave()
            terminal.write(b"\r\x03")
            with pytest.raises(TickwiseError, match="status 130"):
                wait_until(watch, 10)


def test_the_manuals_micropython_plant_passes_the_check_on_a_stream(tmp_path, monkeypatch):
    need_board("micropython")
    page = (Path(__file__).parents[2] / "docs/microcontroller.md").read_text()
    program = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1].replace("Tube())", "Tube(), UART)")
    program = re.sub("from machine import.*", PINS, program).replace('", 20', '", 100')
    monkeypatch.setenv("MICROPYPATH", str(MICROPYTHON))
    with launch.running(Image(("micropython", "-c", program), {}), tmp_path / "port"):
        assert check(tmp_path / "port")[0]["spec"]["drives"] == [[0, 1]]


def test_missing_tools_are_named(tmp_path):
    done = firmware_stub("cortex-m", "--pty", tmp_path / "port", env=os.environ | {"PATH": str(tmp_path)})
    assert (done.returncode, "apt install gcc-arm-none-eabi qemu-system-arm" in done.stderr) == (1, True)


def test_bad_paths_are_refused_by_name(tmp_path):
    need_board("host")
    (tmp_path / "notes").write_text("mine")
    for flag, name, cause in [
        ("--pty", "notes", "something else"),
        ("--pty", "no/port", "no folder"),
        ("--policy", "notes", "not a policy"),
    ]:
        done = firmware_stub("host", flag, tmp_path / name)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "notes").read_text() == "mine"
