"""Real images, on emulated boards, against the real commands."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from controller.storage.checkpoint import Checkpoint
from firmware_stub import launch
from firmware_stub.build import LIBRARY, Options, build
from firmware_stub.toolchain import BOARDS
from protocol.connection import Connection
from protocol.links import open_link
from protocol.messages import FIRST, LAST
from sim_plant.tasks.mountain_car import MountainCar
from tests.firmware_stub.c_plant import need_board
from tests.helpers import Background, children_of, command, learned, run, start_run, summary_of, wait_until


def start_board(board, port, *words):
    need_board(board)
    scratch = os.environ | {"TMPDIR": str(port.parent)}  # A killed launcher leaves its build behind.
    return Background("firmware_stub", board, "--pty", port, *words, env=scratch).wait_for("listens")


def firmware_stub(*words, **options):
    return subprocess.run(command("firmware_stub", *words), capture_output=True, text=True, **options)


@pytest.mark.parametrize("board", BOARDS)
def test_each_board_passes_the_check_and_ends_cleanly(board, tmp_path):
    with start_board(board, port := tmp_path / "port") as launcher:
        result = summary_of("check", "--link", port, "--move", "--duration", "2s")
        verdicts = {check["name"]: check["verdict"] for check in result["checks"]}
        assert {verdicts[name] for name in ("lease", "actions", "states", "watchdog", "frames")} == {"ok"}
        assert (result["rate_hz"], result["spec"]["name"]) == (100, "mountain-car")
        (emulator,) = children_of(launcher.process.pid)
        launcher.finish(send=signal.SIGINT if board == "host" else signal.SIGTERM)
    assert not os.path.lexists(port)
    assert not Path(f"/proc/{emulator}").exists()
    if board == "uno":
        flash, ram = re.search(r"library takes (\S+) bytes of flash and (\S+) bytes", launcher.said).groups()
        assert 1000 < int(flash.replace(",", "")) <= 4096
        assert 100 < int(ram) <= 200
        assert result["round_trip_us"]["p50"] > 4000  # The emulated line takes a real one's time.


@pytest.mark.parametrize(("board", "rate"), [("uno", 100), ("cortex-m", 200)])
def test_the_controller_learns_on_a_board_in_real_time(board, rate, tmp_path):
    with start_board(board, port := tmp_path / "port", "--rate", rate):
        summary = run(port, "--episodes", 7, "--no-save")
    assert (summary["rate_hz"], summary["rejected"]) == (rate, 0)
    assert min(episode["steps"] for episode in summary["episodes"] if episode["terminated"]) < 170


@pytest.mark.parametrize("board", BOARDS)
def test_the_example_is_the_simulators_mountain_car(board, tmp_path):
    car = MountainCar()
    with (
        start_board(board, tmp_path / "port", "--lockstep", "--baud", 10**6),
        open_link(f"{tmp_path}/port") as link,
    ):
        connection, endings = Connection(link), []
        connection.greet()
        assert connection.session.spec.misfit(car.spec) is None
        connection.start()
        while len(endings) < 2:
            reading = wait_until(lambda: connection.read(0))
            if reading.flags & FIRST:
                state, outcome = car.reset()[0], [0, False, False]
            else:
                state, *outcome, _ = car.step(reading.action)
            assert reading.state == pytest.approx(state, abs=1e-4)
            assert [reading.reward, bool(reading.flags & 2), bool(reading.flags & 4)] == outcome
            endings += [reading.flags] * bool(reading.flags & LAST)
            connection.answer(reading.tick, 1 if endings else 2 * (reading.state[1] >= 0))
    assert endings == [2, 4]


def test_a_board_reset_costs_one_episode_and_a_killed_controller_is_replaced(tmp_path):
    def points():
        return Checkpoint.read(saved).arrays["dictionary.used"][0]

    saved = tmp_path / "saved"
    flags = "--learner", "bayesian-sarsa", "--checkpoint", saved, "--save-every", "100ms"
    with start_board("cortex-m", port := tmp_path / "port", "--rate", 200) as launcher:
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


def test_no_emulator_outlives_a_killed_launcher(tmp_path):
    def gone(pid):
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    with start_board("cortex-m", tmp_path / "port") as launcher:
        (emulator,) = children_of(launcher.process.pid)
        assert not gone(emulator)
    wait_until(lambda: gone(emulator), 10)


def test_the_template_builds_from_a_copy_and_greets(tmp_path):
    need_board("uno")
    assert firmware_stub("copy", tmp_path / "libraries").returncode == 0
    copy = tmp_path / "libraries" / LIBRARY.name
    assert all((copy / name).exists() for name in ("library.properties", "library.json", "src/tickwise.c"))
    again = firmware_stub("copy", tmp_path / "libraries")
    assert (again.returncode, "already" in again.stderr) == (2, True)
    image = build("uno", tmp_path / "build", Options(sketch=copy / "examples/Template/Template.ino"))
    with launch.running(image, tmp_path / "port"):
        result = summary_of("check", "--link", tmp_path / "port", "--move", "--duration", "1s")
    assert (result["spec"]["name"], result["rate_hz"]) == ("my-rig", 50)
    assert "never changed" in next(check["cause"] for check in result["checks"] if check["name"] == "states")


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
