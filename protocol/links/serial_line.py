"""A link over a serial port, which reopens the port whenever it goes away."""

import contextlib
import errno
import time
from pathlib import Path

from protocol.errors import TickwiseError, UsageError
from protocol.framing import Deframer, frame
from protocol.links.base import Link
from protocol.links.ports import Port, make_pty, open_port, ports_found
from protocol.messages import MAX_MESSAGE_BYTES

_REOPEN_EVERY = 0.1


class SerialLink(Link):
    patience = 10.0

    def __init__(self, address: str, baud: int, listen: bool, dtr_rts: bool = True) -> None:
        super().__init__(address)
        self.baud: int = baud
        self._dtr_rts = dtr_rts
        self.bytes_received = self.bytes_sent = 0
        self._deframer = Deframer()
        self.log = self._deframer.log
        self._port: Port | None = None
        self._failure = OSError()
        self._reopen_at = 0.0
        if address.startswith("pty:"):
            if not listen:
                raise UsageError(f"only the plant makes a pty; give the controller --link {address[4:]}")
            self._port = make_pty(Path(address[4:]))
        elif not self._open() and (listen or self._failure.errno not in (errno.ENOENT, None)):
            raise TickwiseError(self.trouble())  # A controller waits only for a port that isn't there yet.
        elif self._port is None and Path(address).exists():
            raise TickwiseError(self.trouble())

    @property
    def damaged(self) -> int:  # type: ignore[override]
        return self._deframer.damaged

    @property
    def connected(self) -> bool:
        return self._port is not None

    @property
    def wrong_crc(self) -> str | None:
        return self._deframer.wrong_crc

    def send(self, payload: bytes, to: bytes = b"") -> None:
        self.send_bytes(frame(payload))

    def send_damaged(self, payload: bytes, to: bytes, where: float) -> None:
        data = bytearray(frame(payload))
        bit = 8 + int(where * 8 * (len(data) - 2))
        data[bit // 8] ^= 1 << bit % 8
        self.send_bytes(bytes(data))

    def receive(self, timeout: float) -> bytes | None:
        payloads = self._deframer.payloads
        if not payloads:
            if self._port is None and not self._open():
                time.sleep(min(timeout, _REOPEN_EVERY))
                return None
            try:
                data = self._port.read(timeout)  # type: ignore[union-attr]
            except OSError as error:
                self._lose(error)
                return None
            if data:
                self.bytes_received += len(data)
                self._deframer.feed(data)
        self.has_more = len(payloads) > 1
        return payloads.popleft() if payloads else None

    def trouble(self, greeted: bool = False) -> str:
        name, code = self.name, self._failure.errno
        if self._port and self.wrong_crc:
            return f"the messages from {name} arrive whole, so the baud rate is right, but {self.wrong_crc}"
        if greeted:
            return (
                f"{name} has gone {'silent' if self._port else 'away, and will be reopened when it is back'}"
            )
        if self._port is not None:
            cause = (
                f"{name} is open but silent; check the port, the wiring, the firmware and --baud {self.baud}"
            )
            if self._dtr_rts:
                cause += " (some ESP32 boards also need --no-dtr-rts)"
            if self._deframer.oversized and self._deframer.oversized == self.damaged:
                cause = f"{name} sends noise, or messages over the limit of {MAX_MESSAGE_BYTES:,} bytes"
                cause += f"; is its baud rate really {self.baud}? Set it with --baud"
            elif self.bytes_received:
                cause = f"{name} sends bytes but no valid frame; its baud rate is probably not {self.baud}"
                cause += " (set it with --baud), or it runs other firmware"
        elif code == errno.ENOENT:
            cause = f"there is no port {name}; plug the board in, or check the name"
            if ":" in name and "/" not in name:
                cause += f" (for a network link, write tcp://{name})"
        elif code == errno.EACCES:
            cause = (
                f"no permission to open {name}; on Linux, join its group (usually dialout) and log in again"
            )
        elif code in (errno.EBUSY, errno.EAGAIN):
            cause = f"{name} is in use; close the other controller or serial monitor"
        else:
            cause = f"cannot open {name} as a serial port: {self._failure}"
        return f"{cause}. {ports_found()}"

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            with contextlib.suppress(OSError):
                port.close()

    def send_bytes(self, data: bytes) -> None:
        """As they are, with no framing."""
        if self._port:
            try:
                self._port.write(data)
                self.bytes_sent += len(data)
            except OSError as error:
                self._lose(error)

    def _open(self) -> bool:
        if time.monotonic() >= self._reopen_at:
            try:
                self._port = open_port(self.name, self.baud, self._dtr_rts)
            except OSError as error:
                self._lose(error)
        return self._port is not None

    def _lose(self, error: OSError) -> None:
        self.close()
        self._failure, self._reopen_at = OSError(*error.args), time.monotonic() + _REOPEN_EVERY
