"""`controller report`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from protocol.errors import UsageError
from protocol.text import plain

if TYPE_CHECKING:
    from controller.report.results import Result

MAX_BYTES = 256_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files", nargs="+", metavar="[LABEL=]FILE",
        help="a recording, or what trials, run or replay printed with --json; - is stdin",
    )  # fmt: skip
    add("--out", type=Path, default=Path("report"), metavar="FOLDER", help="where to write (%(default)s)")
    add("--model", metavar="CHECKPOINT", help="a recording's learner, which saves the time to rebuild it")
    add("--map", metavar="FILE", help="the text map that a run's plant used, to draw its states as that grid")


def _content(name: str) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else open(name, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {plain(name)}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{plain(name)} is over the limit of {MAX_BYTES // 10**6} MB")
    return content


def _results(argument: str, model: str | None) -> list[Result]:
    from controller.report.results import read_results
    from controller.storage.recording import is_recording

    label, name = (
        argument.split("=", 1) if "=" in argument and not os.path.exists(argument) else ("", argument)
    )
    if is_recording(name):
        from controller.report.recordings import recorded_result

        return [recorded_result(name, label, model)]
    if model:
        raise UsageError(f"--model is for a recording, and {plain(name)} is not one")
    return read_results(_content(name), "the input" if name == "-" else plain(name), label)


def main(args: argparse.Namespace) -> None:
    from sim_plant.tasks import TASKS, load_task
    from sim_plant.tasks.grid import Grid
    from sim_plant.tasks.map_file import read_map

    if args.model and len(args.files) > 1:
        raise UsageError("--model goes with one recording")
    results = [result for argument in dict.fromkeys(args.files) for result in _results(argument, args.model)]
    given = read_map(args.map) if args.map else None
    if given and all(given.spec.misfit(result.spec) for result in results):
        raise UsageError(
            f"{plain(args.map)} does not fit: the results have {given.spec.misfit(results[0].spec)}"
        )
    for result in results:  # A link carries no picture of a grid, so a run's summary has none.
        if result.maps and not result.maps.grid:
            plant = given or (load_task(result.spec.name) if result.spec.name in TASKS else None)
            if isinstance(plant, Grid) and not plant.spec.misfit(result.spec):
                result.maps.grid = list(plant.rows)

    from controller.report.page import write_report

    print(write_report(results, args.out))
