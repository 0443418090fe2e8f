"""Reading a user's text map into a grid. The format is in docs/tasks.md."""

import re
from pathlib import Path

from protocol.errors import UsageError
from protocol.spec import MAX_NAME_BYTES, MAX_STATES
from sim_plant.tasks.grid import FLAG, FLOOR, GOAL, START, WALL, Grid

MAX_CHARACTERS = 1_000_000
MAX_CELLS = 65_536
_MARKS = START + GOAL + FLAG + WALL + FLOOR
_LEGEND = "a map holds S (start), G (goal), F (flag), # (wall) and . (floor)"
_SEPARATOR = re.compile(r"\s*[,;]\s*| ")


def read_map(path: str | Path, slip: float | None = None) -> Grid:
    """The grid that a file draws, named after the file."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"cannot read the map {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the map {path} is not UTF-8 text; save it as UTF-8") from None
    try:
        rows = _rows(text)
        _check_marks(rows)
    except UsageError as error:
        raise UsageError(f"the map {path}: {error}") from None
    name = path.name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
    grid = Grid(name, list(rows.values()), slip)
    if not _reaches_a_goal(grid):
        raise UsageError(f"the map {path}: walls cut the start off from every goal")
    return grid


def _rows(text: str) -> dict[int, str]:
    """The rows of marks, by line number. Either all cells are set apart by separators, or none is."""
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"it is over the limit of {MAX_CHARACTERS:,} characters")
    unquoted = text.replace('"', "").split("\n")
    lines = {n: " ".join(line.split()).rstrip(" ,;") for n, line in enumerate(unquoted, 1)}
    parts = {n: _SEPARATOR.split(line) for n, line in lines.items() if line}
    rows = {n: "".join(cells) for n, cells in parts.items()}
    packed = any(len(cell) > 1 for cells in parts.values() for cell in cells)
    for n, row in rows.items():
        first = next(iter(rows))
        if unknown := [mark for mark in row if mark not in _MARKS + _MARKS.lower()]:
            raise UsageError(f"line {n} holds {unknown[0]!r}; {_LEGEND}")
        if "" in parts[n] or (packed and len(parts[n]) > 1):
            raise UsageError(f"line {n} has a gap between its cells; write . for floor")
        if len(row) != len(rows[first]):
            raise UsageError(f"line {n} has {len(row)} cells, but line {first} has {len(rows[first])}")
    return {n: row.upper() for n, row in rows.items()}


def _check_marks(rows: dict[int, str]) -> None:
    marks = "".join(rows.values())
    if len(marks) > MAX_CELLS:
        raise UsageError(f"it has {len(marks):,} cells, and the limit is {MAX_CELLS:,}")
    for mark in (START, GOAL):
        if mark not in marks:
            raise UsageError(f"it has no {mark}; {_LEGEND}")
    if len(starts := [n for n, row in rows.items() for mark in row if mark == START]) > 1:
        raise UsageError(f"line {starts[1]} holds a second S; a map has one start")
    cells, flags = len(marks) - marks.count(WALL), marks.count(FLAG)
    if cells << flags > MAX_STATES:
        raise UsageError(
            f"{cells:,} open cells and {flags:,} flags make more than the limit of {MAX_STATES:,} states; "
            "each flag doubles them"
        )


def _reaches_a_goal(grid: Grid) -> bool:
    seen, edge = {grid.start}, {grid.start}
    while edge := {neighbour for cell in edge for neighbour in grid.neighbours[cell]} - seen:
        seen |= edge
    return bool(seen & grid.goals)
