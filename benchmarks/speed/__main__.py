"""python -m benchmarks.speed [steps] [links] [rates] [overheads]. It exits 1 if a target is missed."""

import importlib
import os
import platform
import sys

from benchmarks.speed.sheet import Sheet

PARTS = ("steps", "links", "rates", "overheads")


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    cpus = sorted(os.sched_getaffinity(0))
    print(f"{platform.machine()}, Python {platform.python_version()}. Nothing is pinned: every process, ours")
    print(
        f"and the peers', may run on CPUs {cpus} at normal priority. Load before: {os.getloadavg()[0]:.2f}."
    )
    sheet = Sheet()
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(f"benchmarks.speed.{part}").measure(sheet)
    return not sheet.close()


if __name__ == "__main__":
    sys.exit(main())
