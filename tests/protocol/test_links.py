"""Ports and addresses of every kind, against servers on this machine's loopback."""

import contextlib
import os
import socket
import threading
import time
import types
import zlib

import pytest
import serial
from cobs import cobs
from serial import rfc2217

from protocol.errors import UsageError
from protocol.framing import frame
from protocol.links import endpoint, open_link
from protocol.links.ports import make_pty, open_port
from protocol.messages import Run, encode
from sim_plant.tasks.loop import Loop
from tests.helpers import wait_until
from tests.sim_plant.driving import connected, served

pytestmark = pytest.mark.filterwarnings("ignore:set(Daemon|Name):DeprecationWarning")  # pyserial's.


@contextlib.contextmanager
def remote_port(scheme, **options):
    """Yields an open port, the server's end of its connection, and the port that the server drives."""
    line, accepted, opened = serial.serial_for_url("loop://"), [], threading.Event()

    def accept():
        accepted.append(peer := server.accept()[0])
        if scheme == "rfc2217":
            manager = rfc2217.PortManager(line, types.SimpleNamespace(write=peer.sendall))
            peer.settimeout(0.01)
            while not opened.is_set():
                with contextlib.suppress(TimeoutError):
                    list(manager.filter(peer.recv(1024)))

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        port = open_port(f"{scheme}://127.0.0.1:{server.getsockname()[1]}", 115_200, **options)
        opened.set()
        thread.join()
        with accepted[0], contextlib.closing(port):
            yield port, accepted[0], line


def write_more_than_any_buffer_holds(port):
    began = time.monotonic()
    for _ in range(20_000):
        port.write(b"a" * 1000)
    assert time.monotonic() - began < 4


def test_a_socket_sends_at_once_never_blocks_and_notices_a_hang_up():
    with remote_port("socket") as (port, peer, _):
        assert port._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        peer.sendall(b"hello")
        assert port.read(30) == b"hello"
        write_more_than_any_buffer_holds(port)
        assert peer.recv(3) == b"aaa"
        peer.close()
        with pytest.raises(OSError):
            port.read(30)


def test_rfc2217_reads_all_that_has_come_never_blocks_and_can_leave_dtr_and_rts_off():
    with remote_port("rfc2217", dtr_rts=False) as (port, peer, line):
        assert (line.dtr, line.rts) == (False, False)
        peer.sendall(b"x" * 300)
        wait_until(lambda: port._port.in_waiting == 300)
        assert port.read(0.0) == b"x" * 300
        write_more_than_any_buffer_holds(port)
        peer.settimeout(30)
        assert peer.recv(3) == b"aaa"


def test_a_wrong_crc_is_not_blamed_on_the_baud_rate(tmp_path):
    message = encode(Run(7))
    with contextlib.closing(make_pty(tmp_path / "port")) as board, open_link(f"{tmp_path}/port") as link:
        board.write(b"\x91\xfe\x83\0" * 5)
        wait_until(lambda: link.receive(0.01) or link.damaged == 5)
        assert "baud rate is probably not" in link.trouble()
        board.write(b"\0%b\0" % cobs.encode(message + zlib.crc32(message).to_bytes(4, "big")) * 3)
        wait_until(lambda: link.receive(0.01) or link.damaged == 8)
        assert "baud rate is right, but each CRC is reversed" in link.trouble()
        board.write(frame(message))
        assert wait_until(lambda: link.receive(0.01)) == message


@pytest.mark.parametrize("known_at_first", [True, False])
def test_a_host_with_only_ipv6_is_reached(known_at_first, monkeypatch):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
        address = f"tcp://[::1]:{probe.getsockname()[1]}"
    with served(Loop(), address=address, say=(said := []).append):
        wait_until(lambda: said)
        answers = [endpoint._resolve("::1"), *[None] * (not known_at_first)]
        monkeypatch.setattr(endpoint, "_resolve", lambda _: answers.pop())
        with connected(address) as connection:
            assert connection.session.spec.name == "loop"


@pytest.mark.parametrize(
    ("address", "module", "missing"), [("pty:{}/port", os, "openpty"), ("ipc://{}/port", socket, "AF_UNIX")]
)
def test_a_link_that_the_system_lacks_is_refused(address, module, missing, tmp_path, monkeypatch):
    monkeypatch.delattr(module, missing)
    with pytest.raises(UsageError, match="this system has no .* use tcp://"):
        open_link(address.format(tmp_path), listen=True)


@pytest.mark.parametrize("scheme", ["pty:", "ipc://"])
def test_a_link_replaces_no_file_and_no_link_to_one(scheme, tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "file")
    (tmp_path / "board").symlink_to(tmp_path / "unplugged")
    for name in ("file", "link", "board"):
        with pytest.raises(UsageError):
            open_link(f"{scheme}{tmp_path}/{name}", listen=True)
    assert (tmp_path / "link").read_text() == "mine"
