"""Commands to a run that is going."""

import csv
import json
import os
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from controller.runtime.commands import directory, mailbox
from controller.runtime.commands.client import Target, find_run, send, watched_run
from controller.runtime.commands.command import Command, Verb
from controller.runtime.commands.directory import live_runs
from controller.runtime.journal import FROZEN, STEERED, state_rows
from controller.storage.recording import Recording
from protocol.errors import TickwiseError, UsageError
from protocol.links.keys import write_key
from protocol.messages import FIRST
from protocol.spec import Spec
from sim_plant import load_task
from tests.helpers import (
    Background,
    free_address,
    inline,
    inline_summary,
    learned,
    link_ends,
    start_plant,
    start_run,
    wait_until,
)
from tests.runtime.scripted import Script, at, make_loop
from tests.runtime.test_loop import Notes

SERVO = load_task("servo").spec
WITNESS = """
import sys, time
from protocol import Spec

class Witness:
    spec = Spec("witness", 2, (0,), (1,))
    def reset(self, seed=None):
        return (0,), {}
    def actuate(self, action):
        print("driven", file=sys.stderr, flush=True)
    def step(self, action):
        return (0,), 0, False, False, {}
    def go_safe(self):
        print("safe", time.monotonic(), file=sys.stderr, flush=True)

class Reflashed(Witness):
    spec = Spec("witness", 3, (0,), (1,))
"""


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (" Pause ", Command(Verb.PAUSE)),
        ("setpoint=1.5", Command(Verb.SET, 1, 1.5)),
        ("angle = -2", Command(Verb.SET, 1, -2)),
        ("setpoint=plant", Command(Verb.RELEASE, 1)),
    ],
)
def test_the_forms_of_a_command(text, command):
    assert Command.parse(text, SERVO) == command == Command.parse(command.text(SERVO), SERVO)


@pytest.mark.parametrize("value", ["2.1", "nan", "inf", "1,5", "", "1e99"])
def test_a_setpoint_stays_within_its_bounds(value):
    with pytest.raises(UsageError, match="from -2 to 2 rad"):
        Command.parse(f"setpoint={value}", SERVO)


def test_a_setpoint_stays_within_its_readings_limits_and_is_never_guessed():
    spec = Spec("two", 2, (-9,) * 4, (9,) * 4, follows=((0, 2), (1, 3)), limits={1: (0, 5)})
    assert Command.parse("state_3=5", spec) == Command.parse("state_1=5", spec) == Command(Verb.SET, 3, 5)
    for text, cause in {
        "state_3=6": "0 to 5",
        "setpoint=1": r"state_2 \(for state_0\)",
        "set": "no command",
    }.items():
        with pytest.raises(UsageError, match=cause):
            Command.parse(text, spec)


def test_a_state_that_was_read_before_a_pause_is_not_answered():
    loop = make_loop(Notes(), Script([[at(0, FIRST)], [at(1), at(2), at(3)], [at(4)]], 10.0))
    loop.connection.leave = lambda: None
    loop.housekeeping = lambda: loop.ticks == 1 and loop.obey(Command(Verb.PAUSE))
    loop.run(steps=4)
    assert list(loop.connection.answers) == [0]


def test_a_command_that_a_stalled_loop_finds_late_is_dropped(monkeypatch):
    monkeypatch.setattr(mailbox, "SHELF_LIFE", 0.0)
    monkeypatch.setattr(mailbox, "_GRACE", 0.0)
    box = mailbox.Mailbox()
    assert (box.deliver(Command(Verb.RESUME)), box.take()) == (False, None)


@pytest.mark.parametrize("kind", ["zeromq", "serial"])
def test_a_pause_makes_the_plant_safe_long_before_its_next_tick_and_only_a_good_resume_ends_it(
    kind, tmp_path
):
    (tmp_path / "witness.py").write_text(WITNESS)
    (listens, link), slow, delays = link_ends(kind, tmp_path), ("--rate", 0.1), []
    write_key(tmp_path / "other.key")
    with start_run(link, "--learner", "random", "--wait", "100s") as run:
        with start_plant(f"{tmp_path}/witness.py:Witness", listens, *slow) as plant:
            for times in range(1, 6):
                plant.wait_for("driven", times)
                safe, asked = plant.said.count("safe "), time.monotonic()
                assert inline("send", "pause").stdout.startswith("paused")
                delays.append(
                    float(plant.wait_for("safe ", safe + 1).said.rpartition("safe ")[2].split()[0]) - asked
                )
                if times < 5:
                    inline("send", "resume")
            (entry,) = live_runs()
            assert "no command" in inline("send", "resume now", status=2).stderr
            assert "declares no setpoint" in inline("send", "speed=1", status=2).stderr
            assert "learn and save nothing" in inline("send", "learn", status=2).stderr
            stranger = ("send", "resume", "--to", entry.address, "--key", tmp_path / "other.key")
            assert "turned the connection away" in inline(*stranger, status=1).stderr
            with pytest.raises(TickwiseError, match="turned the connection away"):
                send(Target(entry.address, None), "resume")
            assert plant.said.count("driven") == 5
        with start_plant(f"{tmp_path}/witness.py:Reflashed", listens, *slow) as plant:
            plant.wait_for("a controller connected")
            inline("send", "resume")
            summary = json.loads(run.finish(1))
    assert 0 < np.median(delays) < 0.1, "the median, since a busy machine may hold up one"
    assert ("came back with 3 actions" in summary["error"], "driven" in plant.said) == (True, False)
    assert (summary["commands"], live_runs(), os.listdir(directory._folder())) == (10, [], [])


