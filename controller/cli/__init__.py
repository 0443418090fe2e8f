"""The `controller` command. Each subcommand is a module here, with `add_arguments(parser)` and `main(args)`.

They import what is heavy inside `main`, so that `--help` answers at once.
"""

import argparse
import importlib
import sys

from controller.display.compiling import CompileProgress
from controller.numerics.compile_progress import on_compile
from protocol.command_line import run_command

COMMANDS = {
    "run": "learn on a plant, over ZeroMQ or serial",
    "demo": "start a simulated plant, and learn on it in real time",
    "trials": "compare learners on a task, in-process and on all cores",
    "report": "turn the output of trials or of a run into a page, images and CSV files",
    "monitor": "watch a run's telemetry, from any machine",
    "send": "pause, resume, freeze or unfreeze a run, or give it a setpoint",
    "replay": "rebuild a learner from a recording, train another on it, or convert it to CSV",
    "check": "test a plant's wiring, timing and safety rules",
    "ports": "list the serial ports",
    "export": "write a learned policy as a C header, for a board with no computer attached",
    "keygen": "make a key file for links and telemetry between machines",
}


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "controller",
        description="A controller that learns on a real plant, in real time and in fixed memory.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if words[:1] == [name]:
            importlib.import_module(f"{__name__}.{name}").add_arguments(command)
    args = parser.parse_args(words)
    if not (args.version or args.command):
        parser.print_help(sys.stderr)
        sys.exit(2)
    return args


def dispatch(args: argparse.Namespace) -> int | None:
    if not args.version:
        return importlib.import_module(f"{__name__}.{args.command}").main(args)  # type: ignore[no-any-return]
    from importlib.metadata import version

    print(f"tickwise {version('tickwise')}")
    return 0


def main() -> None:
    args = parse(sys.argv[1:])
    with on_compile(CompileProgress()):
        run_command("controller", lambda: dispatch(args))
