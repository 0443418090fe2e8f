"""Rebuild the paper's figures 1 to 4 and the poster's curves and table. It fails if a target is missed."""

import argparse
import time
from pathlib import Path

from protocol.command_line import number, run_command, say


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results"), help="where to write (%(default)s)")
    parser.add_argument("--trials", type=number(2, 1000, int), default=30, help="(%(default)s)")
    args, began = parser.parse_args(), time.monotonic()

    from benchmarks.reproduce import paper, poster
    from benchmarks.reproduce.experiments import Outcome

    args.out.mkdir(parents=True, exist_ok=True)
    outcome = Outcome(args.out, args.trials)
    paper.reproduce(outcome)
    poster.reproduce(outcome)
    print(outcome.save())
    say(f"wrote {args.out} in {time.monotonic() - began:.0f} s")
    for target in outcome.missed:
        say(f"missed: {target}")
    return int(bool(outcome.missed))


if __name__ == "__main__":
    run_command("reproduce", main)
