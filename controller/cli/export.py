"""Write a checkpoint's greedy policy as one C header, so that a board can run with no computer."""

import argparse
from pathlib import Path

from controller.storage.outputs import refuse_to_destroy

UNO_FLASH_BYTES = 32_256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a file from `controller run --checkpoint`")
    parser.add_argument("-o", "--output", type=Path, default="policy.h", metavar="FILE", help="(%(default)s)")
    parser.add_argument(
        "--prefix", default="policy", metavar="NAME", help="of every name in the header (%(default)s)"
    )


def main(args: argparse.Namespace) -> None:
    from controller.export import export_policy
    from controller.storage.checkpoint import load_learner

    refuse_to_destroy(args.output)
    header = export_policy(load_learner(args.checkpoint), args.prefix)
    args.output.write_text(header.text, encoding="ascii")
    print(f"{args.output}: {header.signature}, with {header.table_bytes:,} bytes of tables")
    if header.table_bytes > UNO_FLASH_BYTES:
        print(f"That is more than an Arduino Uno's {UNO_FLASH_BYTES:,} bytes of flash.")
