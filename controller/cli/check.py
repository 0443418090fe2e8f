"""`controller check`."""

import argparse
import json
import sys

from controller.check.report import Plan, check
from protocol.command_line import add_link_flags, duration, number, say
from protocol.errors import UsageError
from protocol.links import open_link
from protocol.spec import MAX_ACTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_link_flags(parser, "tcp://HOST:PORT, ipc://PATH, a serial port or a pyserial URL")
    add = parser.add_argument
    add("--move", action="store_true", help="run the plant and its actuators, without asking first")
    add(
        "--action", type=number(0, MAX_ACTIONS - 1, int), action="append", default=[], metavar="N",
        help="send only this action; may be repeated (all)",
    )  # fmt: skip
    add("--duration", type=duration, default="3s", metavar="TIME", help="how long it runs (%(default)s)")
    add("--wait", type=duration, default="10s", metavar="TIME", help="for a plant or a reset (%(default)s)")
    add("--json", action="store_true", help="print the result as one JSON object")


def _consent(warning: str, given: bool) -> bool:
    if given:
        say(warning)
        return True
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{warning}\nGo ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def main(args: argparse.Namespace) -> int:
    if not (args.duration and args.wait):
        raise UsageError("--duration and --wait must be more than zero")
    plan = Plan(lambda warning: _consent(warning, args.move), args.action, args.duration, args.wait, say)
    with open_link(args.link, baud=args.baud, key=args.key) as link:
        report = check(link, plan)
    print(json.dumps(report.as_json()) if args.json else report.as_text())
    return 0 if report.passed else 1
