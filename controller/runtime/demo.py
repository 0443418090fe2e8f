"""A simulated plant in a process of its own, for as long as one run lasts."""

import argparse
import contextlib
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from controller.children import spawn
from protocol.command_line import run_command
from protocol.errors import TickwiseError


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def plant_process(flags: dict[str, Any]) -> Iterator[Callable[[], None]]:
    """`flags` are those of `sim_plant`, parsed. Yields a check that raises once the plant has failed."""

    def check() -> None:
        if (status := process.poll()) is not None:
            error = TickwiseError("the plant has stopped")
            error.status = 2 if status == 2 else 1
            raise error

    with spawn(__name__, json.dumps(flags)) as process:  # Leaving it closes the plant's input, and waits.
        yield check


def main() -> None:
    from sim_plant.cli import serve_task

    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A plant's input() fails at once, and doesn't hang.
    os.dup2(2, 1)  # What it prints must not land in the summary.

    def watch() -> None:
        """A real signal, where there is one, also cuts short a reset that is asleep."""
        os.read(lifeline, 1)
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            signal.raise_signal(signal.SIGTERM)

    def serve() -> None:
        threading.Thread(target=watch, daemon=True).start()
        serve_task(argparse.Namespace(**json.loads(sys.argv[1])), lambda _: None)

    run_command("sim_plant", serve)
