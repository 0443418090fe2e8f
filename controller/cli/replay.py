"""`controller replay`."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from controller.cli import replay_log
from controller.cli.flags import add_learner_flags, add_limit_flags, add_reward_flag
from controller.display.lines import closing_summary
from controller.learners import YARDSTICKS, default_learner
from controller.runtime.options import check_episode_limit
from controller.storage.outputs import check_distinct, check_new
from protocol.command_line import say
from protocol.errors import UsageError

if TYPE_CHECKING:
    from controller.storage.recording import Recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", help="a file made by --record, or with --plant a CSV log of your own")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save the learner to this new file")
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write the ticks to this new file, or - to print"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_limit_flags(parser)
    add_learner_flags(parser)
    add_reward_flag(parser)
    replay_log.add_arguments(parser)


def _convert(recording: Recording, path: Path) -> None:
    from controller.storage.recording_csv import write_csv

    if str(path) == "-":
        return write_csv(recording, sys.stdout)
    file = open(path, "x", encoding="utf-8", newline="")  # noqa: SIM115
    try:
        with file:
            write_csv(recording, file)
    except BaseException:
        path.unlink()  # Half a table would pass for a whole one.
        raise
    return say(f"wrote {path}")


def _replay(recording: Recording, args: argparse.Namespace) -> None:
    from controller.metrics.signals import predictions
    from controller.runtime.reward import HostReward
    from controller.storage.checkpoint import save_learner
    from controller.storage.locations import claim
    from controller.storage.replay import replay

    name = args.learner
    if args.checkpoint and not name and recording.start.learner in YARDSTICKS:
        say("chose {}, since {}".format(*(chosen := default_learner(recording.start.spec))))
        name = chosen[0]
    with contextlib.redirect_stdout(sys.stderr):
        reward = HostReward(args.reward) if args.reward else None
        learner, history, summary, best = replay(recording, name, dict(args.set), args.seed, reward)
    if args.checkpoint:
        with claim(args.checkpoint):
            check_new(args.checkpoint)
            save_learner(learner, args.checkpoint, history, best)
    summary["checkpoint"] = args.checkpoint and str(args.checkpoint)
    if args.json:
        summary["predictions"] = predictions(learner, summary.get("recorded", summary)["signals"])
    print(json.dumps(summary) if args.json else closing_summary(summary))
    if differing := summary["differing_choices"]:
        cause = "records are missing" if recording.damaged_records else "it had another release or processor"
        say(f"{differing:,} choices differ from the run's, since {cause}")


def main(args: argparse.Namespace) -> None:
    from controller.storage.recording import Recording

    if replay_log.is_meant(args):
        return replay_log.main(args)
    recording = Recording(args.recording, args.episodes, args.steps)
    check_episode_limit(args.episodes, recording.start.spec)
    learns = args.checkpoint or args.learner or args.set or args.reward or args.json
    printed = str(args.csv) == "-"
    if printed and learns:
        raise UsageError("--csv - takes all of standard output, so give it alone")
    check_distinct({"--csv": args.csv, "--checkpoint": args.checkpoint})
    for path in filter(None, (args.checkpoint, None if printed else args.csv)):
        check_new(path)
    if args.csv:
        _convert(recording, args.csv)
    if learns or not args.csv:
        _replay(recording, args)
    if damaged := recording.damaged_records:
        say(
            f"damaged records that were left out: {damaged:,}; the episodes that held them count as cut short"
        )
    if recording.unread_bytes:
        say(f"the recording's last {recording.unread_bytes:,} bytes are cut or damaged, and were left out")
    return None
