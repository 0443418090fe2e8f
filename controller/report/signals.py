"""Readings, setpoints and drives against time, and a model's predictions against what happened."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from controller.numerics.memory import Array
from controller.report.curves import add_legend
from controller.report.labels import signal_label, time_axis
from controller.report.results import Result
from controller.report.traces import Trace
from protocol.spec import Spec

MOST_READINGS = 8
_READING, _DRIVE, _PREDICTED, _LIMIT, _BASELINE = "#1f77b4", "#2a7f3f", "#e6750a", "#c4161c", "#f3e3b3"
_SETPOINT = {
    "drawstyle": "steps-post",
    "linestyle": "--",
    "color": "0.25",
    "linewidth": 1,
    "label": "setpoint",
}
_NEAR_LIMIT = 0.25  # A limit is drawn if the plant came this near to it, as a share of the range it covered.


def shown_readings(spec: Spec) -> list[int]:
    """Those that follow a setpoint come first. Setpoints are drawn with their readings."""
    following, setpoints = dict(spec.follows), {setpoint for _, setpoint in spec.follows}
    others = [i for i in range(spec.dimensions) if i not in following and i not in setpoints]
    return [*following, *others][:MOST_READINGS]


def _grid(rows: int, columns: int, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(12 if columns > 2 else 10, height * rows + 1), layout="constrained")
    table = figure.subplots(rows, columns, sharex="col", sharey="row", squeeze=False)
    for axes in table.flat:
        axes.grid(alpha=0.25)
        axes.margins(x=0)
    return figure, table


def _plot(axes: Axes, result: Result, i: int, times: Array, values: Array, **style: Any) -> None:
    """An angle has a break where it wraps. That moves half a turn if the last episode stayed about there."""
    spec, last = result.spec, result.predicted
    if i in spec.wraps and last:
        low, period = spec.low[i], spec.high[i] - spec.low[i]
        seam = low + period / 2 * (np.cos((last.states[i] - low) * math.tau / period).mean() > 0)
        values = (values - seam) % period + seam
    leaps = np.abs(np.diff(values)) > (spec.high[i] - spec.low[i]) / 2
    seams = np.flatnonzero(leaps & (i in spec.wraps)) + 1
    style.setdefault("linewidth", 1.2)
    axes.plot(np.insert(times, seams, np.nan), np.insert(values, seams, np.nan), **style)


def _draw_limits(row: Sequence[Axes], spec: Spec, i: int) -> None:
    low, high = row[0].get_ylim()
    near = _NEAR_LIMIT * (high - low)
    for limit in (end for at, *ends in spec.limits for end in ends if at == i):
        for axes in row if low - near < limit < high + near else ():
            axes.axhline(limit, color=_LIMIT, linestyle=":", linewidth=1.2, label="limit")


def _draw_episode(column: Sequence[Axes], result: Result, trace: Trace) -> None:
    spec, times = result.spec, trace.steps * (result.step_seconds or 1.0)
    readings, setpoints = shown_readings(spec), dict(spec.follows)
    for axes, i in zip(column, readings, strict=False):
        if i in setpoints:
            _plot(axes, result, i, times, trace.states[setpoints[i]], **_SETPOINT)
        _plot(axes, result, i, times, trace.states[i], color=_READING, label="reading")
    for axes, applied in zip(column[len(readings) :], trace.applied, strict=True):
        held = np.concatenate((applied[1:2], applied[1:])) if len(applied) > 1 else applied
        axes.step(
            times,
            held,
            where="pre",
            color=_DRIVE,
            linewidth=0.9,
            label="drive, as applied" if spec.drives else "action",
        )
        if not spec.drives:
            axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    for axes in column if trace.by_baseline.any() else ():
        where = trace.by_baseline | np.append(trace.by_baseline[1:], False)
        shade: Any = {"color": _BASELINE, "linewidth": 0, "zorder": 0, "label": "the baseline drove"}
        axes.fill_between(times, 0, 1, where=where.tolist(), transform=axes.get_xaxis_transform(), **shade)


def signals_figure(result: Result) -> Figure:
    """A column for each of the first, best and last episodes, of which two may be one."""
    spec, roles = result.spec, dict[int, list[str]]()
    for role, trace in result.signals.items():
        roles.setdefault(trace.episode, []).append(role)
    shown = [*shown_readings(spec), *range(spec.dimensions, spec.dimensions + (len(spec.drives) or 1))]
    figure, table = _grid(len(shown), len(roles), 1.9)
    for column, names in zip(table.T, roles.values(), strict=True):
        trace, unit = result.signals[names[0]], "episode" if spec.episodic else "stretch"
        _draw_episode(column, result, trace)
        earned = f", return {trace.total:,.4g}" * result.rewarded
        column[0].set_title(f"{' and '.join(names)}: {unit} {trace.episode:,}{earned}", fontsize="medium")
        column[-1].set_xlabel(time_axis(bool(result.step_seconds)))
    for row, i in zip(table, shown, strict=True):
        row[0].set_ylabel(signal_label(spec, i))
        _draw_limits(row, spec, i)
    figure.align_ylabels()
    add_legend(figure)
    return figure


def predictions_figure(result: Result) -> Figure:
    """Each piece starts at a dot. Its error stands beside that of guessing that the reading stays put."""
    spec, trace, readings = result.spec, result.predicted, shown_readings(result.spec)
    assert trace
    times = trace.steps * (result.step_seconds or 1.0)
    figure, table = _grid(len(readings), 1, 2.3)
    for (axes,), i in zip(table, readings, strict=True):
        real, misses = trace.states[i], []
        _plot(axes, result, i, times, real, color="0.55", linewidth=2.2, label="what happened")
        for start, states in result.predictions:
            after = slice(start + 1, start + 1 + states.shape[1])
            misses.append([states[i] - real[after], real[start] - real[after]])
            path = np.append(real[start], states[i])
            _plot(axes, result, i, times[start : after.stop], path, color=_PREDICTED, label="predicted")
            _plot(axes, result, i, times[[start]], real[[start]], marker="o", color=_PREDICTED, markersize=4)
        errors, period = np.hstack(misses), spec.high[i] - spec.low[i]
        errors = (errors + period / 2) % period - period / 2 if i in spec.wraps else errors
        model, still = np.sqrt(np.square(errors).mean(axis=1))
        title = f"root mean square error {model:.3g}, where guessing no change has {still:.3g}"
        axes.set_title(title, fontsize="medium")
        axes.set_ylabel(signal_label(spec, i))
    table[-1, 0].set_xlabel(time_axis(bool(result.step_seconds)))
    figure.align_ylabels()
    add_legend(figure)
    return figure
