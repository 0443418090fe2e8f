"""Write a checkpoint's greedy policy as one C header, so that a board can run with no computer."""

import argparse
from pathlib import Path

from controller.cli.flags import add_set_flag
from controller.storage.outputs import POLICY, check_replaceable
from protocol.command_line import say

UNO_FLASH_BYTES = 32_256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a file from `controller run --checkpoint`")
    parser.add_argument("-o", "--output", type=Path, default="policy.h", metavar="FILE", help="(%(default)s)")
    parser.add_argument(
        "--prefix", default="policy", metavar="NAME", help="of every name in the header (%(default)s)"
    )
    parser.add_argument("--best", action="store_true", help="the checkpoint's best policy, not its newest")
    add_set_flag(parser.add_argument)


def main(args: argparse.Namespace) -> None:
    from controller.export import export_policy
    from controller.runtime.judge import standing
    from controller.storage.checkpoint import Checkpoint

    check_replaceable(args.output, POLICY)
    saved = Checkpoint.read(args.checkpoint)
    if not args.best and (best := standing(saved.history)) and best["newest_is_worse"]:
        say(f"the newest policy in {saved.name} is clearly worse than its best, which --best picks")
    learner = (saved.best() if args.best else saved).build(dict(args.set))
    step_seconds, rate_hz = saved.history.step_seconds, saved.history.rate_hz  # Version 1 has only the rate.
    header = export_policy(learner, args.prefix, step_seconds or (rate_hz and 1 / rate_hz))
    args.output.write_text(header.text, encoding="ascii")
    print(f"{args.output}: {header.signature}, with {header.table_bytes:,} bytes of tables")
    if header.table_bytes > UNO_FLASH_BYTES:
        print(f"That is more than an Arduino Uno's {UNO_FLASH_BYTES:,} bytes of flash.")
