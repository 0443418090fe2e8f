"""`controller check`."""

import argparse
import functools
import json
import sys

from controller.check.plan import STRENGTH, Plan
from controller.check.report import check
from protocol.command_line import add_link_flags, duration, number, say, share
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
    add(
        "--strength", type=share, default=STRENGTH, metavar="SHARE",
        help="the most of a drive's range to use; it starts with a third of that (%(default)s)",
    )  # fmt: skip
    add(
        "--duration", type=duration, default="3s", metavar="TIME",
        help="how long it runs; longer if the plant shows no response (%(default)s)",
    )  # fmt: skip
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
    if not (args.duration and args.wait and args.strength):
        raise UsageError("--duration, --wait and --strength must be more than zero")
    consent = functools.partial(_consent, given=args.move)
    plan = Plan(consent, sorted(set(args.action)), args.duration, args.wait, say, args.strength)
    with open_link(args.link, baud=args.baud, key=args.key, dtr_rts=args.dtr_rts) as link:
        report = check(link, plan)
    print(json.dumps(report.as_json()) if args.json else report.as_text())
    return 0 if report.passed else 1
