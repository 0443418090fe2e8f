"""A ZeroMQ socket that is safe by default. Control links and telemetry both use it."""

import ipaddress
import os
import socket
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zmq

from protocol.errors import PeerError, TickwiseError, UsageError
from protocol.links.keys import admit_only, read_key

_REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH


class AddressInUse(TickwiseError):
    """Another program listens there."""


def listening_address(address: str, secured: bool) -> str:
    """`address` with its host as a number. Refuses to face a network unless `secured` or waived."""
    if address.startswith("ipc://"):
        return address
    host, port = _host_and_port(address)
    if (number := _resolve("0.0.0.0" if host == "*" else host)) is None:
        raise UsageError(f"cannot listen at {address}: this machine knows no host {host!r}")
    if not (number.is_loopback or secured):
        raise UsageError(
            f"{address} can be reached from other machines. Give --key FILE (make one with: "
            "controller keygen FILE), or --insecure if everyone on the network may use it"
        )
    return f"tcp://{number}:{port}" if number.version == 4 else f"tcp://[{number}]:{port}"


def _resolve(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """IPv4, where the name has both."""
    try:
        found = min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))[4]
        return ipaddress.ip_address(socket.getnameinfo(found, socket.NI_NUMERICHOST)[0])
    except (OSError, UnicodeError):
        return None


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address)
        if parts.scheme == "tcp" and parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"{address} is not of the form tcp://HOST:PORT or ipc://PATH")


class Endpoint:
    def __init__(self, kind: int, address: str, key: str | Path | None) -> None:
        if address.startswith("ipc://") and not (zmq.has("ipc") and hasattr(socket, "AF_UNIX")):
            raise UsageError("this system has no ipc:// sockets; use tcp://127.0.0.1:PORT")
        self.address, self._keys = address, read_key(key) if key else None
        self._context = zmq.Context()
        self.socket = self._context.socket(kind)
        self.socket.linger = 100  # Long enough for a goodbye.
        # These drop a connection whose cable was cut, which TCP alone would retry ever more slowly.
        self.socket.heartbeat_ivl, self.socket.heartbeat_timeout = 500, 1000
        self._unknown_host: str | None = None
        self._events: Any = None
        self._hang_ups, self._ever_connected = 0, False
        if self._keys:
            self.socket.curve_publickey, self.socket.curve_secretkey = self._keys

    def listen(self, insecure: bool, max_bytes: int) -> None:
        try:
            address = listening_address(self.address, bool(self._keys) or insecure)
            if address.startswith("ipc://") and _ipc_is_live(address[6:]):  # ZeroMQ would take it over.
                raise zmq.ZMQError(zmq.EADDRINUSE)
            if self._keys:
                admit_only(self._context, self._keys[0])
                self.socket.curve_server = True
                # IPv6 often reaches the whole internet, so `*` takes it in only with a key.
                if self.address.startswith("tcp://*:"):
                    address = self.address
            self.socket.maxmsgsize, self.socket.ipv6 = max_bytes, "[" in address or "*" in address
            self.socket.bind(address)
        except BaseException as error:
            self.close()
            if not isinstance(error, zmq.ZMQError):
                raise
            if error.errno == zmq.EADDRINUSE:
                raise AddressInUse(f"cannot listen at {self.address}: another program does already") from None
            raise UsageError(f"cannot listen at {self.address}: {error.strerror}") from None

    def connect(self) -> None:
        try:
            host = None if self.address.startswith("ipc://") else _host_and_port(self.address)[0]
            if host == "*":
                raise UsageError(f"{self.address} is for listening; to connect, name the other machine")
            if self._keys:
                self.socket.curve_serverkey = self._keys[0]
            self.socket.reconnect_ivl, self.socket.connect_timeout = 50, 500
            self._unknown_host = host
            self._choose_ip_version()
            watched = _REFUSALS | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._events = self.socket.get_monitor_socket(watched)
            self.socket.connect(self.address)
        except BaseException as error:
            self.close()
            if isinstance(error, zmq.ZMQError):
                raise UsageError(f"cannot connect to {self.address}: {error.strerror}") from None
            raise

    def check_handshake(self) -> None:
        """Raise if the peer is there but turns us away. Call it now and then, or its events pile up."""
        if not self._ever_connected and self._choose_ip_version():
            self.socket.disconnect(self.address)
            self.socket.connect(self.address)
        refused = False
        while self._events.poll(0):
            # pyzmq's reader of these loads asyncio, which would add 40 ms to `controller send pause`.
            event = int.from_bytes(self._events.recv_multipart()[0][:2], sys.byteorder)
            accepted = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._ever_connected |= accepted
            self._hang_ups = 0 if accepted else self._hang_ups + 1
            refused = bool(event & _REFUSALS)
        # A wrong key looks like a plain hang-up, and so does a tunnel whose far end is restarting.
        if refused or (self._hang_ups >= 5 and not self._ever_connected):
            cure = (
                "it has another key, or none" if self._keys else "if it has a key, give the same --key FILE"
            )
            raise PeerError(f"{self.address} turned the connection away: {cure}")

    def _choose_ip_version(self) -> bool:
        """ZeroMQ tries just one. Returns whether the host has now turned out to have only IPv6."""
        if not self._unknown_host or (number := _resolve(self._unknown_host)) is None:
            return False
        self._unknown_host, self.socket.ipv6 = None, number.version == 6
        return number.version == 6

    def close(self) -> None:
        if self._events:
            self.socket.disable_monitor()
            self._events.close(0)
        self.socket.close()
        self._events = None
        self._context.term()


def _ipc_is_live(path: str) -> bool:
    if os.path.lexists(path) and not Path(path).is_socket():
        raise UsageError(f"cannot listen at ipc://{path}: that is an ordinary file, which would be deleted")
    with socket.socket(socket.AF_UNIX) as probe:
        return Path(path).exists() and probe.connect_ex(path) == 0
