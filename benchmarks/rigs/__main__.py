"""python -m benchmarks.rigs [--seeds N] [--jobs N] [PART]..."""

import argparse
import sys

from benchmarks.rigs import environments, lab_day, real_time, tracking
from benchmarks.rigs.running import Runner
from benchmarks.speed.sheet import Sheet

PARTS = {
    "tracking": tracking.tracking,
    "furuta": tracking.furuta,
    "variants": tracking.variants,
    "awkward": tracking.awkward,
    "unseen": tracking.unseen,
    "baseline": lab_day.baseline,
    "logs": lab_day.logs,
    "reward": lab_day.new_reward,
    "gym": environments.gymnasium,
    "sac": environments.sac,
    "real-time": real_time.real_time,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=10, help="how many, from 0")
    parser.add_argument("--jobs", type=int, help="how many cores to use; all by default")
    arguments, sheet = parser.parse_args(), Sheet()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    for part in arguments.parts:
        PARTS[part](sheet, Runner(range(arguments.seeds), arguments.jobs))
    sys.exit(not sheet.close())
