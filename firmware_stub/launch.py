"""Runs an image with its serial port on a pseudo-terminal."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from select import select

from firmware_stub.build import Image
from protocol.errors import TickwiseError
from protocol.links.ports import make_pty

_PR_SET_PDEATHSIG = 1
_LONGEST_EPISODE = 300.0


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextlib.contextmanager
def _powered(image: Image, port: int) -> Iterator[Callable[[], None]]:
    """The board runs inside this. It gives a function that raises if the board has stopped by itself."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        output = port if image.command[0] == "qemu-system-arm" else subprocess.DEVNULL
        board = subprocess.Popen(
            image.command,
            stdin=port,
            stdout=output,
            stderr=errors,
            process_group=0,
            preexec_fn=_die_with_parent,
        )

        def watch() -> None:
            if board.poll() is not None:
                errors.seek(0)
                raise TickwiseError(
                    f"the board stopped with status {board.returncode}. {errors.read(2000)}".strip()
                )

        try:
            yield watch
        finally:
            board.kill()
            board.wait()


def serve(image: Image, path: Path, ready: Callable[[], None]) -> None:
    """Run until interrupted. SIGUSR1 resets the board, and leaves its port in place."""
    presses: list[int] = []
    signal.signal(signal.SIGUSR1, lambda number, _: presses.append(number))
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    with contextlib.closing(make_pty(path)) as port:
        while True:
            with _powered(image, port.fileno()) as watch:
                ready()
                while not presses:
                    time.sleep(0.05)
                    watch()
                presses.clear()


@contextlib.contextmanager
def running(image: Image, path: Path) -> Iterator[Callable[[], None]]:
    """The board runs inside this, with its port at `path`."""
    with contextlib.closing(make_pty(path)) as port, _powered(image, port.fileno()) as watch:
        yield watch


def first_line(image: Image, path: Path) -> str:
    """Run until the board has printed a line, and return that."""
    with running(image, path) as watch, open(os.open(path, os.O_RDONLY | os.O_NOCTTY), "rb") as port:
        until = time.monotonic() + _LONGEST_EPISODE
        while not select([port], [], [], 0.1)[0]:
            watch()
            if time.monotonic() > until:
                raise TickwiseError(f"the board printed nothing in {_LONGEST_EPISODE:g} s")
        return port.readline().decode(errors="replace").strip()
