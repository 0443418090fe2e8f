"""`controller keygen`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the key file to make")


def main(args: argparse.Namespace) -> None:
    from protocol.links.keys import write_key

    write_key(args.file)
    print(
        f"Made {args.file}, which only you can read. Copy it to the other machine, and give both ends --key."
    )
