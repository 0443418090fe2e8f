"""`controller send`."""

import argparse

from controller.runtime.commands.client import find_run, send


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words", nargs="+", metavar="COMMAND",
        help="pause, resume, freeze, learn, or NAME=VALUE for a setpoint; NAME=plant gives that back",
    )  # fmt: skip
    parser.add_argument(
        "--to", metavar="RUN",
        help="which of your runs, by its link or process; or the --commands address of one elsewhere",
    )  # fmt: skip
    parser.add_argument("--key", metavar="FILE", help="the key file of a run elsewhere")


def main(args: argparse.Namespace) -> None:
    print(send(find_run(args.to, args.key), " ".join(args.words)))
