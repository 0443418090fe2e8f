"""Links over ZeroMQ: the plant is a ROUTER, and the controller a DEALER."""

from pathlib import Path
from select import select

import zmq
from zmq.backend import Socket as Bare  # zmq.Socket wraps these calls in Python that costs microseconds.

from protocol.links.base import Link
from protocol.links.endpoint import Endpoint
from protocol.links.io_thread import IoThread

_EVENTS, _READABLE, _MORE_TO_READ = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.RCVMORE)
_NO_WAIT, _MORE_TO_SEND = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_LARGEST_READ = 65_536  # A peer that sends more is disconnected. Less is read, so that it can be counted.


class _ZeroMQLink(Link):
    def __init__(self, kind: int, address: str, key: str | Path | None) -> None:
        super().__init__(address)
        self._io_thread = IoThread()
        with self._io_thread.starting():
            self._endpoint = Endpoint(kind, address, key)
        self._socket = self._endpoint.socket
        self._signal = [int(self._socket.fd)]

    def _readable(self, timeout: float) -> bool:
        """Unlike ZeroMQ's own poll, this can wait for less than a millisecond."""
        if Bare.get(self._socket, _EVENTS) & _READABLE:  # type: ignore[operator]
            return True
        return timeout > 0 and bool(select(self._signal, (), (), timeout)[0]) and self._readable(0)

    def keep_close(self) -> None:
        self._io_thread.keep_close()

    def close(self) -> None:
        self._endpoint.close()


class ConnectingLink(_ZeroMQLink):
    def __init__(self, address: str, key: str | Path | None) -> None:
        super().__init__(zmq.DEALER, address, key)
        self._socket.immediate = True  # Nothing queues up for a plant that is away.
        self._endpoint.connect()

    @property
    def connected(self) -> bool:
        return bool(Bare.get(self._socket, _EVENTS) & int(zmq.POLLOUT))  # type: ignore[operator]

    def send(self, payload: bytes, to: bytes = b"") -> None:
        try:  # noqa: SIM105
            Bare.send(self._socket, payload, _NO_WAIT)
        except zmq.Again:
            pass

    def receive(self, timeout: float) -> bytes | None:
        return Bare.recv(self._socket) if self._readable(timeout) else None

    def trouble(self, greeted: bool = False) -> str:
        self._endpoint.check_handshake()
        return f"no plant answers at {self.name}; start one there, or check the address and any firewall"


class ListeningLink(_ZeroMQLink):
    def __init__(self, address: str, key: str | Path | None, insecure: bool) -> None:
        super().__init__(zmq.ROUTER, address, key)
        self._endpoint.listen(insecure, _LARGEST_READ)

    def send(self, payload: bytes, to: bytes = b"") -> None:
        Bare.send(self._socket, to or self.sender, _MORE_TO_SEND)
        Bare.send(self._socket, payload, _NO_WAIT)

    def receive(self, timeout: float) -> bytes | None:
        if not self._readable(timeout):
            return None
        self.sender, payload = Bare.recv(self._socket), Bare.recv(self._socket)
        while Bare.get(self._socket, _MORE_TO_READ):
            Bare.recv(self._socket)
            payload = b""  # A message is one part, so this one is counted as invalid.
        return payload
