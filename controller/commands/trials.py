"""`controller trials`."""

import argparse
import contextlib
import json
import statistics
import sys

from controller.commands.flags import add_learner_flags, add_limit_flags
from protocol import command_line
from sim_plant import flags
from sim_plant.tasks import TASK_HELP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help=TASK_HELP)
    parser.add_argument(
        "--trials", type=command_line.number(1, 100_000, int), default=10, metavar="N", help="(%(default)s)"
    )
    parser.add_argument("--jobs", type=command_line.count, metavar="N", help="how many cores to use (all)")
    parser.add_argument("--json", action="store_true", help="print a list with one object a trial")
    add_limit_flags(parser)
    add_learner_flags(parser, several=True)
    flags.add_task_flags(parser)


def main(args: argparse.Namespace) -> None:
    from controller.trials import Trial, run_trials

    names = [name for text in args.learner for name in text.split(",")] if args.learner else [None]
    options, faults = flags.task_options(args), flags.faults(args)
    trials = [
        Trial(args.task, name, dict(args.set), args.seed + i, args.episodes, args.steps, options, faults)
        for name in names
        for i in range(args.trials)
    ]
    with contextlib.redirect_stdout(sys.stderr):
        results = list(run_trials(trials, args.jobs))
    if args.json:
        print(json.dumps(results))
        return
    for at in range(0, len(results), args.trials):
        own = results[at : at + args.trials]
        print(f"{own[0]['learner']}: total reward {statistics.fmean(r['total_reward'] for r in own):.6g}")
