"""`python -m firmware_stub`: run the example plant on an emulated board, or copy the library out."""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path

from firmware_stub import in_the_loop, launch
from firmware_stub.build import LIBRARY, MICROPYTHON, Image, Options, build
from firmware_stub.sketch import build_sketch, calls_policy, main_file
from firmware_stub.tidying import afterwards
from protocol.command_line import count, number, run_command, say, seed
from protocol.errors import TickwiseError, UsageError
from protocol.links import DEFAULT_BAUD
from protocol.text import pace
from sim_plant.tasks import TASK_HELP, load_task

_RATE = 100
_PURPOSES = {
    "uno": "mountain car, or your own sketch, on an Arduino Uno under simavr",
    "cortex-m": "mountain car on a bare Cortex-M3, under QEMU",
    "host": "mountain car in C, as a program on this computer",
    "micropython": "mountain car under MicroPython's unix port",
}


def _add_board_flags(parser: argparse.ArgumentParser, board: str) -> None:
    parser.set_defaults(sketch=None, policy=None, task=None)
    add = parser.add_argument
    add("--pty", type=Path, metavar="PATH", help="put the board's serial port here")
    if board != "micropython":
        add(
            "--policy",
            type=Path,
            metavar="HEADER",
            help="let an exported policy drive: one episode, with no --pty",
        )
        add("--task", help=f"with --policy: the board drives this simulation. One of {TASK_HELP}")
        add("--episodes", type=count, default=1, metavar="N", help="of the --task (%(default)s)")
        add("--seed", type=seed, default=0, help="of the --task (%(default)s)")
    if board == "uno":
        add("--sketch", type=Path, metavar="FOLDER", help="run this sketch, with a motor wired to its pins")
    pacing = parser.add_mutually_exclusive_group().add_argument
    pacing("--rate", type=number(0.01, 100_000), metavar="HZ", help=f"({_RATE})")
    pacing("--lockstep", action="store_true", help="wait for each action, with no clock")
    add("--baud", type=number(300, 2_000_000, int), help=f"paces only the Uno ({DEFAULT_BAUD})")
    add("--build-dir", type=Path, metavar="FOLDER", help="build here and keep the image")


def _refuse_misuse(args: argparse.Namespace) -> None:
    if args.task and not args.policy:
        raise UsageError("--task is for trying a --policy; to serve a task, use sim_plant")
    if not (args.pty or args.policy):
        raise UsageError("give --pty PATH, where the board's serial port is to be")
    if args.policy and not any(
        name in args.policy.read_bytes() for name in (b"policy_action", b"policy_step")
    ):
        raise UsageError(f"{args.policy} is not a policy that was exported with the default --prefix")
    if args.task and (args.pty or args.sketch or args.rate or args.lockstep or args.baud):
        raise UsageError("--task runs a --policy in lockstep, so it takes no --pty, --sketch or rates")
    if args.sketch and (args.rate or args.lockstep or args.baud):
        raise UsageError("a sketch sets its own rates, so it takes no --rate, --lockstep or --baud")
    if args.sketch and not args.pty and calls_policy(args.sketch):
        raise UsageError("this sketch calls the policy itself; give --pty PATH to see what it prints")


def _run_board(args: argparse.Namespace) -> int:
    _refuse_misuse(args)
    rate, baud = None if args.lockstep else args.rate or _RATE, args.baud or DEFAULT_BAUD
    plant = load_task(args.task) if args.task else None
    scratch = Path(tempfile.mkdtemp(prefix="tickwise-"))
    with afterwards(lambda: shutil.rmtree(scratch, ignore_errors=True)):
        folder = args.build_dir or scratch
        if args.sketch:
            image, greeting = (
                build_sketch(args.sketch, folder, args.policy),
                f"{main_file(args.sketch).stem} listens",
            )
        elif plant:
            image = build(
                args.command, folder, Options(baud=in_the_loop.BAUD, policy=args.policy, relay=True)
            )
        else:
            image = build(args.command, folder, Options(round(1e6 / rate) if rate else 0, baud, args.policy))
            greeting = f"mountain-car listens {pace(rate)}"
        for part, (flash, ram) in image.sizes.items():
            say(f"{part} takes {flash:,} bytes of flash and {ram:,} bytes of RAM")
        if plant:
            for episode in in_the_loop.episodes(image, scratch / "port", plant, args.episodes, args.seed):
                print(episode.describe(timed=args.command == "uno"), flush=True)
            return 0
        if not args.pty:
            return _run_episode(image, scratch / "port", has_goal=not args.sketch)
        greeting += f". Try: controller run --link {args.pty}" + f" --baud {baud}" * (baud != DEFAULT_BAUD)
        if args.policy:
            greeting = f"the policy drives, and the board listens and prints at {args.pty}"
        with contextlib.suppress(KeyboardInterrupt):
            launch.serve(image, args.pty, lambda: say(greeting))
    return 0


def _run_episode(image: Image, port: Path, has_goal: bool) -> int:
    report = launch.episode_report(image, port, say)
    if report.startswith("stopped: "):
        raise TickwiseError(report.removeprefix("stopped: "))
    if has_goal:
        report = report.replace("terminated after", "reached the goal in")
        report = report.replace("truncated after", "did not reach the goal in")
    print(report)
    return int(report.startswith("did not"))


def _copy(args: argparse.Namespace) -> None:
    source = MICROPYTHON / "tickwise.py" if args.micropython else LIBRARY
    if (target := args.folder / source.name).exists():
        raise UsageError(f"{target} is there already, and may hold your changes; move it away first")
    if args.micropython:
        args.folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    else:
        shutil.copytree(source, target, copy_function=shutil.copyfile)
    print(f"The library is in {target}")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m firmware_stub",
        description="Run the example plant on an emulated board, or copy the library.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for board, purpose in _PURPOSES.items():
        _add_board_flags(
            commands.add_parser(board, help=purpose, description=f"Build and run {purpose}."), board
        )
    copy = commands.add_parser("copy", help="copy the C library and its examples into a folder")
    copy.add_argument("folder", type=Path, help="such as ~/Arduino/libraries, or a PlatformIO project's lib")
    copy.add_argument("--micropython", action="store_true", help="copy tickwise.py in its place")
    args = parser.parse_args()
    run_command("firmware_stub", lambda: _copy(args) if args.command == "copy" else _run_board(args))


if __name__ == "__main__":
    main()
