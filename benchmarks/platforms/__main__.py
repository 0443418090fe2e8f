"""Runs every job on each platform, and exits 1 if one fails."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.platforms.jobs import JOBS, Computer
from benchmarks.platforms.pythons import PLATFORMS, python_for


def run_jobs(platform):
    """Returns how many failed."""
    python, failed = sys.executable if platform == "host" else python_for(platform), 0
    with tempfile.TemporaryDirectory() as folder:
        computer = Computer(str(python), Path(folder))
        print(f"{platform}: {computer.run('platform').stdout.strip()}", flush=True)
        for job in JOBS:
            began = time.monotonic()
            try:
                result = f"ok, {job(computer)}"
            except (AssertionError, subprocess.TimeoutExpired) as error:
                result, failed = f"FAILED: {error}", failed + 1
            print(
                f"  {job.__name__.replace('_', ' ')} ({time.monotonic() - began:.0f} s): {result}", flush=True
            )
    return failed


parser = argparse.ArgumentParser("python -m benchmarks.platforms", description=__doc__)
parser.add_argument("--platform", choices=[*PLATFORMS, "host"], action="append", help="(windows and arm)")
sys.exit(1 if sum(map(run_jobs, parser.parse_args().platform or PLATFORMS)) else 0)
