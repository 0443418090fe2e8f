"""Runs an image with its serial port on a pseudo-terminal."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from select import select
from typing import IO

from firmware_stub.build import Image
from firmware_stub.tidying import afterwards, die_with_parent
from protocol.errors import TickwiseError
from protocol.links.ports import make_pty
from protocol.text import plain

_LONGEST_EPISODE = 300.0


@contextlib.contextmanager
def _powered(image: Image, port: int) -> Iterator[Callable[[], None]]:
    """The board runs inside this. It gives a function that raises if the board has stopped by itself."""
    import termios  # Not at the top, since `copy` is for Windows too.
    import tty

    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        modes = termios.tcgetattr(port)
        modes[tty.OFLAG] = 0  # QEMU turns output processing on, which must then find nothing to do.
        termios.tcsetattr(port, termios.TCSANOW, modes)
        output = port if image.command[0] in ("qemu-system-arm", "micropython") else subprocess.DEVNULL
        board = subprocess.Popen(
            image.command,
            stdin=port,
            stdout=output,
            stderr=errors,
            process_group=0,
            preexec_fn=die_with_parent,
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
    port = make_pty(path)
    with afterwards(port.close):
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


@contextlib.contextmanager
def attached(image: Image, path: Path) -> Iterator[tuple[IO[bytes], Callable[[], bytes]]]:
    """Gives the port, and a function that waits a little for a byte. None is lost from the board's start."""

    def read() -> bytes:
        watch()
        return port.read(1) if select([port], [], [], 0.1)[0] else b""

    with running(image, path) as watch, open(os.open(path, os.O_RDWR | os.O_NOCTTY), "r+b", 0) as port:
        yield port, read


def episode_report(image: Image, path: Path, say: Callable[[str], None]) -> str:
    """Run an image with a policy until it prints how an episode ended. `say` gets the sketch's own lines."""
    with attached(image, path) as (_, read):
        until, line = time.monotonic() + _LONGEST_EPISODE, b""
        while time.monotonic() < until:
            line += read()
            if line.endswith(b"\n"):
                text, line = plain(line.decode(errors="replace").strip()), b""
                if text.startswith(("terminated after", "truncated after", "stopped: ")):
                    return text
                say(f"plant: {text}")
        raise TickwiseError(f"no episode ended in {_LONGEST_EPISODE:g} s; does loop() poll the plant?")
