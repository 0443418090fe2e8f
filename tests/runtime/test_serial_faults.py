"""What goes wrong on a serial line alone."""

import errno
import json
import os
import random
import time

import pytest
import serial

from controller.trials.trial import Trial, run_trial
from protocol.errors import TickwiseError
from protocol.links import open_link
from tests.helpers import inline, inline_summary, plant_on, saved_ticks, start_plant, start_run, wait_until
from tests.wire import Wire

SARSA = ("--learner", "bayesian-sarsa")


def test_a_board_that_is_deaf_for_3_s_after_the_port_opens(tmp_path):
    heard = []

    def deaf(data):
        heard.append(time.monotonic())
        return [data] * (heard[-1] - heard[0] > 3)

    with Wire(tmp_path, to_plant=deaf) as wire, start_plant("loop", wire.plant_end, "--lockstep"):
        assert inline_summary("run", "--link", wire.controller_end, *SARSA, "--steps", 20)["ticks"] == 20


def test_text_noise_and_single_bytes_change_nothing_and_the_text_is_shown(tmp_path, capfd):
    rng = random.Random(0)

    def rough(data):
        data, at, fault = bytearray(data), rng.randrange(len(data)), rng.randrange(40)
        if fault < 3:
            data[at : at + 1] = (b"", data[at : at + 1] * 2, bytes([data[at] ^ 4]))[fault]
        elif fault == 3:
            del data[:at]
        return [bytes([byte]) for byte in data]

    def chatty(data):
        return [b"sensor [bold]ok\x1b[2J\r\n"] * (rng.random() < 0.05) + rough(data)

    expected = run_trial(Trial("puddle-world", "bayesian-sarsa", episodes=2))
    with Wire(tmp_path, chatty, rough) as wire, start_plant("puddle-world", wire.plant_end, "--lockstep"):
        done = inline(
            "run", "--link", wire.controller_end, *SARSA, "--episodes", 2, "--telemetry", "off", "--json"
        )
    summary = json.loads(done.stdout)
    assert (summary["episodes"], summary["rejected"] > 10) == (expected["episodes"], True)
    assert "plant: sensor [bold]ok?[2J\n" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("garble", "cause"),
    [(lambda data: [b"\xf8\x00\x80\xfe"], "baud rate is probably not 115200"), (lambda data: [], "silent")],
)
def test_a_wrong_baud_rate_or_a_silent_port_is_named(garble, cause, tmp_path):
    with Wire(tmp_path, garble) as wire, start_plant("loop", wire.plant_end):
        said = inline("run", "--link", wire.controller_end, "--wait", "0.7s", status=1).stderr
    assert cause in said
    assert "found" in said


def test_a_missing_port_is_named_with_the_ports_found(tmp_path):
    said = inline("run", "--link", tmp_path / "ttyACM9", "--wait", "0.2s", status=1).stderr
    assert "there is no port" in said
    assert "found" in said


def test_no_permission_names_the_cure(monkeypatch):
    def refuse(*_, **__):  # Root may open anything, so the refusal has to be planted.
        raise serial.SerialException(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    with pytest.raises(TickwiseError, match=r"no permission.*dialout.*found"):
        open_link("/dev/ttyACM0")


def test_a_file_that_is_no_port_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "as a serial port" in inline("run", "--link", tmp_path / "notes", status=1).stderr
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_rate_that_the_line_cannot_carry_is_said_at_the_handshake(tmp_path):
    with plant_on("serial", tmp_path, "mountain-car", "--rate", 500) as link:
        said = inline(
            "run", "--link", link, "--baud", 9600, *SARSA, "--steps", 5, "--telemetry", "off"
        ).stderr
    assert "16 Hz fits" in said


def test_an_unplugged_port_is_reopened_behind_the_same_name(tmp_path):
    with Wire(tmp_path) as wire, start_plant("mountain-car", wire.plant_end) as plant:
        words = ("--checkpoint", tmp_path / "saved", "--save-every", "50ms")
        with start_run(wire.controller_end, *SARSA, *words) as learning:
            saved_ticks(tmp_path / "saved")
            left = plant.said.count("the controller left")  # A lease may lapse while the learner loads.
            wire.unplug()
            plant.wait_for("the controller left", left + 1)
            learning.wait_for("has gone away")
            wire.plug_in()
            learning.wait_for("the plant is back")
            summary = learning.interrupt()
    assert summary["reconnects"] == 1


def test_an_adapter_that_hands_bytes_over_every_16_ms_still_controls(tmp_path):
    with (
        Wire(tmp_path, every=0.016) as wire,
        start_plant("mountain-car", wire.plant_end, "--rate=200", "--watchdog=1s"),
    ):
        summary = inline_summary("run", "--link", wire.controller_end, *SARSA, "--steps", 200)
    assert (summary["ticks"], summary["watchdog_stops"], summary["lost"], summary["shed"]) == (200, 0, 0, 0)
    assert summary["missed"] > 50
    assert summary["round_trip_us"]["p50"] > 5 * summary["choose_us"]["p50"]


def test_a_pyserial_url_is_a_link():
    with open_link("loop://") as link:
        link.send(b"around")
        assert wait_until(lambda: link.receive(0.1)) == b"around"
