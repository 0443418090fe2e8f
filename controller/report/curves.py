"""Learning curves and latency distributions, with one colour for each group."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from controller.metrics.curve import WINDOW
from controller.numerics.memory import Array
from controller.report.results import RETURN, STEPS, Group, Result, interval

_POINTS = 400
_DEADLINE = "0.15"
TIMES = {"step": "choosing and learning", "round_trip": "round trip", "jitter": "tick lateness"}

Curve = Callable[[Group], tuple[Array, Array]]
"""From a group to the x values, and a row of y values for each trial."""


def _style(index: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](index % 10), "linestyle": ("-", "--", ":")[index // 10 % 3]}


def _shared(rows: Sequence[Array]) -> Array:
    """As much of each row as all of them have."""
    return np.array([row[: min(map(len, rows))] for row in rows])


def by_episode(column: int) -> Curve:
    """A long curve is averaged in blocks."""

    def curve(group: Group) -> tuple[Array, Array]:
        y = _shared([result.curve[:, column] for result in group.results])
        starts = np.arange(0, y.shape[1], y.shape[1] // _POINTS + 1)
        sizes = np.diff(starts, append=y.shape[1])
        x = (starts + (sizes + 1) / 2) * (1 if group.spec.episodic else WINDOW)
        return x, np.add.reduceat(y, starts, axis=1) / sizes if len(starts) else y

    return curve


def _total_at(result: Result, steps: Array) -> Array:
    ticks = [0, *result.entries[:, STEPS].cumsum(), result.ticks]
    totals = [0, *result.entries[:, RETURN].cumsum(), result.total_reward]
    return np.asarray(np.interp(steps, ticks, totals))


def total_reward(group: Group) -> tuple[Array, Array]:
    """An episode's return is spread evenly over its steps."""
    steps = np.linspace(0, min(result.ticks for result in group.results), _POINTS)
    return steps, np.array([_total_at(result, steps) for result in group.results])


def evaluation(group: Group) -> tuple[Array, Array]:
    """Over the trials that were evaluated. Each point lies at their mean count of steps so far."""
    results = [result for result in group.results if len(result.evaluations)] or group.results
    x = _shared([result.evaluated_at for result in results]).mean(axis=0)
    return x, _shared([result.evaluations[:, RETURN] for result in results])


def draw_curves(
    axes: Axes, groups: Sequence[Group], curve: Curve, x_label: str, y_label: str, bands: bool = True
) -> None:
    """Each group's mean, in a band that is its 95% interval."""
    for index, group in enumerate(groups):
        x, y = curve(group)
        mean, half = interval(y)
        axes.plot(x, mean, label=group.label, linewidth=1.3, marker="." * (len(x) < 20), **_style(index))
        if bands:
            axes.fill_between(
                x, mean - half, mean + half, color=_style(index)["color"], alpha=0.2, linewidth=0
            )
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.25)


def panels(count: int, columns: int = 2) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=((6, 10, 12)[columns - 1], 3.3 * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def add_legend(figure: Figure) -> None:
    """One for the whole figure, below it, with each label once."""
    drawn = [artist for axes in figure.axes for artist in (*axes.get_lines(), *axes.collections)]
    lines = {str(a.get_label()): a for a in drawn if not re.fullmatch(r"_child\d+", str(a.get_label()))}
    columns = max(1, int(12 * figure.get_figwidth()) // (max(map(len, lines)) + 8))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False)


def learning_figure(groups: Sequence[Group]) -> Figure:
    if groups[0].spec.episodic:
        lengths = {steps for group in groups for result in group.results for steps in result.curve[:, STEPS]}
        wanted = [(by_episode(RETURN), "episode", "return")]
        wanted += [(by_episode(STEPS), "episode", "steps")] * (len(lengths) > 1)
    else:
        wanted = [(by_episode(RETURN), "step", f"reward in {WINDOW} steps")]
    wanted += [
        (total_reward, "step", "total reward so far"),
        (evaluation, "step", "return with learning paused"),
    ]
    wanted = [panel for panel in wanted if any(len(panel[0](group)[0]) for group in groups)]
    figure, all_axes = panels(len(wanted), 3 if len(wanted) == 3 else 2)
    for axes, panel in zip(all_axes, wanted, strict=True):
        draw_curves(axes, groups, *panel)
    add_legend(figure)
    return figure


def latency_figure(groups: Sequence[Group]) -> Figure | None:
    """The share of ticks that took at least each time, which shows the rare slow ones, and the deadline."""
    names = [name for name in TIMES if any(group.times(name).size for group in groups)]
    if not names:
        return None
    figure, all_axes = panels(len(names), 3)
    rates = sorted({result.rate_hz for group in groups for result in group.results if result.rate_hz})
    for axes, name in zip(all_axes, names, strict=True):
        dashes = itertools.cycle(("--", ":", "-."))
        for index, group in enumerate(groups):
            times, counts = group.times(name)
            shares = 100 * counts[::-1].cumsum()[::-1] / max(counts.sum(), 1)
            axes.step(np.maximum(times, 0.1), shares, label=group.label, linewidth=1.3, **_style(index))
        for rate in rates:
            deadline = f"deadline at {rate:g} Hz"
            axes.axvline(1e6 / rate, color=_DEADLINE, linestyle=next(dashes), linewidth=1.2, label=deadline)
        axes.set(
            xscale="log", yscale="log", xlabel=f"{TIMES[name]}, µs", ylabel="% of ticks at least this slow"
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x / 1000:g}k" if x >= 1e4 else f"{x:g}"))
            axis.minorticks_off()
        low, high = np.log10(axes.get_xlim())
        axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
        axes.grid(alpha=0.25)
    add_legend(figure)
    return figure
