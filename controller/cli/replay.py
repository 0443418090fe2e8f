"""`controller replay`."""

import argparse
import json
import sys
from pathlib import Path

from controller.cli.flags import add_learner_flags
from controller.display.lines import closing_summary
from controller.storage.outputs import refuse_to_overwrite
from protocol.command_line import say
from protocol.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", help="a file made by --record")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save the learner to this new file")
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write the ticks to this new file, or - to print"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_learner_flags(parser)


def main(args: argparse.Namespace) -> None:
    from controller.storage.recording import Recording

    recording, learns = Recording(args.recording), args.checkpoint or args.learner or args.set or args.json
    printed = str(args.csv) == "-"
    if printed and learns:
        raise UsageError("--csv - takes all of standard output, so give it alone")
    for path in filter(None, (args.checkpoint, None if printed else args.csv)):
        refuse_to_overwrite(path)
    if printed:
        recording.write_csv(sys.stdout)
    elif args.csv:
        with open(args.csv, "x", newline="") as file:
            recording.write_csv(file)
        say(f"wrote {args.csv}")
    if learns or not args.csv:
        from controller.storage.checkpoint import save_learner
        from controller.storage.replay import replay

        learner, history, summary = replay(recording, args.learner, dict(args.set), args.seed)
        if args.checkpoint:
            save_learner(learner, args.checkpoint, history)
        summary["checkpoint"] = args.checkpoint and str(args.checkpoint)
        print(json.dumps(summary) if args.json else closing_summary(summary))
        if differing := summary["differing_choices"]:
            say(f"{differing:,} choices differ from the run's; it had another release or kind of processor")
    if recording.unread_bytes:
        say(f"the recording's last {recording.unread_bytes:,} bytes are cut or damaged, and were left out")
