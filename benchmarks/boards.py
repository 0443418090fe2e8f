"""Real-time learning on the emulated boards: `python -m benchmarks.boards`. It needs a quiet machine.

The first part holds the Uno and the Cortex-M to their targets, and exits 1 if one is missed. The second
finds the highest tick rate that the Uno holds at each baud rate.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from firmware_stub import launch
from firmware_stub.build import Options, build
from protocol.capacity import highest_rates
from sim_plant.tasks.mountain_car import MountainCar

MOST_MISSED = 0.01
LEARNED_STEPS = 130
LEAST_PACE = 0.97
"""An emulator that is starved of CPU slows its board's clock, which would flatter the result."""


def controller(*words):
    line = [sys.executable, "-m", "controller", *map(str, words), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else sys.exit(done.stderr)


@contextlib.contextmanager
def board_at(board, rate, baud):
    with tempfile.TemporaryDirectory() as folder:
        image, port = build(board, Path(folder), Options(round(1e6 / rate), baud)), Path(folder, "port")
        with launch.running(image, port):
            yield "--link", port, "--baud", baud


def measure(board, rate, baud, learner, *limit):
    """Returns whether it held the rate, and the run's summary."""
    with board_at(board, rate, baud) as link:
        flags = ("--learner", learner) if learner else ()
        summary = controller("run", *link, *flags, *limit, "--no-save", "--telemetry", "off")
        real_rate = controller("check", *link, "--move", "--duration", "2s")["real_rate_hz"] or 0
    missed, trip = summary["missed"] / summary["ticks"], summary["round_trip_us"]
    print(
        f"{board}, {baud:,} baud, {rate} Hz ({real_rate:.1f} by the wall clock), {summary['learner']}: "
        f"{missed:.2%} of {summary['ticks']:,} ticks missed; round trip p50 {trip['p50']:,.0f} µs, "
        f"p99 {trip['p99']:,.0f} µs",
        flush=True,
    )
    return missed <= MOST_MISSED and real_rate >= LEAST_PACE * rate, summary


def learns(board, rate, learner):
    held, summary = measure(board, rate, 115_200, learner, "--episodes", 15)
    steps = [episode["steps"] for episode in summary["episodes"]]
    met = held and sorted(steps[-5:])[2] <= (LEARNED_STEPS if not learner else 300)
    print(f"  episodes {steps}: {'met' if met else 'NOT MET'}", flush=True)
    return met


def highest_rate(baud, learner):
    """By bisection to within 5%, below what the line alone allows."""
    low, high = 0, highest_rates(MountainCar.spec, baud)[0] * 1.1
    while high - low > 0.05 * high and high > 10:
        rate = round((low + high) / 2 if low else high * 0.7)
        held, _ = measure("uno", rate, baud, learner, "--steps", max(8 * rate, 500))
        low, high = (rate, high) if held else (low, rate)
    return low


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", help="the default learner, if not given")
    parser.add_argument("--baud", type=int, nargs="*", default=[115_200, 1_000_000], help="those to search")
    args = parser.parse_args()
    met = [learns("uno", 100, args.learner), learns("cortex-m", 100, args.learner)]
    for baud in args.baud:
        print(f"The highest rate held at {baud:,} baud: {highest_rate(baud, args.learner)} Hz", flush=True)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
