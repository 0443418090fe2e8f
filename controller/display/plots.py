"""Signals against time, drawn in Braille dots."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from controller.display.names import signal_names
from controller.display.units import reward as figure
from protocol.spec import Spec

SAMPLES = 600
"""How many of the newest are drawn."""
MARGIN = 12
_LEGEND = 26
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # Of a character, by column and from the top.
_LEAST_ROWS, _MOST_ROWS = 2, 6

Samples = Sequence[dict[str, float]]


class Trace(NamedTuple):
    name: str
    unit: str
    colour: str


def _panels(spec: Spec) -> list[list[Trace]]:
    """The most telling first. A reading shares its panel with its setpoint."""
    names, units, n = signal_names(spec), dict(enumerate(spec.units)), spec.dimensions

    def trace(index: int, colour: str) -> Trace:
        return Trace(names[index], units.get(index, ""), colour)

    followed = [[trace(reading, "cyan"), trace(setpoint, "yellow")] for reading, setpoint in spec.follows]
    others = [[trace(i, "cyan")] for i in range(n) if i not in sum(spec.follows, ())]
    readings, drives = followed + others, [[trace(i, "magenta")] for i in range(n, len(names))]
    leading = max(len(followed), 2 * (not followed))
    return [*readings[:leading], *drives, [Trace("reward", "", "green")], *readings[leading:]]


def _dots(values: list[float | None], low: float, high: float, width: int, rows: int) -> list[list[int]]:
    """Each column of dots spans the values that fall in it, and joins the column before."""
    cells, last = [[0] * width for _ in range(rows)], None
    scale = (4 * rows - 1) / (high - low) if high > low else 0.0
    levels = [None if x is None else round((high - x) * scale) if scale else 2 * rows for x in values]
    for column in range(2 * width):
        start, end = (len(levels) * edge // (2 * width) for edge in (column, column + 1))
        if not (own := [level for level in levels[start : max(end, start + 1)] if level is not None]):
            continue
        joined, last = own if last is None else [*own, last], own[-1]
        for level in range(min(joined), max(joined) + 1):
            cells[level // 4][column // 2] |= _DOTS[column % 2][level % 4]
    return cells


def _panel(traces: list[Trace], samples: Samples, width: int, rows: int) -> Iterator[Text]:
    series = [[sample.get(trace.name) for sample in samples] for trace in traces]
    known = [[x for x in values if x is not None] for values in series]
    low, high = (pick((pick(own) for own in known if own), default=0.0) for pick in (min, max))
    layers = [_dots(values, low, high, width, rows) for values in series]
    for row in range(rows):
        label = figure(high) if row == 0 else figure(low) if row == rows - 1 else ""
        line = Text.assemble((f"{label:>{MARGIN - 2}} {'┐' if row == 0 else '│'}", "dim"))
        for column in range(width):
            shown = next((at for at, layer in enumerate(layers) if layer[row][column]), None)
            if shown is None:
                line.append(" ")
            else:
                line.append(chr(0x2800 + layers[shown][row][column]), traces[shown].colour)
        if row < len(traces):
            name, unit, colour = traces[row]
            newest = [figure(x) for x in series[row][-2:] if x is not None]  # A first state has no reward.
            line.append(f" {name[:12]} {newest[-1] if newest else '-'} {unit}", colour)
        yield line


def plots(spec: Spec, samples: Samples, width: int, height: int) -> Iterator[Text]:
    """At most `height` lines, with as many panels as fit."""
    panels = _panels(spec)
    shown = panels[: max((height - 1) // _LEAST_ROWS, 0)]
    if not (shown and samples):
        return
    seconds = samples[-1]["timestamp"] - samples[0]["timestamp"]
    more = f"; {len(panels) - len(shown)} more need a taller window" * (len(shown) < len(panels))
    yield Text.assemble(("Signals", "bold"), f"  the last {math.ceil(seconds):,} s{more}")
    rows, spare = divmod(height - 1, len(shown))
    for at, traces in enumerate(shown):
        yield from _panel(
            traces, samples, width - MARGIN - _LEGEND, min(rows + spare * (at == 0), _MOST_ROWS)
        )
