"""python -m benchmarks.speed [PART]... It exits 1 if a target is missed."""

import importlib
import os
import platform
import sys

PARTS = ("steps", "training", "scaling", "compiling", "links", "rates", "highest_rates", "overheads")


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    from benchmarks.speed.sheet import Sheet
    from controller.numerics.compiling import has_wide_vectors

    cpus = sorted(os.sched_getaffinity(0))
    vectors = "AVX-512" if has_wide_vectors() else "narrower vectors than AVX-512's"
    print(f"{platform.machine()} with {vectors}, and Python {platform.python_version()}.")
    print("Every process, ours", end=" ")
    print(
        f"and the peers', may run on CPUs {cpus} at normal priority. Load before: {os.getloadavg()[0]:.2f}."
    )
    sheet = Sheet()
    for part in sys.argv[1:] or PARTS:
        importlib.import_module(f"benchmarks.speed.{part}").measure(sheet)
    return not sheet.close()


if __name__ == "__main__":
    sys.exit(main())
