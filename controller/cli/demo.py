"""`controller demo`."""

import argparse
import math

from controller.cli import run
from protocol import command_line
from protocol.links import DEFAULT_BAUD
from sim_plant import flags
from sim_plant.tasks import TASK_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", default="mountain-car", help=f"{TASK_HELP} (%(default)s)")
    run.add_run_flags(parser)
    command_line.add_link_flags(parser, None)
    parser.add_argument("--serial", action="store_true", help="talk over a pty in place of ZeroMQ")
    parser.add_argument(
        "--plant-cpu", type=command_line.number(0, 4095, int), metavar="N", help="pin the plant"
    )
    flags.add_clock_and_fault_flags(parser, rate=1000)
    flags.add_task_flags(parser)


def main(args: argparse.Namespace) -> int:
    import tempfile

    from controller.runtime.demo import free_address, plant_process

    with tempfile.TemporaryDirectory() as folder:
        args.link, args.baud, args.demo = free_address(), DEFAULT_BAUD, True
        args.autosave &= ".py:" in args.task  # A user's own plant may be hardware, whose steps are dear.
        plant = vars(args) | {"cpu": args.plant_cpu}
        if args.serial:
            args.link, args.baud = f"{folder}/port", 12_000_000  # A pty has no wire to be too slow.
            plant |= {"link": f"pty:{args.link}", "key": None}
            args.wait = math.inf  # The plant may be slow to load, and its death is noticed anyway.
        with plant_process(plant) as check_plant:
            return run.main(args, check_plant)
