"""The `sim_plant` command."""

import argparse
import contextlib
from collections.abc import Callable

from protocol import command_line, realtime
from protocol.command_line import say
from sim_plant import flags
from sim_plant.plant import call_if_there
from sim_plant.server import serve
from sim_plant.shutdown import always_finally
from sim_plant.tasks import TASK_HELP, load_task


def main() -> None:
    parser = argparse.ArgumentParser("sim_plant", description="Serve a plant that ticks at a fixed rate.")
    parser.add_argument("task", help=TASK_HELP)
    parser.add_argument("--seed", type=command_line.seed, default=0, metavar="N", help="(%(default)s)")
    command_line.add_link_flags(parser, "where to listen: tcp://HOST:PORT, ipc://PATH, a port, or pty:PATH")
    flags.add_clock_and_fault_flags(parser, rate=100)
    flags.add_task_flags(parser)
    command_line.add_real_time_flags(parser)
    args = parser.parse_args()
    command_line.run_command("sim_plant", lambda: serve_task(args, say))


def serve_task(args: argparse.Namespace, progress: Callable[[str], None]) -> None:
    plant = load_task(args.task, flags.task_options(args))
    for refusal in (
        *realtime.claim_processor(args.cpu, args.fifo),
        *(realtime.lock_memory() if args.lock_memory else ()),
    ):
        say(refusal)
    with contextlib.suppress(KeyboardInterrupt), always_finally(lambda: call_if_there(plant, "close")):
        serve(
            plant, args.link, flags.rate(args, plant), seed=args.seed, baud=args.baud,
            key=args.key, insecure=args.insecure, watchdog=args.watchdog, faults=flags.faults(args),
            dtr_rts=args.dtr_rts, spin=args.spin, say=progress,
        )  # fmt: skip
