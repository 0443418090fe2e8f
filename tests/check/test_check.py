"""`controller check` passes sound plants, and names the fault in broken ones."""

import json
import math
import os
import subprocess
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from controller.check.report import Plan, check
from controller.cli import ports
from protocol.links import Link
from protocol.messages import FIRST, Action, Bye, Hello, Open, Run, State, decode, encode
from protocol.plant_session import PlantSession
from protocol.spec import Spec
from tests.helpers import command, controller, plant_on, summary_of

PERIOD = 0.02


class Rig(Link):
    """A sound plant and its link in one. Each subclass breaks one thing."""

    spec, stepped = Spec("rig", 3, (-1, -1), (1, 1), reward_range=(-1, 0)), True
    speed, delay = 1.0, 0.0

    def __init__(self):
        super().__init__("rig")
        self.session = PlantSession(self, PERIOD, lambda: time.monotonic() * self.speed)
        self.queue, self.actions, self.steps = deque(), [], 0

    def send(self, payload, to=b""):
        self._post(self.take(decode(payload)))

    def receive(self, timeout):
        if not self.queue or self.queue[0][0] > time.monotonic():
            time.sleep(min(timeout, 0.002))
        self._post(self.session.advance())
        return self.queue.popleft()[1] if self.queue and self.queue[0][0] <= time.monotonic() else None

    def _post(self, message):
        if type(message) is State:
            message = self.alter(message)
        if message:
            self.queue.append((time.monotonic() + self.delay, encode(message)))

    def take(self, message):
        return self.session.receive(message)

    def alter(self, state):
        return state

    def reset(self):
        return 0.0, 0.0

    def actuate(self, action):
        self.actions.append(action)

    def sense(self, action):
        self.steps += 1
        return (math.sin(self.steps), math.cos(self.steps)), -1.0, False, False, action

    def go_safe(self):
        pass

    def fault(self):
        return None


def broken(**parts):
    return type("Broken", (Rig,), parts)


def no_watchdog(rig, message):
    rig.session.watchdog_ticks = 10**6
    reply = rig.session.receive(message)
    return reply._replace(watchdog_ticks=5) if type(reply) is Hello else reply


def endless_lease(rig, message):
    reply = rig.session.receive(message)
    rig.session._lease_ends = math.inf
    return reply


def anyones(rig, message):
    if type(message) is Open:
        rig.session.owner = message.session
    return rig.session.receive(message)


def self_starting(rig, message):
    reply = rig.session.receive(message)
    if type(reply) is Hello:
        rig.session.receive(Run(message.session))
    return reply


def hidden_delay(rig, action):
    applied, rig.pending = getattr(rig, "pending", action), action
    return Rig.sense(rig, applied)


def noisy(rig, state):
    rig.damaged += state.tick % 5 == 0
    return state if state.tick % 5 else None


def never_repeats(rig, state):
    rig.last, again = state, state is getattr(rig, "last", None)
    return None if again else state


def browning_out(rig, message):
    if type(message) is Action and rig.steps == 12:
        rig.steps += 1
        rig.session.release()
    return rig.session.receive(message)


def blocking(rig, action):
    time.sleep(2.2 * PERIOD)
    return Rig.sense(rig, action)


def with_state(change):
    return broken(alter=lambda _, s: s if s.flags & FIRST else s._replace(state=change(s.state)))


FAULTS = {
    "silent": (broken(take=lambda *_: None), "handshake", "fail", "nothing answers"),
    "no watchdog": (broken(take=no_watchdog), "watchdog", "fail", "hold the last action"),
    "endless lease": (broken(take=endless_lease), "lease", "fail", "dead controller"),
    "anyone's": (broken(take=anyones), "lease", "fail", "busy"),
    "deaf to BYE": (
        broken(take=lambda r, m: None if type(m) is Bye else r.session.receive(m)),
        "lease",
        "fail",
        "BYE",
    ),
    "self-starting": (broken(take=self_starting), "greeting", "fail", "before RUN"),
    "fast clock": (broken(speed=2.0), "tick rate", "fail", "clock is wrong"),
    "slow clock": (broken(speed=0.4), "tick rate", "fail", "clock is wrong"),
    "blocking": (broken(sense=blocking), "tick rate", "fail", "longer than a tick"),
    "slow link": (broken(delay=1.5 * PERIOD), "round trip", "fail", "too slow"),
    "slow baud": (broken(delay=1.5 * PERIOD, baud=9600), "round trip", "fail", "Hz fits"),
    "hidden delay": (broken(sense=hidden_delay), "actions", "fail", "a tick later"),
    "age from 0": (broken(alter=lambda _, s: s._replace(age=0)), "actions", "fail", "`age`"),
    "override": (broken(sense=lambda r, a: Rig.sense(r, min(a, 1))), "actions", "warn", "overrides"),
    "noisy": (broken(alter=noisy), "frames", "fail", "cable"),
    "NaN": (with_state(lambda s: (s[0], math.nan)), "frames", "fail", "NaN"),
    "short state": (with_state(lambda s: s[:1]), "frames", "fail", "not 2 numbers"),
    "degrees": (with_state(lambda s: (s[0], 57 * s[1])), "states", "fail", "dimension 1 leaves"),
    "dead sensor": (with_state(lambda s: (0.0, s[1])), "states", "warn", "dimension 0 never changed"),
    "rewards": (broken(alter=lambda _, s: s._replace(reward=5)), "rewards", "warn", "-1 to 0"),
    "no repeats": (broken(alter=never_repeats), "repeats", "fail", "one lost message"),
    "brown-out": (broken(take=browning_out), "running", "fail", "own supply"),
    "fault": (broken(fault=lambda _: "too hot"), "running", "fail", "latched"),
    "no states": (broken(alter=lambda *_: None), "running", "fail", "no new valid state"),
}


