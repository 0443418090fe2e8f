"""`controller monitor`."""

import argparse
import contextlib
import json
import math
import sys
import time
from typing import Any

from controller.display.lines import progress_line
from controller.display.progress import Progress
from controller.metrics.telemetry import DEFAULT_ADDRESS, Subscriber
from protocol.command_line import duration, say
from protocol.text import plain

_STALE = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", nargs="?", help=f"a run's --telemetry address ({DEFAULT_ADDRESS})")
    parser.add_argument("--telemetry", metavar="ADDRESS", help="the same, as a flag")
    parser.add_argument("--key", metavar="FILE", help="the run's key file, if it has one")
    parser.add_argument("--json", action="store_true", help="print each message as a line of JSON")
    parser.add_argument(
        "--for", dest="length", type=duration, default=math.inf, metavar="TIME", help="stop after this long"
    )


def main(args: argparse.Namespace) -> None:
    address = args.address or args.telemetry or DEFAULT_ADDRESS
    with (
        contextlib.closing(Subscriber(address, args.key)) as subscriber,
        Progress(not args.json, sys.stdout) as progress,
        contextlib.suppress(KeyboardInterrupt),
    ):
        say(f"watching {address}; Ctrl-C stops")
        view: dict[str, Any] = {}
        heard_at = time.monotonic()
        ends_at = heard_at + args.length
        while (now := time.monotonic()) < ends_at:
            if not (message := subscriber.receive(min(1.0, ends_at - now))):
                if view and view["link"] != "closed" and now - heard_at > _STALE:
                    progress.show(view | {"link": "unknown: the controller is silent"})
                continue
            (topic, content), heard_at = message, now
            if args.json:
                print(json.dumps({"topic": topic} | content, default=str), flush=True)
            elif topic == "log":
                progress.say([plain(str(content.get("text")))])
            elif (topic == "snapshot" or (topic == "status" and view)) and _drawable(view | content):
                view = view | content
                progress.show(view)


def _drawable(view: dict[str, Any]) -> bool:
    """Something else may be publishing at that address."""
    try:
        return bool(progress_line(view))
    except (KeyError, TypeError, ValueError):
        return False
