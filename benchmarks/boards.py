"""Real-time learning on the emulated boards: `python -m benchmarks.boards`. It needs a quiet machine.

The first part holds the Uno, the Cortex-M, MicroPython and the servo to their targets, and exits 1 if one is
missed. The second finds the highest tick rate that the Uno holds at each baud rate.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from firmware_stub import launch
from firmware_stub.build import LIBRARY, Options, build
from firmware_stub.sketch import build_sketch
from protocol.capacity import highest_rates
from protocol.connection import Connection
from protocol.links import open_link
from protocol.messages import FIRST, LAST
from sim_plant.tasks.mountain_car import MountainCar
from sim_plant.tasks.pid import Pid
from sim_plant.tasks.rig import Gains
from sim_plant.tasks.rigs import Servo

MOST_MISSED = 0.01
LEARNED_STEPS = 130
LEAST_PACE = 0.97
"""An emulator that is starved of CPU slows its board's clock, which would flatter the result."""
SERVO_BAUD, SERVO_EPISODES, MOST_ERROR = 500_000, 10, 1.2
SERVO_PID = Gains(26.0, 0.0595, 63.5, 0.404)
"""Tuned as the built-in servo's was, for a tick of 10 ms and the 3 ms that an answer takes."""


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


def pid_errors(port):
    """Each episode's mean error, which is minus its mean reward."""
    errors = []
    with open_link(str(port), baud=SERVO_BAUD) as link:
        connection = Connection(link)
        connection.greet()
        connection.start()
        while len(errors) < SERVO_EPISODES:
            reading = connection.read(time.perf_counter() + 10) or sys.exit("the servo fell silent")
            if reading.flags & FIRST:
                pid, rewards = Pid(SERVO_PID, Servo.span, reading.state[0]), []
            else:
                rewards.append(reading.reward)
            connection.answer(reading.tick, [pid.drive(*reading.state)])
            if reading.flags & LAST:
                errors.append(-statistics.fmean(rewards))
        connection.leave()
    return errors


def learns_the_servo(seeds):
    """Against the PID on the same line. The sketch draws the same setpoints each time that it starts."""
    with tempfile.TemporaryDirectory() as folder:
        image, port = build_sketch(LIBRARY / "examples/Servo", Path(folder)), Path(folder, "port")
        with launch.running(image, port):
            yardstick = statistics.fmean(pid_errors(port)[5:])
        print(f"servo, a tuned PID: an error of {yardstick:.4f} in episodes 6 to 10", flush=True)
        ratios = []
        for seed in range(seeds):
            with launch.running(image, port):
                link = "--link", port, "--baud", SERVO_BAUD, "--telemetry", "off"
                summary = controller("run", *link, "--episodes", SERVO_EPISODES, "--seed", seed, "--no-save")
            errors = [-e["return"] / e["steps"] for e in summary["episodes"] if not e.get("cut")]
            ratios.append(statistics.fmean(errors[5:]) / yardstick)
            print(
                f"servo, {summary['learner']}, seed {seed}: {ratios[-1]:.2f} times that; "
                f"{summary['missed'] / summary['ticks']:.2%} of ticks missed",
                flush=True,
            )
    met = statistics.fmean(ratios) <= MOST_ERROR
    print(f"  on average {statistics.fmean(ratios):.2f}: {'met' if met else 'NOT MET'}", flush=True)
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
    parser.add_argument("--learner", help="for mountain car; the default learner, if not given")
    parser.add_argument("--baud", type=int, nargs="*", default=[115_200, 1_000_000], help="those to search")
    parser.add_argument("--seeds", type=int, default=3, help="of the servo's runs (%(default)s)")
    parser.add_argument("--servo", action="store_true", help="run only the servo")
    args = parser.parse_args()
    met = [learns_the_servo(args.seeds)]
    if args.servo:
        sys.exit(0 if all(met) else 1)
    met += [learns(board, 100, args.learner) for board in ("uno", "cortex-m", "micropython")]
    for baud in args.baud:
        print(f"The highest rate held at {baud:,} baud: {highest_rate(baud, args.learner)} Hz", flush=True)
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
