"""`controller monitor`."""

import argparse
import contextlib
import json
import math
import sys
import time
from collections.abc import Iterator

from controller.display.keyboard import Keys, is_foreground, key_presses
from controller.display.progress import Progress
from controller.display.viewer import Viewer
from controller.metrics.telemetry import DEFAULT_ADDRESS, Subscriber
from controller.runtime.commands.client import send, watched_run
from protocol.command_line import duration, say
from protocol.errors import TickwiseError
from protocol.waiting import yield_core

_KEY_POLL, _POLL = 0.02, 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", nargs="?", help=f"a run's --telemetry address ({DEFAULT_ADDRESS})")
    parser.add_argument("--telemetry", metavar="ADDRESS", help="the same, as a flag")
    parser.add_argument("--key", metavar="FILE", help="the run's key file, if it has one")
    parser.add_argument("--json", action="store_true", help="print each message as a line of JSON")
    parser.add_argument(
        "--for", dest="length", type=duration, default=math.inf, metavar="TIME", help="stop after this long"
    )


def _refusals(commands: Iterator[str], viewer: Viewer, address: str, key: str | None) -> Iterator[str]:
    """Send them. The run's own log says what it obeys."""
    for command in commands:
        try:
            if viewer.view.get("link", "closed") == "closed":
                raise TickwiseError("no run is going at this address")
            send(watched_run(address, viewer.view.get("commands_at"), key), command)
        except TickwiseError as error:
            yield f"{command}: {error}"


def main(args: argparse.Namespace) -> None:
    address = args.address or args.telemetry or DEFAULT_ADDRESS
    steers = not args.json and is_foreground() and sys.stdout.isatty()
    with (
        contextlib.closing(Subscriber(address, args.key)) as subscriber,
        key_presses() if steers else contextlib.nullcontext(str) as pressed,
        Progress(not args.json, sys.stdout) as progress,
        contextlib.suppress(KeyboardInterrupt),
    ):
        say(f"watching {address}; Ctrl-C stops")
        viewer, keys, ends_at = Viewer(progress), Keys(), time.monotonic() + args.length
        while (left := ends_at - time.monotonic()) > 0:
            if typed := pressed():
                progress.say(_refusals(keys.commands(typed), viewer, address, args.key))
            yield_core()  # Messages come in bursts, and a control loop may be waiting for this core.
            viewer.prompt(keys.prompt * steers)
            if not (message := subscriber.receive(min(_KEY_POLL if steers else _POLL, left))):
                viewer.hear_nothing()
            elif args.json:
                print(json.dumps({"topic": message[0]} | message[1], default=str), flush=True)
            else:
                viewer.hear(*message)
