"""Serial ports as streams of bytes. A port that has gone raises OSError."""

import contextlib
import functools
import os
import queue
import re
import socket
import threading
import time
from pathlib import Path
from select import select
from typing import Any, Protocol
from urllib.parse import urlsplit

import serial

from protocol.errors import TickwiseError, UsageError

_CHUNK = 4096
_NO_BYTES = bytes(4)  # A count of 0, as a C int.
_CONNECT_TIMEOUT = 2.0
_MOST_UNSENT = 64
_PTY = re.compile(r"/dev/(pts/|ttys)\d+")


class Port(Protocol):
    def read(self, timeout: float) -> bytes: ...
    def write(self, data: bytes) -> None:
        """Never blocks: what doesn't fit is dropped, and the peer counts a damaged frame."""

    def close(self) -> None: ...


class Descriptor:
    """A POSIX terminal, used directly, since pyserial's reads take three times as long."""

    def __init__(self, descriptor: int, cleanup: contextlib.ExitStack) -> None:
        import fcntl
        import termios

        self._descriptor, self._watched, self._cleanup = descriptor, [descriptor], cleanup
        self._count_waiting = functools.partial[Any](fcntl.ioctl, descriptor, termios.FIONREAD, _NO_BYTES)

    def fileno(self) -> int:
        return self._descriptor

    def read(self, timeout: float) -> bytes:
        # Even with no timeout, Linux's select sleeps while a terminal's bytes are on their way.
        if not (select(self._watched, (), (), timeout)[0] if timeout else self._count_waiting() != _NO_BYTES):
            return b""
        if data := os.read(self._descriptor, _CHUNK):
            return data
        raise OSError("the port was unplugged")

    def write(self, data: bytes) -> None:
        try:  # noqa: SIM105
            os.write(self._descriptor, data)
        except BlockingIOError:
            pass

    def close(self) -> None:
        self._cleanup.close()


class Socket:
    """`socket://HOST:PORT`, as served by a serial server or a board on a network."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        if not (parts.hostname and parts.port):
            raise ValueError("it is not of the form socket://HOST:PORT")
        try:
            self._socket = socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT)
        except OSError as error:  # With no errno, it is waited for like a port that is not plugged in.
            raise OSError(str(error)) from None
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _CHUNK)  # Old messages are of no use.

    def read(self, timeout: float) -> bytes:
        if not select([self._socket], (), (), timeout)[0]:
            return b""
        if data := self._socket.recv(_CHUNK):
            return data
        raise OSError("the other end hung up")

    def write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):
            self._socket.send(data)

    def close(self) -> None:
        self._socket.close()


class Polled:
    """A Windows port or a pyserial URL. It cannot be waited on, and its writes may block."""

    def __init__(self, port: serial.Serial) -> None:
        self._port = port
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="tickwise writer", daemon=True)
        self._writer.start()

    def read(self, timeout: float) -> bytes:
        data = b""
        while len(data) < _CHUNK and (piece := self._port.read(_CHUNK)):  # rfc2217:// gives a byte a call.
            data += piece
        if not data and timeout:
            time.sleep(min(timeout, 0.0005))
        return data

    def write(self, data: bytes) -> None:
        if not self._writer.is_alive():
            raise OSError("a write failed")
        if self._unsent.qsize() < _MOST_UNSENT:
            self._unsent.put(data)

    def close(self) -> None:
        self._unsent.put(None)
        self._writer.join(0.1)  # Long enough for a goodbye.
        self._port.close()

    def _write_all(self) -> None:
        with contextlib.suppress(OSError):
            for data in iter(self._unsent.get, None):
                self._port.write(data)


def open_port(address: str, baud: int, dtr_rts: bool = True) -> Port:
    try:
        if address.lower().startswith("socket://"):
            return Socket(address)
        if _PTY.fullmatch(os.path.realpath(address)):
            baud = 9600  # It has no wire, and some systems refuse it an unusual rate.
        port = serial.serial_for_url(address, baud, timeout=0, exclusive=True, do_not_open=True)
        port.dtr = port.rts = dtr_rts
        port.open()
    except (ValueError, OverflowError) as error:
        raise UsageError(f"cannot use {address} as a link: {error}") from None
    except Exception as error:  # termios.error, when the device goes while it is being set up, is no OSError.
        raise error if isinstance(error, OSError) else OSError(*error.args) from None
    if os.name != "posix" or type(port) is not serial.Serial:
        return Polled(port)
    with contextlib.suppress(ValueError, NotImplementedError):  # Only some USB adapters on Linux have it.
        port.set_low_latency_mode(True)
    cleanup = contextlib.ExitStack()
    return Descriptor(cleanup.enter_context(port).fileno(), cleanup)


def make_pty(path: Path) -> Descriptor:
    """A new pseudo-terminal, whose other end a controller opens at `path`."""
    if not hasattr(os, "openpty"):
        raise UsageError("this system has no pseudo-terminals, which pty: and --serial need; use tcp://")
    import tty

    import filelock

    if os.path.lexists(path) and not (path.is_symlink() and _PTY.fullmatch(os.readlink(path))):
        raise UsageError(f"cannot put a port at {path}: something else is there")
    if not path.parent.is_dir():
        raise UsageError(f"cannot put a port at {path}: there is no folder {path.parent}")
    with contextlib.ExitStack() as cleanup:
        try:  # A symlink alone doesn't tell a live plant from one that was killed.
            cleanup.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False))
        except filelock.Timeout:
            raise TickwiseError(f"cannot put a port at {path}: another program has one there") from None
        ours, theirs = os.openpty()
        cleanup.callback(os.close, ours)
        cleanup.callback(os.close, theirs)  # Held open, so that a controller's leaving is no hang-up.
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        path.unlink(missing_ok=True)
        path.symlink_to(os.ttyname(theirs))
        cleanup.callback(path.unlink, missing_ok=True)
        return Descriptor(ours, cleanup.pop_all())


def ports_found() -> str:
    from serial.tools.list_ports import comports

    names = sorted(port.device for port in comports())
    return f"Ports found: {', '.join(names)}" if names else "No serial ports were found"
