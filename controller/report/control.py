"""The table of rise time, overshoot, error, effort and limit hits, with the baseline's beside the rest."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from controller.metrics.responses import RISE
from controller.metrics.signals import JUDGED
from controller.report.labels import signal_label, time_axis
from controller.report.results import Group
from controller.report.tables import with_interval
from protocol.spec import Spec

NOTE = (
    f"From the sensors' readings in each trial's last {JUDGED} whole episodes, but limit hits are of all. "
    f"Rise time is from {RISE[0]:.0%} to {RISE[1]:.0%} of a setpoint's step. Effort is the root mean square "
    "drive, and travel its mean change in a step. In brackets are any ratios to a baseline that ran alone. "
    "Errors grow with the setpoints' steps, so compare runs that met like ones."
)
_YARDSTICKS = ("baseline", "log")

Figures = dict[tuple[str, int], float]


class _Column(NamedTuple):
    title: str
    yardstick: bool
    trials: list[Figures]
    step_seconds: float | None


def _columns(groups: Sequence[Group]) -> list[_Column]:
    """Baselines and logs come first. If none ran alone, a run that a baseline began has two."""
    columns, ran_alone = [], any(group.results[0].name == "baseline" for group in groups)
    for group in groups:
        first = group.results[0]
        for driver in ("baseline", "learner"):
            trials = [result.control[driver] for result in group.results if driver in result.control]
            alone = first.name in _YARDSTICKS
            within = driver == "baseline" and not alone
            if trials and not (within and ran_alone):
                title = f"baseline, within {group.label}" if within else group.label
                column = _Column(title, first.name == "baseline", trials, first.step_seconds)
                columns.append((_YARDSTICKS.index(first.name) if alone else 2 if within else 3, column))
    return [column for _, column in sorted(columns, key=lambda pair: pair[0])]


def _rows(spec: Spec, timed: bool) -> Iterator[tuple[str, Callable[[Figures, _Column], float], bool]]:
    """Each row's title, how to find a trial's figure for it, and whether a ratio of them says anything."""

    def figure(name: str, i: int = 0, scale: float = 1.0) -> Callable[[Figures, _Column], float]:
        return lambda figures, _: scale * figures.get((name, i), math.nan)

    def rise(i: int) -> Callable[[Figures, _Column], float]:
        return lambda f, column: figure("rise_steps", i)(f, column) * (timed and column.step_seconds or 1.0)

    def risen(i: int) -> Callable[[Figures, _Column], float]:
        return lambda f, _: 100 * f["risen", i] / f["responses", i] if f.get(("responses", i)) else math.nan

    for i, (reading, _) in enumerate(spec.follows):
        name = signal_label(spec, reading, unit=False)
        yield signal_label(spec, reading, "mean error in {}"), figure("error", i), True
        yield signal_label(spec, reading, "settled error in {}"), figure("settled_error", i), True
        yield f"rise time of {name}, {time_axis(timed).rpartition(' ')[2]}", rise(i), True
        yield f"steps of {name} that rose to {RISE[1]:.0%}, %", risen(i), False
        yield f"overshoot of {name}, %", figure("overshoot", i, 100), False
    for i in range(len(spec.drives)):
        yield signal_label(spec, spec.dimensions + i, "effort of {}"), figure("effort", i), True
        yield signal_label(spec, spec.dimensions + i, "travel of {}"), figure("travel", i), True
    if spec.limits:
        yield "limit hits a trial", figure("limit_hits"), False


def control_table(groups: Sequence[Group]) -> list[list[str]]:
    """A header and a row for each figure. It is empty for a plant with no setpoints, drives or limits."""
    columns, table = _columns(groups), []
    timed = all(column.step_seconds for column in columns)
    for title, figure, compared in _rows(groups[0].spec, timed) if columns else ():
        samples = [[x for f in column.trials if math.isfinite(x := figure(f, column))] for column in columns]
        cells = [with_interval(found, digits=3) if found else "-" for found in samples]
        if compared and columns[0].yardstick and samples[0] and (base := fmean(samples[0])):
            for at, found in enumerate(samples[1:], 1):
                cells[at] += f" ({fmean(found) / base:.2f})" if found else ""
        table.append([title, *cells])
    return table and [["", *(column.title for column in columns)], *table]
