"""`controller report`."""

import argparse
import sys
from pathlib import Path

from protocol.errors import UsageError
from protocol.text import plain

MAX_BYTES = 256_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="what trials, run or replay printed with --json; - is stdin")
    add("--out", type=Path, default=Path("report"), metavar="FOLDER", help="where to write (%(default)s)")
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


def main(args: argparse.Namespace) -> None:
    from controller.report.results import read_results
    from sim_plant.tasks import TASKS, load_task
    from sim_plant.tasks.grid import Grid
    from sim_plant.tasks.map_file import read_map

    sources = {name: "the input" if name == "-" else plain(name) for name in args.files}
    results = [result for name, shown in sources.items() for result in read_results(_content(name), shown)]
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
