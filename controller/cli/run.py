"""`controller run`."""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable

from controller.cli.flags import add_baseline_flag, add_learner_flags, add_limit_flags, add_reward_flag
from controller.display.lines import closing_summary
from controller.metrics.budget import FORMS, Budget, verdict_table
from controller.runtime.options import RunOptions
from protocol import command_line
from protocol.command_line import duration, say
from protocol.errors import TickwiseError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    command_line.add_link_flags(parser, "tcp://HOST:PORT, ipc://PATH, a serial port or a pyserial URL")
    parser.add_argument(
        "--wait",
        type=duration,
        metavar="TIME",
        help="give up if no plant answers in this time (10s on serial)",
    )
    add_run_flags(parser)


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    add_limit_flags(parser)
    add_learner_flags(parser)
    add_baseline_flag(parser)
    add_reward_flag(parser)
    add = parser.add_argument_group("saving").add_argument
    add("--checkpoint", metavar="FILE", help="save here, and resume from it if it exists")
    add("--init-from", metavar="FILE", help="start from this checkpoint, and leave it as it is")
    add("--frozen", action="store_true", help="run that checkpoint's greedy policy, and learn nothing")
    add("--best", action="store_true", help="with --frozen or --init-from: its best policy, not its newest")
    add("--any-rate", action="store_true", help="use a policy though it was learned at another step time")
    add("--save-every", type=duration, default="2s", metavar="TIME", help="(%(default)s)")
    add("--no-save", dest="autosave", action="store_false", help="with no --checkpoint, save nothing")
    add("--record", metavar="FILE", help="keep every tick in this new file")
    add = parser.add_argument_group("output").add_argument
    add("--telemetry", metavar="ADDRESS", help="where to publish (tcp://127.0.0.1:9872), or off")
    add(
        "--commands", metavar="ADDRESS", help="take commands there from holders of --key too; or off for none"
    )
    add(
        "--budget",
        action="append",
        default=[],
        metavar="EXPR",
        help=f"exit 1 beyond {FORMS}".replace("%", "%%"),
    )
    add("--json", action="store_true", help="print the summary as one JSON object")
    add("--quiet", dest="progress", action="store_false", help="show notes and warnings, but no progress")
    command_line.add_real_time_flags(parser)


def main(args: argparse.Namespace, watch: Callable[[], None] = lambda: None) -> int:
    from controller.runtime.worker.handle import Worker

    budgets = [Budget.parse(text) for text in args.budget]
    if args.save_every <= 0:
        raise UsageError("--save-every must be more than zero")
    given = {f.name: getattr(args, f.name) for f in dataclasses.fields(RunOptions) if f.name in args}
    with (
        Worker() as worker,  # First, so that it loads while numba does, and inherits no real-time priority.
        contextlib.redirect_stdout(sys.stderr),  # What a user's function prints must not land in the summary.
    ):
        from controller.runtime.run import Run

        summary = Run(RunOptions(**given, settings=dict(args.set)), say, watch).play(worker)
    verdicts = [budget.judge(summary) for budget in budgets]
    if args.json:
        print(json.dumps(summary | {"budgets": [verdict._asdict() for verdict in verdicts]}))
    else:
        print(closing_summary(summary))
    if verdicts:
        (say if args.json else print)(verdict_table(verdicts, summary))
    if summary["error"]:
        raise TickwiseError(summary["error"])
    return 0 if all(verdict.held for verdict in verdicts) else 1
