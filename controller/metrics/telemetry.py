"""The telemetry socket: `[topic, msgpack map]` on ZeroMQ PUB. docs/telemetry.md lists the topics."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter as clock
from typing import Any

import msgpack
import zmq
from zmq.backend import Socket as Bare

from protocol.errors import UsageError
from protocol.links.endpoint import AddressInUse, Endpoint

DEFAULT_ADDRESS = "tcp://127.0.0.1:9872"
SNAPSHOT_EVERY = 1.0
_MOST_EPISODES = 128  # Between two statuses.
_QUEUE = 512  # Messages held for a viewer that stalls. Later ones are dropped, for that viewer alone.
_LARGEST = 1 << 20
_MORE = int(zmq.SNDMORE)


class Publisher:
    """`address` may be "off". With None it is the default one, which need not be free.

    `pause` is called between small pieces of the work.
    """

    def __init__(
        self,
        address: str | None,
        key: str | None,
        insecure: bool,
        say: Callable[[str], None],
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        self._pause = pause
        self._endpoint: Endpoint | None = None
        self._epoch = time.time() - clock()  # Timestamps never jump, even if the wall clock does.
        self._snapshot_at, self._entries = 0.0, 0
        if address == "off":
            return
        endpoint = Endpoint(zmq.PUB, address or DEFAULT_ADDRESS, key)
        endpoint.socket.sndhwm = _QUEUE
        endpoint.socket.heartbeat_ivl = 0  # A viewer that pauses keeps its place.
        try:
            endpoint.listen(insecure, max_bytes=4096)
        except AddressInUse:
            if address:
                raise
            say(f"no telemetry, since {DEFAULT_ADDRESS} is taken; choose another address with --telemetry")
        else:
            self._endpoint = endpoint
            say(f"telemetry at {endpoint.address}")

    @property
    def address(self) -> str | None:
        return self._endpoint.address if self._endpoint else None

    def publish(
        self,
        status: dict[str, Any],
        snapshot: dict[str, Any],
        ended: list[dict[str, Any]],
        notes: list[str],
        last: bool,
        samples: Sequence[dict[str, Any]] = (),
    ) -> None:
        """Each of the `samples` has a `timestamp` by the loop's clock."""
        if not self._endpoint:
            return
        now = clock()
        self._entries += len(ended)
        shown = ended[-_MOST_EPISODES:]
        messages = [("signals", each | {"timestamp": self._epoch + each["timestamp"]}) for each in samples]
        messages += [
            ("episode", {"number": n} | e) for n, e in enumerate(shown, self._entries - len(shown) + 1)
        ]
        messages += [("log", {"text": note}) for note in notes]
        messages.append(("status", status))
        if now >= self._snapshot_at or last:
            self._snapshot_at = now + SNAPSHOT_EVERY - 0.01
            messages.append(("snapshot", snapshot))
        pack = msgpack.Packer().pack
        stamp = {"timestamp": self._epoch + now}
        self._pause()
        frames = [(topic.encode(), pack(stamp | content)) for topic, content in messages]
        self._pause()
        for topic, payload in frames:  # In one go, so that viewers on this machine wake only once.
            Bare.send(self._endpoint.socket, topic, _MORE)
            Bare.send(self._endpoint.socket, payload)

    def close(self) -> None:
        if self._endpoint:
            self._endpoint.close()


class Subscriber:
    def __init__(self, address: str, key: str | Path | None = None) -> None:
        if address == "off":
            raise UsageError("there is nothing to watch at the address off")
        self._endpoint = Endpoint(zmq.SUB, address, key)
        self._endpoint.socket.subscribe(b"")
        self._endpoint.socket.maxmsgsize = _LARGEST
        self._endpoint.socket.heartbeat_ivl = 5000  # Each one wakes a thread on the controller's machine.
        self._endpoint.socket.heartbeat_timeout = 5000
        self._endpoint.connect()

    def receive(self, timeout: float) -> tuple[str, dict[str, Any]] | None:
        """A topic and its map. None if nothing came in time, or what came is not telemetry."""
        if not self._endpoint.socket.poll(round(timeout * 1000)):
            self._endpoint.check_handshake()
            return None
        try:
            topic, payload = self._endpoint.socket.recv_multipart()
            return topic.decode(), dict(msgpack.unpackb(payload))
        except (ValueError, TypeError):
            return None

    def close(self) -> None:
        self._endpoint.close()
