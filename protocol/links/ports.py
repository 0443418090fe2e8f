"""Serial ports as streams of bytes. A port that has gone raises OSError."""

import contextlib
import os
import time
from pathlib import Path
from select import select
from typing import Protocol

import serial

from protocol.errors import TickwiseError, UsageError

_CHUNK = 4096


class Port(Protocol):
    def read(self, timeout: float) -> bytes: ...
    def write(self, data: bytes) -> None:
        """Never blocks: what doesn't fit is dropped, and the peer counts a damaged frame."""

    def close(self) -> None: ...


class Descriptor:
    """A POSIX terminal, used directly, since pyserial's reads take three times as long."""

    def __init__(self, descriptor: int, cleanup: contextlib.ExitStack) -> None:
        self._descriptor, self._watched, self._cleanup = descriptor, [descriptor], cleanup

    def fileno(self) -> int:
        return self._descriptor

    def read(self, timeout: float) -> bytes:
        if not select(self._watched, (), (), timeout)[0]:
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


class Polled:
    """A Windows port or a pyserial URL, which cannot be waited on."""

    def __init__(self, port: serial.Serial) -> None:
        self._port = port

    def read(self, timeout: float) -> bytes:
        if not (data := self._port.read(_CHUNK)) and timeout:
            time.sleep(min(timeout, 0.0005))
        return data

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()


def open_port(address: str, baud: int) -> Port:
    try:
        port = serial.serial_for_url(address, baud, timeout=0, exclusive=True)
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
    import tty

    import filelock

    if os.path.lexists(path) and not path.is_symlink():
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
