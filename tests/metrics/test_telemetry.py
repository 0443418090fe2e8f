import contextlib
import io
import json
import os
import pty
import signal
import socket
import subprocess

import msgpack
import pytest
import zmq
from rich.console import Console

from controller.display.dashboard import dashboard
from controller.metrics import telemetry
from controller.metrics.telemetry import Publisher, Subscriber
from tests.helpers import Background, command, free_address, inline, wait_until

DEMO = ("demo", "--learner", "bayesian-sarsa", "--watchdog", "5s", "--json")


def next_of(viewer, topic):
    return wait_until(lambda: (message := viewer.receive(0.1)) and message[0] == topic and message[1])


def test_viewers_that_join_late_stall_or_leave_each_get_the_totals():
    address = free_address()
    with Background("controller", *DEMO, "--telemetry", address) as run, zmq.Context() as context:
        run.wait_for("telemetry at")
        with contextlib.closing(Subscriber(address)) as early:
            next_of(early, "episode")
        with context.socket(zmq.SUB) as stalled, contextlib.closing(Subscriber(address)) as steady:
            stalled.rcvhwm = 1
            stalled.subscribe(b"")
            stalled.connect(address)
            lines = inline("monitor", address, "--json", "--for", "2s").stdout.splitlines()
            snapshot, episode = next_of(steady, "snapshot"), next_of(steady, "episode")
            topic, payload = stalled.recv_multipart()
            summary = run.interrupt()
    assert isinstance(msgpack.unpackb(payload)["timestamp"], float), topic
    assert {"status", "snapshot", "episode"} <= {json.loads(line)["topic"] for line in lines}
    assert snapshot["curve"] == [e["return"] for e in summary["episodes"][: snapshot["episode"]]] != []
    assert episode["return"] == summary["episodes"][episode["number"] - 1]["return"]
    assert snapshot["step_us"]["p99"] > 0 < snapshot["round_trip_us"]["p50"]
    assert (snapshot["settings"], summary["reconnects"]) == (summary["settings"], 0)

    snapshot["plant"]["name"] = "[red]x[/red]\x1b[2J"
    for width in (40, 80, 200):
        screen = io.StringIO()
        Console(file=screen, width=width).print(*dashboard(snapshot, width, 24), sep="\n")
        assert "[red]x[/red]?[2J" in screen.getvalue()
        assert len(screen.getvalue().splitlines()) < 24


def test_a_taken_default_port_is_said_and_a_taken_chosen_one_is_an_error(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address, said = f"tcp://127.0.0.1:{taken.getsockname()[1]}", []
        monkeypatch.setattr(telemetry, "DEFAULT_ADDRESS", address)
        Publisher(None, None, False, said.append).publish({}, {}, [], [], True)
        assert "is taken" in said[0]
        assert "another program" in inline(*DEMO, "--telemetry", address, status=1).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_terminal_gets_a_live_picture_and_no_process_is_left_behind(stop):
    ours, theirs = pty.openpty()
    line = command("controller", "demo", "--learner", "lspi", "--telemetry", "off")
    env = os.environ | {"TERM": "xterm", "COLUMNS": "90", "LINES": "30", "PYTHONUTF8": "1"}
    with subprocess.Popen(line, stdout=theirs, stderr=theirs, env=env, start_new_session=True) as run:
        os.close(theirs)
        screen = b""
        while screen.count(b"Return by episode") < 3:
            screen += os.read(ours, 65536)
        os.killpg(run.pid, stop)  # As a terminal does.
        with contextlib.suppress(OSError):  # Raised once no process holds the terminal.
            while data := os.read(ours, 65536):
                screen += data
    os.close(ours)
    assert b"Traceback" not in screen
    assert b"\x1b[?25h" in screen, "the cursor is shown again"
    assert (run.returncode, b"of its median" in screen) == (
        (0, True) if stop == signal.SIGINT else (-stop, False)
    )
