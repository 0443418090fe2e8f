"""The numbers in a log's columns, less the lines that were damaged."""

import math
from collections.abc import Sequence

import numpy as np

from controller.logs import numbers
from controller.logs.columns import Column, Layout
from controller.logs.table import Line
from controller.numerics.memory import Array
from protocol.errors import UsageError
from protocol.text import plain

MOST_DAMAGED = 0.2
"""The share of its lines that a log may lose. More shows that it is being misread."""
_CUT_ENDS = 2  # A capture's first and last lines are often cut, however short it is.
_LARGEST = float(np.finfo(np.float32).max)


class Samples:
    """The lines that hold a whole state are kept. Any other with a number in it is a step that was lost."""

    def __init__(self, lines: Sequence[Line], layout: Layout) -> None:
        header = layout.header or Line(-1, [])
        self._lines = [line for line in lines if line.number > header.number]
        columns = [*layout.states, *layout.drives, *layout.others.values()]
        parse = numbers.parser(self._lines, (column.place for column in columns))
        self._values = {c.place: np.array([parse(cell) for cell in self._cells(c)], float) for c in columns}
        self.tells_the_time = False
        """Whether its time column holds times of day or dates, which are read as seconds."""
        if (time := layout.others.get("time")) and 2 * np.isfinite(self._values[time.place]).sum() < len(
            self._lines
        ):
            seconds = np.array([numbers.clock_seconds(cell) for cell in self._cells(time)], float)
            if np.isfinite(seconds).any():
                self._values[time.place], self.tells_the_time = seconds, True
        known = {place: np.abs(values) < _LARGEST for place, values in self._values.items()}
        numeric = [line.cells[0].lstrip("-")[:1].isdigit() for line in self._lines]
        self._data: Array = np.any([numeric, *known.values()], axis=0)
        if not self._data.any():
            raise UsageError("it has no lines of numbers")
        needed = [*layout.states, *(c for name, c in layout.others.items() if name in ("time", "step"))]
        for column in (*needed, *layout.drives):
            self._refuse_many(~known[column.place], f"no number for {plain(column.title)}")
        whole = self._aligned(len(header.cells)) & np.all([known[column.place] for column in needed], axis=0)
        self._refuse_many(~whole, "a cell too many or too few")
        self._kept = np.flatnonzero(whole)
        self.damaged = [self._lines[at].number for at in np.flatnonzero(self._data & ~whole)]
        self.steps: Array = np.diff(np.cumsum(self._data)[self._kept])
        """Before each kept line but the first, by a count of the lines."""
        headers = np.cumsum([line.cells == header.cells for line in self._lines])
        self.after_header: Array = np.diff(headers[self._kept]) > 0

    def __len__(self) -> int:
        return len(self._kept)

    def _cells(self, column: Column) -> list[str]:
        return [cells[column.place] if column.place < len(cells) else "" for _, cells in self._lines]

    def _aligned(self, titles: int) -> Array:
        """A line that was cut, or has run into the next, has its cells in the wrong columns."""
        lengths = np.array([len(line.cells) for line in self._lines])
        usual = np.flatnonzero(np.bincount(lengths[self._data]) > MOST_DAMAGED / 2 * self._data.sum())
        shortest, longest = min(usual, default=titles), titles or max(usual, default=0)
        return np.array([len(cells) >= shortest and not any(cells[longest:]) for _, cells in self._lines])

    def _refuse_many(self, faulty: Array, fault: str) -> None:
        faulty = faulty & self._data
        count, lines = faulty.sum(), self._data.sum()
        if count == lines or count > max(MOST_DAMAGED * lines, _CUT_ENDS):
            number, cells = self._lines[faulty.argmax()]
            shown = plain(" | ".join(cells))[:200]
            raise UsageError(f"{count:,} of its {lines:,} lines have {fault}, such as line {number}: {shown}")

    def written(self, column: Column) -> Array:
        values: Array = self._values[column.place][self._kept]
        return values

    def scaled(self, column: Column) -> Array:
        """NaN where there is no number."""
        with np.errstate(over="ignore"):
            values = self.written(column) * (column.scale or 1.0)
        return np.where(np.abs(values) < _LARGEST, values, math.nan)

    def changes(self, column: Column) -> Array:
        """For each kept line but the first, whether it has another label. A blank repeats the last."""
        cells, last, labels = self._cells(column), None, []
        for at, value in zip(self._kept.tolist(), self.written(column).tolist(), strict=True):
            labels.append(last := (cells[at] or last) if math.isnan(value) else value)
        return np.array([a != b for a, b in zip(labels, labels[1:], strict=False)], bool)

    def first(self, where: Array, column: Column) -> str:
        """To show the first kept line for which `where` holds."""
        at = self._kept[where.argmax()]
        return f"line {self._lines[at].number} has {plain(self._cells(column)[at])} for {plain(column.title)}"
