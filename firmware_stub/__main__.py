"""`python -m firmware_stub`: run the example plant on an emulated board, or copy the library out."""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path

from firmware_stub import launch
from firmware_stub.build import LIBRARY, Options, build
from protocol.command_line import number, run_command, say
from protocol.errors import UsageError
from protocol.links import DEFAULT_BAUD

_PURPOSES = {
    "uno": "mountain car as an Arduino Uno sketch, under simavr",
    "cortex-m": "mountain car on a bare Cortex-M3, under QEMU",
    "host": "mountain car in C, as a program on this computer",
}


def _add_board_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--pty", type=Path, metavar="PATH", help="put the board's serial port here")
    add("--policy", type=Path, metavar="HEADER", help="let an exported policy drive one episode by itself")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--rate", type=number(0.01, 100_000), default=100, metavar="HZ", help="(%(default)g)")
    add("--lockstep", action="store_true", help="wait for each action, with no clock")
    add = parser.add_argument
    add(
        "--baud",
        type=number(300, 2_000_000, int),
        default=DEFAULT_BAUD,
        help="paces only the Uno (%(default)s)",
    )
    add("--build-dir", type=Path, metavar="FOLDER", help="build here and keep the image")


def _run_board(args: argparse.Namespace) -> int:
    options = Options(0 if args.lockstep else round(1e6 / args.rate), args.baud, args.policy)
    with tempfile.TemporaryDirectory(prefix="tickwise-") as scratch:
        image = build(args.command, args.build_dir or Path(scratch), options)
        for part, (flash, ram) in image.sizes.items():
            say(f"{part} takes {flash:,} bytes of flash and {ram:,} bytes of RAM")
        if args.policy:
            print(line := launch.first_line(image, Path(scratch) / "port"))
            return 0 if line.startswith("reached") else 1
        pace = "in lockstep" if args.lockstep else f"at {args.rate:g} Hz"
        command = f"controller run --link {args.pty}" + f" --baud {args.baud}" * (args.baud != DEFAULT_BAUD)
        with contextlib.suppress(KeyboardInterrupt):
            launch.serve(image, args.pty, lambda: say(f"mountain-car listens {pace}. Try: {command}"))
    return 0


def _copy(args: argparse.Namespace) -> None:
    if (target := args.folder / LIBRARY.name).exists():
        raise UsageError(f"{target} is there already, and may hold your changes; move it away first")
    shutil.copytree(LIBRARY, target, copy_function=shutil.copyfile)
    print(f"The library is in {target}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m firmware_stub",
        description="Run the example plant on an emulated board, or copy the library.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for board, purpose in _PURPOSES.items():
        _add_board_flags(commands.add_parser(board, help=purpose, description=f"Build and run {purpose}."))
    copy = commands.add_parser("copy", help="copy the C library and its examples into a folder")
    copy.add_argument("folder", type=Path, help="such as ~/Arduino/libraries, or a PlatformIO project's lib")
    args = parser.parse_args()
    run_command("firmware_stub", lambda: _copy(args) if args.command == "copy" else _run_board(args))


if __name__ == "__main__":
    main()
