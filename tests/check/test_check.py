"""`controller check` passes sound plants, and names the fault in broken ones."""

import contextlib
import json
import math
import os
import subprocess
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgpack
import pytest
from cobs import cobs

from controller.cli import ports
from protocol.links import open_link
from protocol.links.ports import make_pty
from protocol.messages import FIRST, Action, Bye, Hello, Open, Run, decode, encode
from protocol.plant_session import PlantSession
from tests.check.bench import PERIOD, Rig, Time, examine
from tests.helpers import command, inline, inline_summary, plant_on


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
    Time.now += 2.2 * PERIOD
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
    "short state": (with_state(lambda s: s[:1]), "frames", "fail", "`state` holds 1 numbers"),
    "degrees": (with_state(lambda s: (s[0], 57 * s[1])), "states", "fail", "dimension 1 leaves"),
    "dead motor": (with_state(lambda s: (s[0], -s[0])), "response", "fail", "not connected"),
    "dead sensor": (with_state(lambda s: (0.0, s[1])), "states", "warn", "dimension 0 never changed"),
    "rewards": (broken(alter=lambda _, s: s._replace(reward=5)), "rewards", "warn", "-1 to 0"),
    "no repeats": (broken(alter=never_repeats), "repeats", "fail", "one lost message"),
    "brown-out": (broken(take=browning_out), "running", "fail", "own supply"),
    "fault": (broken(fault=lambda _: "too hot"), "running", "fail", "latched"),
    "no states": (broken(alter=lambda *_: None), "running", "fail", "no new valid state"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(fault, bench_time):
    kind, name, verdict, words = FAULTS[fault]
    report = examine(kind())
    assert [f for f in report.findings if (f.name, f.verdict) == (name, verdict) and words in f.cause], (
        report.as_text()
    )
    assert report.passed == (verdict != "fail"), report.as_text()


def test_nothing_moves_without_consent(bench_time):
    rig = Rig()
    rig.reset = pytest.fail
    report = examine(rig, move=False)
    assert (report.passed, report.moved, rig.actions, rig.session.owner) == (True, False, [], None)
    assert "--move" in report.as_text()


def test_only_the_allowed_actions_are_sent_and_the_plant_is_left_safe(bench_time):
    report = examine(rig := Rig(), actions=[0, 2])
    assert (report.passed, set(rig.actions), rig.session.owner) == (True, {0, 2}, None)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("serial", ["flywheel"]),
        ("tcp", ["loop", "--rate", 100]),
        ("tcp", ["grid5", "--lockstep"]),
    ],
)
def test_it_passes_the_simulator(kind, words, tmp_path):
    with plant_on(kind, tmp_path, *words) as link:
        result = inline_summary("check", "--link", link, "--move", "--duration", "1s")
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


def serve_with_mistake(port, stop, reshape=lambda message: message, crc_in="little", crc_out="little"):
    """A plant written by hand from the protocol's page."""
    session, rest = PlantSession(Rig(), PERIOD, time.monotonic), b""
    while not stop.is_set():
        *pieces, rest = (rest + port.read(0.005)).split(b"\0")
        bodies = [cobs.decode(piece) for piece in pieces if piece]
        whole = [body[:-4] for body in bodies if body[-4:] == zlib.crc32(body[:-4]).to_bytes(4, crc_in)]
        for reply in filter(
            None, [*(session.receive(decode(payload)) for payload in whole), session.advance()]
        ):
            payload = reshape(encode(reply))
            port.write(b"\0%b\0" % cobs.encode(payload + zlib.crc32(payload).to_bytes(4, crc_out)))


def fields(kind, change):
    def reshape(payload):
        items = msgpack.unpackb(payload)
        return msgpack.packb(change(items)) if items[0] == kind else payload

    return {"reshape": reshape}


MISTAKES = {
    "sends its CRC reversed": ({"crc_out": "big"}, "CRC is reversed"),
    "reverses every CRC": ({"crc_in": "big", "crc_out": "big"}, "CRC is reversed"),
    "expects the CRC reversed": ({"crc_in": "big"}, "only frames whose CRC is reversed"),
    "short HELLO": (fields(5, lambda items: items[:13]), "lacks `watchdog_ticks`"),
    "short STATE": (fields(6, lambda items: items[:-1]), "lacks `late_us`"),
    "nil reward": (fields(6, lambda items: [*items[:4], None, *items[5:]]), "nil for `reward`"),
    "short state": (
        fields(6, lambda items: [*items[:3], items[3][:1], *items[4:]]),
        "`state` holds 1 numbers",
    ),
    "cut STATE": (
        {"reshape": lambda payload: payload[: -1 if payload[1] == 6 else None]},
        "cut short at `late_us`",
    ),
}


def test_a_wrong_crc_and_a_missing_or_short_field_are_named_over_a_serial_line(tmp_path):
    def report_on(name):
        stop, path = threading.Event(), tmp_path / name
        with contextlib.closing(make_pty(path)) as port, open_link(str(path)) as link:
            served = pool.submit(serve_with_mistake, port, stop, **MISTAKES[name][0])
            try:
                return examine(link, seconds=0.3, patience=1.5)
            finally:
                stop.set()
                served.result()

    with ThreadPoolExecutor(2 * len(MISTAKES)) as pool:  # Each mostly sleeps.
        reports = list(pool.map(report_on, MISTAKES))
    for report, (_, words) in zip(reports, MISTAKES.values(), strict=True):
        causes = " ".join(finding.cause for finding in report.findings if finding.verdict == "fail")
        assert (words in causes, "--baud" in causes) == (True, False), report.as_text()


def test_a_missing_port_fails_with_its_cause(tmp_path):
    done = inline("check", "--link", tmp_path / "none", "--wait", "200ms", status=1)
    assert "there is no port" in done.stdout


def test_ports_lists_usb_first_and_as_plain_text(monkeypatch, capsys):
    found = [
        SimpleNamespace(device="/dev/ttyS0", description="n/a", hwid="n/a", vid=None),
        SimpleNamespace(device="/dev/ttyUSB0", description="Uno\x1b[2J", hwid="USB VID:PID=2341:0043", vid=1),
    ]
    monkeypatch.setattr(ports.list_ports, "comports", lambda: found)
    ports.main(SimpleNamespace(json=False))
    assert capsys.readouterr().out.split()[:2] == ["/dev/ttyUSB0", "Uno?[2J"]
    assert isinstance(inline_summary("ports"), list)
