"""A simulated plant in a process of its own, for as long as one run lasts."""

import argparse
import contextlib
import json
import os
import socket
import subprocess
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

    with spawn(__name__, json.dumps(flags)) as process:
        try:
            yield check
        finally:
            assert process.stdin
            process.stdin.close()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


def main() -> None:
    from sim_plant.cli import serve_task

    os.dup2(2, 1)  # What a user's plant prints must not land in the summary.
    orphaned = threading.Event()

    def watch() -> None:
        os.read(0, 1)
        orphaned.set()

    threading.Thread(target=watch, daemon=True).start()
    flags = argparse.Namespace(**json.loads(sys.argv[1]))
    run_command("sim_plant", lambda: serve_task(flags, lambda _: None, orphaned.is_set))
