"""`controller trials`."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controller.cli.flags import add_baseline_flag, add_learner_flags, add_limit_flags, add_reward_flag
from controller.learners import learner_class
from controller.metrics.summary import Summary
from controller.storage.outputs import CURVES, check_replaceable
from protocol import command_line
from protocol.errors import UsageError
from protocol.text import plain
from sim_plant import flags
from sim_plant.tasks import TASK_HELP

if TYPE_CHECKING:
    from controller.report.results import Group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", help=TASK_HELP)
    parser.add_argument(
        "--trials", type=command_line.number(1, 100_000, int), default=10, metavar="N", help="(%(default)s)"
    )
    parser.add_argument("--jobs", type=command_line.count, metavar="N", help="how many cores to use (all)")
    parser.add_argument("--json", action="store_true", help="print a list with one object a trial")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every episode and evaluation as CSV")
    parser.add_argument(
        "--evaluate", type=command_line.share, nargs="?", const=0.1, metavar="EPSILON",
        help="pause learning 100 times, to try the policy with this chance of a random action (0.1)",
    )  # fmt: skip
    parser.epilog = "--set LEARNER.KEY=VALUE changes a setting for one of several learners."
    add_limit_flags(parser)
    add_learner_flags(parser, several=True)
    add_baseline_flag(parser)
    add_reward_flag(parser)
    flags.add_task_flags(parser)


def _settings_for(name: str | None, given: list[tuple[str, str]], names: list[Any]) -> dict[str, str]:
    """`LEARNER.KEY` is for that learner alone, and wins over a bare key."""
    shared, own = {}, {}
    for full_key, value in given:
        owner, _, key = full_key.rpartition(".")
        if not owner:
            shared[key] = value
        elif (owner := owner.replace("_", "-")) not in names:
            raise UsageError(f"--set {owner}.{key} needs --learner {owner}")
        elif owner == name:
            own[key] = value
    return shared | own


def _print_table(rows: list[list[str]]) -> None:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        print(label.ljust(first), *map(str.rjust, cells, widths), sep="   ")


def _print_comparison(groups: list[Group]) -> None:
    from controller.report import control
    from controller.report.tables import NOTE, comparison, troubles

    print(plain(groups[0].spec.name))
    _print_table(comparison(groups))
    print(NOTE, *troubles(groups), sep="\n")
    if groups[0].spec.follows and (table := control.control_table(groups)):
        print()
        _print_table(table)
        print(textwrap.fill(control.NOTE, 100))


def _show(summaries: list[Summary], args: argparse.Namespace) -> None:
    from controller.report.results import Result, by_plant
    from controller.report.tables import curve_rows, write_csv

    plants = by_plant([Result(summary) for summary in summaries])
    if args.json:
        print(json.dumps(summaries))
    else:
        for groups in plants:
            _print_comparison(groups)
    if args.csv:
        write_csv(args.csv, curve_rows(group for groups in plants for group in groups))


def main(args: argparse.Namespace) -> None:
    """Learners take turns, so that a mistake shows at once, and an interrupted comparison is a fair one."""
    from controller.display.counting import counted
    from controller.trials.trial import Trial, run_trials

    listed = [name.strip() for text in args.learner or () for name in text.split(",")]
    names: list[Any] = list(dict.fromkeys(listed)) or [None]
    if args.csv and (args.csv.is_dir() or not args.csv.parent.is_dir()):
        raise UsageError(f"--csv needs a file in a folder that exists, and {args.csv} is not one")
    if args.csv:
        check_replaceable(args.csv, CURVES)
    common = args.episodes, args.steps, flags.task_options(args), flags.faults(args), args.evaluate
    # With none that takes the baseline, the first trial says so.
    takers = [
        name for name in names if args.baseline and name and learner_class(name).takes_baseline
    ] or names
    trials = [
        Trial(
            args.task, name, _settings_for(name, args.set, names), args.seed + i, *common,
            maps=i == 0, baseline=args.baseline if name in takers else None, reward=args.reward,
        )
        for i in range(args.trials)
        for name in names
    ]  # fmt: skip
    done: list[Summary] = []
    try:
        with (
            contextlib.redirect_stdout(sys.stderr),
            contextlib.closing(run_trials(trials, args.jobs)) as running,
        ):
            for summary in counted(running, len(trials), "trials"):
                done.append(summary)
    except KeyboardInterrupt:
        command_line.say(f"stopped after {len(done)} of {len(trials)} trials")
        raise
    finally:
        if len(done) >= len(names):
            _show([summary for at in range(len(names)) for summary in done[at :: len(names)]], args)
