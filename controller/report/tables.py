"""Results as rows: a comparison for people, and CSV files for programs."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from controller.display.units import spreadsheet_text
from controller.metrics.histogram import percentiles
from controller.report.results import Group, interval

NOTE = "Means over trials ± their 95% intervals. Late return is the mean over the last tenth of a trial."


def with_interval(samples: Sequence[float], digits: int = 5) -> str:
    """To the second digit of the interval, or with none to `digits`."""
    mean, half = map(float, interval(samples))
    if not math.isfinite(mean):
        return "-"
    if not 0 < half < math.inf:
        return f"{mean:,.0f}" if abs(mean) >= 10**digits else f"{mean:,.{digits}g}"
    places = min(max(1 - math.floor(math.log10(half)), 0), 12)
    return f"{mean:,.{places}f} ± {half:,.{places}f}"


def _total(counts: Sequence[int]) -> str:
    return f"{sum(counts):,}" if any(counts) else "-"


def troubles(groups: Sequence[Group]) -> Iterator[str]:
    """What the reader of a comparison must know of the runs in it."""
    results = [result for group in groups for result in group.results]
    if any(result.cut for result in results):
        yield "What the watchdog, a fault or a lost link cut short is in no curve and no late return."
    if any(result.steered for result in results):
        yield "Episodes with a setpoint that was sent by hand are in no curve and no late return."
    if any(result.lost for result in results):
        yield "The rewards of lost states never came, so they are in no return."
    for group in groups:
        if not group.results[0].drove:
            yield f"{group.label} has not driven the plant, so it has no returns or times."
        for result in group.results:
            if result.error:
                yield f"{group.label}, seed {result.seed}, ended with an error: {result.error[:1000]}"


def _percentiles(group: Group, name: str) -> str:
    times, counts = group.times(name)
    usual = percentiles(times, counts, 50, 99) if len(times) else []
    return " / ".join(f"{time:,.{int(time < 100)}f}" for time in usual) or "-"


def comparison(groups: Sequence[Group]) -> list[list[str]]:
    """A header, and a row for each group. Columns that apply to no group are left out."""
    rows = [
        {
            "learner": group.label,
            "trials": str(len(group.results)),
            "steps": f"{sum(r.ticks for r in group.results) / len(group.results):,.0f}",
            "total reward": with_interval([r.total_reward for r in group.results]),
            "late return": with_interval([r.late_return for r in group.results]),
            "last evaluation": with_interval(
                [r.evaluations[-1, 1] if len(r.evaluations) else math.nan for r in group.results]
            ),
            "cut short": _total([r.cut for r in group.results]),
            "lost states": _total([r.lost for r in group.results]),
            "overrides": _total([r.overrides for r in group.results]),
            "missed": with_interval([math.nan if r.missed is None else r.missed for r in group.results]),
            "step µs p50 / p99": _percentiles(group, "step"),
            "round trip µs p50 / p99": _percentiles(group, "round_trip"),
        }
        for group in groups
    ]
    header = [name for name in rows[0] if any(row[name] != "-" for row in rows)]
    return [header, *([row[name] for name in header] for row in rows)]


def curve_rows(groups: Iterable[Group]) -> Iterator[list[Any]]:
    """Every whole episode, window and evaluation. `tick` is how many steps had been taken by its end."""
    yield ["plant", "learner", "seed", "kind", "number", "tick", "steps", "return", "terminated"]
    for group in groups:
        for r in group.results:
            for kind, ticks, entries in (
                ("episode" if r.spec.episodic else "window", r.ended_at, r.curve),
                ("evaluation", r.evaluated_at, r.evaluations),
            ):
                for i, (steps, total, terminated) in enumerate(entries.tolist()):
                    figures = [i + 1, int(ticks[i]), int(steps), total, int(terminated)]
                    yield [r.spec.name, group.label, r.seed, kind, *figures]


def trial_rows(groups: Iterable[Group]) -> Iterator[list[Any]]:
    times_header = ["missed", "step_us_p50", "step_us_p99"]
    yield [
        "plant",
        "learner",
        "seed",
        "ticks",
        "total_reward",
        "late_return",
        *times_header,
        "cut",
        "lost",
        "error",
    ]
    for group in groups:
        for r in group.results:
            bins = r.times.get("step")
            times = [None, None] if bins is None else percentiles(bins[0], bins[1], 50, 99)
            earned = [r.total_reward if r.rewarded else None, r.late_return if len(r.curve) else None]
            yield [
                r.spec.name,
                group.label,
                r.seed,
                r.ticks,
                *earned,
                r.missed,
                *times,
                r.cut,
                r.lost,
                r.error,
            ]


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    cells = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(cells)
    return file.getvalue().encode()


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    path.write_bytes(csv_bytes(rows))