def steered(script, *words):
    """The summary of a demo in this process, while `script` sends to it from a thread."""

    def steer():
        try:
            script(Target(*wait_until(live_runs)[0][1:3]))
        finally:
            for entry in live_runs():
                os.kill(entry.pid, signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        steering = pool.submit(steer)
        summary = inline_summary("demo", *words)
        steering.result()
    return summary


@pytest.mark.parametrize(
    "task", [("servo", "--set", "slices=1"), ("servo", "--levels", 3, "--learner", "lspi")]
)
def test_every_command_is_recorded_and_the_run_replays_exactly(task, tmp_path):
    commands = ["freeze", "learn", "setpoint=1.5", "pause", "resume", "setpoint=plant"]

    def script(target):
        for command in commands:
            time.sleep(0.15)
            send(target, command)
        time.sleep(0.15)

    files = ("--checkpoint", tmp_path / "run", "--record", tmp_path / "ticks")
    summary = steered(script, *task, "--rate", 500, "--watchdog", "5s", *files)
    again = inline_summary("replay", tmp_path / "ticks", "--checkpoint", tmp_path / "replay")
    assert [entry["command"] for entry in again["command_log"]] == commands
    assert (again["differing_choices"], learned(tmp_path / "replay")) == (0, learned(tmp_path / "run"))
    assert again["episodes"][0] == summary["episodes"][0]
    assert any(episode.get("cut") and episode["steered"] for episode in summary["episodes"])
    assert (summary["lost"], summary["reconnects"]) == (0, 0)

    rows = np.concatenate(list(Recording(tmp_path / "ticks").batches()))
    freeze, learn, aim, _, _, release = np.flatnonzero(rows["command"])
    assert not rows["planned"][freeze:learn].any() and rows["learned"][freeze:learn].sum() < 0.5 * (
        learn - freeze
    )
    assert all(row["flags"] & (FROZEN | FIRST) for row in state_rows(rows[freeze:learn]))
    held = state_rows(rows[aim:release])
    assert (set(held["state"][:, 1]), (held["flags"] & STEERED).all()) == ({1.5}, True)
    assert held["learned"].sum() < 0.5 * len(held), "the plant's reward is for another setpoint"
    assert state_rows(rows[release:])["state"][-1, 1] != 1.5
    table = csv.DictReader(inline("replay", tmp_path / "ticks", "--csv", "-").stdout.splitlines())
    assert "; ".join(row["commands"] for row in table if row["commands"]) == "; ".join(commands)


def test_a_baseline_follows_a_setpoint_whose_episodes_count_but_are_in_no_mean(tmp_path):
    words = ("--learner", "baseline", "--baseline", "pid:7,1.5,0.14", "--record", tmp_path / "ticks")
    with Background("controller", "demo", "servo", "--rate", 2000, "--telemetry", "off", *words) as run:
        wait_until(live_runs)
        inline("send", "angle=-1.25")
        wait_until(lambda: (tmp_path / "ticks").stat().st_size > 120_000)
        printed = run.finish(send=signal.SIGINT)
    rows = np.concatenate(list(Recording(tmp_path / "ticks").batches()))
    ends = rows[np.flatnonzero(rows["flags"] & FIRST)[-1] - 1 :: -1][:1]
    assert ends["state"][0] == pytest.approx([-1.25, -1.25], abs=0.05)
    assert "with a setpoint sent by hand" in printed


def test_only_its_user_can_read_a_runs_key_and_another_machine_needs_the_shared_one(tmp_path):
    write_key(key := tmp_path / "lab.key")
    address, demo = (
        free_address(),
        ("demo", "loop", "--learner", "random", "--rate", 20, "--telemetry", "off"),
    )
    assert "needs --key" in inline(*demo, "--commands", address, "--insecure", status=2).stderr
    assert "no run of yours" in inline("send", "pause", status=1).stderr
    with (
        Background("controller", *demo) as private,
        Background("controller", *demo, "--commands", address, "--key", key) as shared,
    ):
        wait_until(lambda: len(live_runs()) == 2)
        for path in (directory._folder(), *directory._folder().iterdir()):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        assert f"--to {private.process.pid}: loop" in inline("send", "pause", status=2).stderr
        inline("send", "pause", "--to", private.process.pid)
        inline("send", "freeze", "--to", address, "--key", key)
        announced = {"id": "not on this machine", "port": int(address.rpartition(":")[2])}
        send(watched_run("tcp://127.0.0.1:1", announced, str(key)), "resume")
        private.wait_for("command: pause")
        assert "pause" not in shared.wait_for("command: freeze").wait_for("command: resume").said
        private.finish(-signal.SIGKILL, signal.SIGKILL)
        assert find_run(None, None).address == address
        shared.finish(send=signal.SIGINT)
