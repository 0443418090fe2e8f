"""Safe by default between machines. The two hosts here are network namespaces that the test makes."""

import asyncio
import contextlib
import json
import os
import shutil
import stat
import subprocess
import time

import numpy as np
import pytest
import zmq

from protocol.connection import Connection
from protocol.errors import PeerError, UsageError
from protocol.links import open_link
from protocol.links.endpoint import listening_address
from protocol.links.keys import read_key, write_key
from protocol.messages import Open, encode
from sim_plant.tasks.loop import Loop
from tests.helpers import Background, controller, free_address, need, start_plant, start_run
from tests.sim_plant.driving import connected, served


@pytest.fixture
def key(tmp_path):
    write_key(tmp_path / "lab.key")
    return tmp_path / "lab.key"


def test_a_key_is_private_and_never_overwritten(tmp_path):
    controller("keygen", path := tmp_path / "new.key")
    before = read_key(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    controller("keygen", path, status=2)
    assert read_key(path) == before


def test_a_key_survives_an_editor(key):
    before = read_key(key)
    key.write_bytes(b"\xef\xbb\xbf\r\n" + key.read_bytes().upper().replace(b"\n", b" \r\n  "))
    assert read_key(key) == before
    key.write_text("abc")
    with pytest.raises(UsageError, match="not a key file"):
        read_key(key)


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "0"])
def test_listening_beyond_loopback_needs_a_key_or_a_waiver(host):
    with pytest.raises(UsageError, match=r"--key FILE.*--insecure"):
        listening_address(f"tcp://{host}:5555", secured=False)
    assert listening_address(f"tcp://{host}:5555", secured=True)
    assert listening_address("tcp://localhost:5555", secured=False) == "tcp://127.0.0.1:5555"


def test_both_commands_keep_that_rule():
    assert "--insecure" in controller("demo", "--telemetry", "tcp://*:9872", status=2).stderr
    with Background("sim_plant", "loop", "--link", "tcp://*:5555") as plant:
        plant.finish(2)
    assert "--insecure" in plant.said


@pytest.mark.parametrize(("plant_has", "ours"), [(True, None), (True, "other"), (False, "other")])
def test_a_wrong_or_missing_key_gives_a_message(plant_has, ours, key, tmp_path):
    write_key(tmp_path / "other")
    with open_link(address := free_address(), listen=True, key=key if plant_has else None) as plant:
        with open_link(address, key=ours and tmp_path / ours) as link, pytest.raises(PeerError, match="key"):
            Connection(link).greet(patience=30)
        assert plant.receive(0.0) is None


def test_a_key_needs_no_event_loop(key, monkeypatch):
    monkeypatch.delattr(asyncio, "new_event_loop")
    with served(Loop(), key=key) as address, connected(address, key=key) as connection:
        assert connection.session.spec.name == "loop"


def test_the_public_half_of_the_key_is_not_enough(key):
    with open_link(address := free_address(), listen=True, key=key) as plant, zmq.Context() as context:
        with context.socket(zmq.DEALER) as stranger:
            stranger.linger, stranger.curve_serverkey = 0, read_key(key)[0]
            stranger.curve_publickey, stranger.curve_secretkey = zmq.curve_keypair()
            stranger.connect(address)
            stranger.send(encode(Open(1, 1)))
            assert not any(plant.receive(0.05) for _ in range(10))


@contextlib.contextmanager
def two_hosts():
    """Yields the command prefix of each host. They are 10.77.0.1 and 10.77.0.2, on a cable called `cable`."""
    names = [f"tickwise-{os.getpid()}-{side}" for side in ("plant", "controller")]
    need(shutil.which("ip") and os.geteuid() == 0, "root and iproute2, to make network namespaces")

    def ip(line):
        subprocess.run(["ip", *line.split()], check=True)

    with contextlib.ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 10.77.0.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield [("ip", "netns", "exec", name) for name in names]


def test_two_hosts_learn_with_a_key_through_a_cut_cable(key):
    link, telemetry = "tcp://10.77.0.1:5555", "tcp://10.77.0.2:9872"
    with two_hosts() as (bench, desk):
        with start_plant("mountain-car", "tcp://*:5555", "--rate", 500, "--key", key, prefix=bench) as plant:
            assert "--key" in controller("run", "--link", link, status=1, prefix=desk).stderr
            assert "connected" not in plant.said
            words = ("--key", key, "--episodes", 20, "--telemetry", telemetry)
            with start_run(link, *words, prefix=desk).wait_for(" ticks") as learning:
                subprocess.run([*bench, "ip", "link", "set", "cable", "down"], check=True)
                time.sleep(2)
                assert "the plant is safe" in plant.said
                subprocess.run([*bench, "ip", "link", "set", "cable", "up"], check=True)
                mended = time.monotonic()
                plant.wait_for("a controller connected", 2)
                assert time.monotonic() - mended < 1.1  # The plant says so up to 0.1 s late.
                assert "key" in controller("monitor", telemetry, status=1, prefix=bench).stderr
                seen = controller(
                    "monitor", telemetry, "--key", key, "--json", "--for", "1s", prefix=bench
                ).stdout
                summary = json.loads(learning.finish())
    assert '"status"' in seen
    assert summary["reconnects"] == 1
    assert np.median([episode["steps"] for episode in summary["episodes"][-7:]]) < 150
