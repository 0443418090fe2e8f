"""Policy, value and uncertainty maps: of a plane, of a line or list of states, and of a grid world."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from controller.numerics.memory import Array
from controller.report.labels import signal_label
from controller.report.results import Maps
from protocol.spec import Spec
from sim_plant.tasks.grid import FLAG, FLOOR, GOAL, MOVES, WALL

_PATH = "#c4161c"
_MAX_LAYERS = 4


def _layers(maps: Maps) -> list[tuple[str, Array, str]]:
    """The title, numbers and colours of each map besides the policy."""
    layers = [("value", maps.value, "viridis")]
    return layers if maps.deviation is None else [*layers, ("standard deviation", maps.deviation, "magma")]


def _figure(rows: int, columns: int, height: float = 3.4) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.2 * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _draw_path(axes: Axes, x: Array, y: Array, jumps: Any = ()) -> None:
    """With a dot at its start, and a break before each index in `jumps`."""
    axes.plot(np.insert(x, jumps, np.nan), np.insert(y, jumps, np.nan), color=_PATH, linewidth=1.4)
    axes.plot(x[:1], y[:1], "o", color=_PATH, markersize=5)


def _draw_plane(axes: Axes, spec: Spec, numbers: Array, title: str, **colours: Any) -> Any:
    extent = spec.low[0], spec.high[0], spec.low[1], spec.high[1]
    image = axes.imshow(numbers.T, origin="lower", extent=extent, aspect="auto", **colours)
    axes.set(title=title, xlim=extent[:2], ylim=extent[2:])
    axes.set(xlabel=signal_label(spec, 0), ylabel=signal_label(spec, 1))
    return axes.figure.colorbar(image, ax=axes)


def draw_policy(axes: Axes, spec: Spec, maps: Maps, title: str = "policy") -> None:
    """Over a continuous plant's first two dimensions, with the trajectory."""
    count = spec.actions
    shades = (
        colormaps["Pastel2"](range(count)) if count <= 8 else colormaps["cividis"](np.linspace(0, 1, count))
    )
    norm = BoundaryNorm(np.arange(count + 1) - 0.5, count)
    bar = _draw_plane(axes, spec, maps.policy, title, cmap=ListedColormap(shades), norm=norm)
    bar.set_ticks(range(0, count, -(-count // 8)))
    bar.minorticks_off()
    bar.set_label("action")
    moves = np.abs(np.diff(maps.trajectory, axis=0)) / np.subtract(spec.high, spec.low)[:2]
    seams = moves[:, [i for i in spec.wraps if i < 2]] > 0.5
    _draw_path(axes, maps.trajectory[:, 0], maps.trajectory[:, 1], np.flatnonzero(seams.any(axis=1)) + 1)


def _plane_figure(spec: Spec, maps: Maps) -> Figure:
    figure, ((first, *rest),) = _figure(1, 1 + len(_layers(maps)))
    draw_policy(first, spec, maps)
    for axes, (title, numbers, colours) in zip(rest, _layers(maps), strict=True):
        _draw_plane(axes, spec, numbers, title, cmap=colours)
    if maps.held:
        held = ", ".join(f"{x:g}" for x in maps.held[:8]) + ", ..." * (len(maps.held) > 8)
        figure.suptitle(f"with the other dimensions held at {held}", fontsize="medium")
    return figure


def _line_figure(spec: Spec, maps: Maps) -> Figure:
    figure, ((policy, value, path),) = _figure(1, 3)
    x, state = np.arange(len(maps.value), dtype=float), signal_label(spec, 0)
    if not spec.discrete:
        x = spec.low[0] + (x + 0.5) / len(x) * (spec.high[0] - spec.low[0])
    policy.plot(x, maps.policy, ".")
    policy.set(title="policy", xlabel=state, ylabel="action", ylim=(-0.5, spec.actions - 0.5))
    value.errorbar(x, maps.value, maps.deviation, fmt="." if spec.discrete else "-", ecolor="0.7")
    value.set(title="value" + " ± standard deviation" * (maps.deviation is not None), xlabel=state)
    _draw_path(path, np.arange(len(maps.trajectory), dtype=float), maps.trajectory[:, 0])
    path.set(title="trajectory", xlabel="step", ylabel=state)
    for axis in [policy.yaxis, path.xaxis] + [policy.xaxis, value.xaxis, path.yaxis] * spec.discrete:
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return figure


def _grid_figure(maps: Maps, rows: Sequence[str]) -> Figure:
    """A row of maps for each set of flags that the trajectory held."""
    marks = np.array([list(row) for row in rows])
    down, across = np.nonzero(marks != WALL)
    held, cell = np.divmod(maps.trajectory[:, 0].astype(int), len(down))
    sets = list(dict.fromkeys(held.tolist()))[:_MAX_LAYERS] or [0]
    height = float(np.clip(3.2 * len(rows) / len(rows[0]), 1.2, 5)) + 0.3
    figure, table = _figure(len(sets), 1 + len(_layers(maps)), height)
    size = min(200 / marks.shape[1], 55 * height / marks.shape[0], 40)  # A cell's side, in points.
    for flags, (first, *rest) in zip(sets, table, strict=True):
        own, onward = slice(flags * len(down), (flags + 1) * len(down)), marks[down, across] != GOAL
        for bit, at in enumerate(np.flatnonzero(marks[down, across] == FLAG)):
            onward[at] = flags >> bit & 1  # Nothing stands on a flag without holding it.
        for axes in (first, *rest):
            axes.imshow(np.where(marks == WALL, 0.65, 0.04), cmap="Greys", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
        first.set_title(
            "policy" + f", holding {flags.bit_count()} of the flags" * (len(maps.value) > len(down))
        )
        moves = np.array(MOVES)[maps.policy[own][onward] % len(MOVES)]
        arrows = {
            "angles": "xy",
            "units": "xy",
            "scale": 2,
            "width": 0.045,
            "pivot": "middle",
            "color": "0.25",
        }
        first.quiver(across[onward], down[onward], moves[:, 1], moves[:, 0], **arrows)
        steps = np.flatnonzero((held == flags) | (np.concatenate([held[:1], held[:-1]]) == flags))
        _draw_path(first, across[cell[steps]] + 0.2, down[cell[steps]] + 0.2)
        for r, c in zip(*np.nonzero((marks != WALL) & (marks != FLOOR)), strict=True):
            first.text(c - 0.44, r - 0.44, marks[r, c], va="top", weight="bold", fontsize=max(size / 3, 5))
        for axes, (title, numbers, colours) in zip(rest, _layers(maps), strict=True):
            picture = np.full(marks.shape, np.nan)
            picture[down[onward], across[onward]] = numbers[own][onward]
            figure.colorbar(axes.imshow(picture, cmap=colours, zorder=1), ax=axes)
            axes.set_title(title)
    return figure


def maps_figure(spec: Spec, maps: Maps) -> Figure:
    if maps.grid:
        return _grid_figure(maps, maps.grid)
    return _plane_figure(spec, maps) if spec.dimensions > 1 else _line_figure(spec, maps)