def examine(rig, move=True, **options):
    return check(rig, Plan(lambda _: move, seconds=1.0, patience=2.0, **options))


def test_each_fault_is_named():
    with ThreadPoolExecutor(len(FAULTS)) as pool:  # Each check mostly sleeps.
        reports = pool.map(lambda fault: examine(fault[0]()), FAULTS.values())
    for report, (fault, (_, name, verdict, words)) in zip(reports, FAULTS.items(), strict=True):
        named = [f for f in report.findings if (f.name, f.verdict) == (name, verdict) and words in f.cause]
        assert named, f"{fault}:\n{report.as_text()}"
        assert report.passed == (verdict != "fail"), f"{fault}:\n{report.as_text()}"


def test_nothing_moves_without_consent():
    rig = Rig()
    rig.reset = pytest.fail
    report = examine(rig, move=False)
    assert (report.passed, report.moved, rig.actions, rig.session.owner) == (True, False, [], None)
    assert "--move" in report.as_text()


def test_only_the_allowed_actions_are_sent_and_the_plant_is_left_safe():
    report = examine(rig := Rig(), actions=[0, 2])
    assert (report.passed, set(rig.actions), rig.session.owner) == (True, {0, 2}, None)


@pytest.mark.parametrize(
    ("kind", "words"),
    [("serial", ["mountain-car"]), ("tcp", ["loop", "--rate", 50]), ("tcp", ["grid5", "--lockstep"])],
)
def test_it_passes_the_simulator(kind, words, tmp_path):
    with plant_on(kind, tmp_path, *words) as link:
        result = summary_of("check", "--link", link, "--move", "--duration", "1s")
    assert (result["passed"], result["moved"], result["rejected"]) == (True, True, 0)
    assert result["ticks"] > 10
    assert (result["baud_share"] is None) == (kind == "tcp")


@pytest.mark.parametrize(("typed", "moved"), [(b"y\n", True), (b"\n", False)])
def test_at_a_terminal_it_asks_first(typed, moved, tmp_path):
    ours, theirs = os.openpty()
    with plant_on("serial", tmp_path, "mountain-car") as link, open(ours, "r+b", 0) as terminal:
        line = command("controller", "check", "--link", link, "--json", "--duration", "300ms")
        with subprocess.Popen(line, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
            os.close(theirs)
            shown = b""
            while b"[y/N]" not in shown:
                shown += terminal.read(1000)
            terminal.write(typed)
            result = json.load(process.stdout)
    assert b"MOVES THE PLANT" in shown
    assert result["moved"] == moved


def test_a_missing_port_fails_with_its_cause(tmp_path):
    done = controller("check", "--link", tmp_path / "none", "--wait", "200ms", status=1)
    assert "there is no port" in done.stdout


def test_ports_lists_usb_first_and_as_plain_text(monkeypatch, capsys):
    found = [
        SimpleNamespace(device="/dev/ttyS0", description="n/a", hwid="n/a", vid=None),
        SimpleNamespace(device="/dev/ttyUSB0", description="Uno\x1b[2J", hwid="USB VID:PID=2341:0043", vid=1),
    ]
    monkeypatch.setattr(ports.list_ports, "comports", lambda: found)
    ports.main(SimpleNamespace(json=False))
    assert capsys.readouterr().out.split()[:2] == ["/dev/ttyUSB0", "Uno?[2J"]
    assert isinstance(summary_of("ports"), list)
