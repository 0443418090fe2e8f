"""`controller replay LOG.csv --plant TASK`."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from controller.learners import YARDSTICKS, default_learner
from controller.metrics.summary import Summary
from controller.runtime.options import check_episode_limit
from controller.storage.outputs import CHECKPOINT, check_new
from protocol.command_line import say
from protocol.errors import UsageError
from protocol.messages import Hello
from protocol.text import plain
from sim_plant import flags

if TYPE_CHECKING:
    from controller.logs.log import Log


def _column(text: str) -> tuple[str, str]:
    name, equals, source = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SOURCE, such as drive=pwm/255")
    return name.strip(), source.strip()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a log").add_argument
    add("--plant", metavar="TASK", help="what it is a log of: a task, or a checkpoint from that plant")
    add(
        "--column", type=_column, action="append", default=[], metavar="NAME=SOURCE",
        help="where a signal is: a column's title or number, with any *FACTOR or /DIVISOR",
    )  # fmt: skip
    add(
        "--any-rate",
        action="store_true",
        help="take its lines for the plant's steps, whatever its clock says",
    )
    flags.add_task_flags(parser, faults=False)


def is_meant(args: argparse.Namespace) -> bool:
    """Whether the file is a log. It refuses flags that do not go with that."""
    from controller.storage.recording import is_recording

    name = plain(args.recording)
    if is_recording(args.recording):
        if args.plant or args.column or args.any_rate:
            raise UsageError(
                f"{name} is a recording, which holds its plant; --plant and --column are for logs"
            )
        return False
    if not args.plant and (args.column or Path(name).suffix.lower() in (".csv", ".tsv", ".txt", ".log")):
        raise UsageError(f"{name} is not a tickwise recording; to learn from it as a log, add --plant TASK")
    return bool(args.plant)


def _hello(args: argparse.Namespace) -> Hello:
    """As the plant would say it in lockstep. It is neither reset nor driven."""
    from controller.storage.checkpoint import Checkpoint
    from sim_plant.device import PlantDevice
    from sim_plant.plant import call_if_there
    from sim_plant.tasks import load_task

    if Path(args.plant).is_file() and CHECKPOINT.matches(Path(args.plant)):
        saved = Checkpoint.read(args.plant)
        return Hello.of(saved.spec, 0, 0.0, 0, saved.history.step_seconds)
    plant = load_task(args.plant, flags.task_options(args))
    call_if_there(plant, "close")
    return Hello.of(plant.spec, 0, 0.0, 0, PlantDevice(plant, 0).step_seconds)


def _step_seconds(log: Log, hello: Hello, args: argparse.Namespace) -> float | None:
    from controller.storage.history import History
    from sim_plant.plant import NOMINAL_STEP

    timeless = hello.step_seconds == NOMINAL_STEP and not hello.drives
    difference = None if timeless else History(step_seconds=log.step_seconds).other_step(hello)
    if difference and not args.any_rate:
        raise UsageError(
            f"{plain(args.recording)} does not fit this plant, which has {difference}; log a line for each "
            "step, or if the log's clock is wrong, insist with --any-rate"
        )
    return hello.step_seconds or log.step_seconds


def _closing_summary(summary: Summary, stood_in: bool) -> str:
    from controller.display.units import microseconds

    logged, step = summary["recorded"], summary["step_seconds"]
    steps = f"{logged['ticks']:,} steps" + (f" of {microseconds(1e6 * step)}" if step else "")
    rows = {
        "log": steps
        + f", in {(n := len(logged['episodes'])):,} episode{'s' * (n > 1)}" * bool(logged["episodes"]),
        "lost states": logged["lost"] and f"{logged['lost']:,}",
        "reward": summary["reward"]
        or ("none, so it learned to follow the setpoints" if stood_in else "the log's"),
        "saved to": summary["checkpoint"] or "nowhere; give --checkpoint FILE to keep it",
    }
    heading = f"{summary['learner']} (trained on a log) on {summary['plant']['name']}"
    return "\n".join([heading, *(f"  {name:<15}{text}" for name, text in rows.items() if text)])


def main(args: argparse.Namespace) -> None:
    from controller.logs.log import Log

    if args.csv or args.learner in YARDSTICKS:
        raise UsageError(
            "--csv is for recordings" if args.csv else f"--learner {args.learner} learns nothing"
        )
    if args.checkpoint:
        check_new(args.checkpoint)
    with contextlib.redirect_stdout(sys.stderr):  # What a user's code prints must not land in the JSON.
        spec = (hello := _hello(args)).spec()
        check_episode_limit(args.episodes, spec)
        log = Log(Path(args.recording), spec, dict(args.column), hello.step_seconds)
        log.cut(args.episodes, args.steps)
        summary = _learn(log, _step_seconds(log, hello, args), args)
    print(json.dumps(summary) if args.json else _closing_summary(summary, not log.has_rewards))


def _learn(log: Log, step_seconds: float | None, args: argparse.Namespace) -> Summary:
    from controller.logs.learning import learn_from
    from controller.metrics.signals import predictions
    from controller.runtime.reward import HostReward
    from controller.storage.checkpoint import save_learner
    from controller.storage.locations import claim

    for note in log.notes:
        say(note)
    if not args.learner:
        say("chose {}, since {}".format(*default_learner(log.spec)))
    reward = HostReward(args.reward) if args.reward else None
    with claim(args.checkpoint) if args.checkpoint else contextlib.nullcontext():
        learner, history, summary, _ = learn_from(
            log, step_seconds, args.learner, dict(args.set), args.seed, reward
        )
        if args.checkpoint:
            check_new(args.checkpoint)
            save_learner(learner, args.checkpoint, history)
    summary["predictions"] = predictions(learner, summary["recorded"]["signals"]) if args.json else None
    return summary | {"checkpoint": args.checkpoint and str(args.checkpoint)}
