"""Cells as numbers, however their writer's language spells them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from controller.logs.table import Line
from protocol.errors import UsageError
from protocol.text import plain

_SPELLING = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys(" '’"))
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # As a spreadsheet's accounting formats have it.
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # Such as 1,234: a fraction, or over a thousand.
_WITH_MARK = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")

Parser = Callable[[str], float]
"""It gives NaN for a cell that is no number."""


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).translate(_SPELLING)
    return f"-{match[1] or match[2]}" if (match := _NEGATIVE.fullmatch(text)) else text


def parser(lines: Iterable[Line], columns: Iterable[int]) -> Parser:
    """For the decimal mark that these columns show they use."""
    wanted, votes, doubtful = set(columns), dict.fromkeys(_WITH_MARK, 0), None
    for number, cells in lines:
        for cell in (_tidy(cells[at]) for at in wanted if at < len(cells)):
            if _EITHER_WAY.fullmatch(cell):
                doubtful = doubtful or ("," in cell and f"line {number} has {plain(cell)}")
            elif "." in cell or "," in cell:
                for mark, pattern in _WITH_MARK.items():
                    votes[mark] += bool(pattern.fullmatch(cell))
        if max(votes.values()) > 100:
            break
    if doubtful and not any(votes.values()):
        raise UsageError(
            f"{doubtful}, whose comma may mark decimals or thousands; save it with decimal points"
        )
    mark = max(votes, key=votes.__getitem__)
    pattern, other = _WITH_MARK[mark], ",."[mark == ","]

    def parse(cell: str) -> float:
        if not pattern.fullmatch(text := cell) and not pattern.fullmatch(text := _tidy(cell)):
            return _WORDS.get(text.lower(), math.nan)
        try:
            return float(text.replace(other, "").replace(mark, "."))
        except ValueError:
            return math.nan

    return parse


def clock_seconds(cell: str) -> float:
    """Of a time of day, or of an ISO date and time. NaN for anything else."""
    if match := _CLOCK.fullmatch(cell):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    try:
        moment = datetime.fromisoformat(cell) if ":" in cell else None
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else math.nan
