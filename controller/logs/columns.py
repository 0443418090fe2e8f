"""Which of a log's columns is which: by the plant's names, or as `--column` says."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from controller.display.names import given_names
from controller.logs.table import Line
from protocol.errors import UsageError
from protocol.spec import Spec
from protocol.text import plain

TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "micros", "microseconds"), 1e-6),
}
_TIME_NAMES = ("time", "t", "timestamp", "elapsed")
OPTIONAL = {
    "time": (
        *_TIME_NAMES,
        *(name + unit for name in (*_TIME_NAMES, "") for unit in TIME_UNITS if name or len(unit) > 1),
    ),
    "episode": ("episode",),
    "step": ("step",),
    "reward": ("reward",),
    "terminated": ("terminated",),
    "truncated": ("truncated",),
}
"""The columns that a log may have beside the plant's own, and the titles that each goes by."""
_APPLIED = "applied"  # Before a drive's name, as `replay --csv` writes it.
_HEADER_WITHIN = 200  # Lines.
_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_SCALED = re.compile(r"(.+?)\s*([*/])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


class Column(NamedTuple):
    place: int
    title: str
    scale: float | None = None
    """What `--column` said to multiply it by."""


class Layout(NamedTuple):
    header: Line | None
    states: list[Column]
    drives: list[Column]
    """Or the one that holds a numbered action."""
    applied: bool
    """Whether a line's drives led to its readings. If not, they are the answer to them."""
    others: dict[str, Column]


def _key(title: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", title.casefold())


def _name_and_unit(title: str) -> tuple[str, str]:
    match = _UNIT.fullmatch(title)
    return (_key(match[1]), _key(match[2])) if match else (_key(title), "")


def time_unit(column: Column) -> float | None:
    """In seconds, if its title or its scale says."""
    name, unit = _name_and_unit(column.title)
    suffixes = (name.removeprefix(prefix) for prefix in ("", *_TIME_NAMES))
    return column.scale or next((TIME_UNITS[text] for text in (unit, *suffixes) if text in TIME_UNITS), None)


def signal_names(spec: Spec) -> list[str]:
    """Of the states and then the drives. Those that no title could tell apart are numbered."""
    names, numbered = given_names(spec), given_names(replace(spec, names=()))
    keys = [_key(name) for name in names]
    return [names[i] if key and keys.count(key) == 1 else numbered[i] for i, key in enumerate(keys)]


class _Matcher:
    """Finds columns under one line's titles."""

    def __init__(self, titles: Sequence[str], given: Mapping[str, str]) -> None:
        self._titles, self._given = titles, given
        self._keys = [{_key(title), _name_and_unit(title)[0]} for title in titles]

    def _titled(self, *names: str) -> list[Column]:
        """Those that have the first of these names that any has."""
        for key in filter(None, map(_key, names)):
            if found := [Column(i, self._titles[i]) for i, keys in enumerate(self._keys) if key in keys]:
                return found
        return []

    def find(self, name: str, *titles: str) -> list[Column]:
        if (source := self._given.get(_key(name))) is None:
            return self._titled(*titles)
        scale = None
        if source not in self._titles and (match := _SCALED.fullmatch(source)):
            if not (factor := float(match[3])):
                raise UsageError(f"--column {plain(name)}={plain(source)} scales by 0")
            source, scale = match[1], factor if match[2] == "*" else 1 / factor
        if source.isdecimal() and int(source):
            at = int(source) - 1
            return [Column(at, self._titles[at] if at < len(self._titles) else f"column {source}", scale)]
        return [column._replace(scale=scale) for column in self._titled(source)]

    def signals(self, spec: Spec) -> tuple[list[list[Column]], bool]:
        """The candidates for each state and drive, and whether the drives are `applied` ones."""
        names, n = signal_names(spec), spec.dimensions
        units = [*spec.units, *[""] * len(names)]
        applied = [
            [] if _key(name) in self._given else self._titled(*(_APPLIED + end for end in (name, str(i), "")))
            for i, name in enumerate(names[n:])
        ]
        numbered = given_names(replace(spec, names=()))
        lone = ("drive", "action") if len(names) == n + 1 else ()
        found = [
            self.find(name, name, name + units[i], numbered[i], *(lone if i == n else ()))
            for i, name in enumerate(names)
        ]
        return (found[:n] + applied, True) if all(applied) else (found, False)


def find_layout(lines: Sequence[Line], spec: Spec, flags: Mapping[str, str]) -> Layout:
    """`flags` maps a name to a column's title or number, with any `*FACTOR` or `/DIVISOR`; "" is none."""
    names, given = signal_names(spec), {_key(name): source for name, source in flags.items()}
    for name in flags:
        if _key(name) not in map(_key, (*names, *OPTIONAL)):
            raise UsageError(f"--column knows {', '.join([*names, *OPTIONAL])}, and not {plain(name)}")
    header = _header(lines[:_HEADER_WITHIN], spec, given)
    matcher = _Matcher(header.cells if header else (), given)
    found, applied = matcher.signals(spec)
    signals = [_only(name, candidates, header) for name, candidates in zip(names, found, strict=True)]
    for name, column, unit in zip(names, signals, spec.units, strict=False):
        if _key(name) not in given:
            _check_unit(name, column, unit)
    others, taken = {}, {column.place for column in signals}
    for name, titles in OPTIONAL.items():
        candidates = [column for column in matcher.find(name, *titles) if column.place not in taken]
        if candidates or given.get(name):
            others[name] = _only(name, candidates, header)
    return Layout(header, signals[: spec.dimensions], signals[spec.dimensions :], applied, others)


def _header(lines: Sequence[Line], spec: Spec, given: Mapping[str, str]) -> Line | None:
    """Of the lines that are mostly words, the one that names the most signals, and then the longest."""

    def merit(line: Line) -> tuple[int, int]:
        return sum(map(bool, _Matcher(line.cells, given).signals(spec)[0])), sum(map(bool, line.cells))

    worded = [
        line for line in lines if 2 * sum(map(_is_word, line.cells)) > max(sum(map(bool, line.cells)), 2)
    ]
    return max(worded, key=merit, default=None)


def _is_word(cell: str) -> bool:
    return bool(re.match(r"[\W_]*[^\W\d]", cell)) and cell.lower() not in ("nan", "true", "false")


def _only(name: str, candidates: Sequence[Column], header: Line | None) -> Column:
    if len(candidates) == 1:
        return candidates[0]
    has = f"its columns are {plain(', '.join(header.cells))[:300]}" if header else "it has no header"
    raise UsageError(
        f"it has {len(candidates) or 'no'} column{'s' * bool(candidates)} for {name}; {has}. "
        f"Name one with --column {name}=TITLE, or by its number from 1"
    )


def _check_unit(name: str, column: Column, unit: str) -> None:
    stated = _name_and_unit(column.title)[1]
    if stated and _key(unit) and stated not in (_key(unit), _key(unit.replace("°", "deg"))):
        title = plain(column.title)
        raise UsageError(
            f"its {title} is not in the plant's {unit}; convert it with --column '{name}={title}*FACTOR'"
        )
