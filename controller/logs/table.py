"""A log's text as lines of cells, as a program, a spreadsheet or a serial monitor saved it."""

import codecs
import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from protocol.errors import UsageError

MAX_BYTES = 100_000_000
_SEPARATORS = "\t;, "  # A number may hold a later one, as in "0,5", so the first that fits wins.
_SAMPLE_LINES = 200
# What the monitors of Arduino and PlatformIO put before a line. It tells when the computer got round to it.
_ARRIVAL = re.compile(r"^\d\d:\d\d:\d\d[.:]\d{3} -?> ")
_LABELLED = re.compile(r"([^\W\d][^:=,;\t]*?) *[:=] *([^\s,;]+)")  # As for a serial plotter: "angle:0.5".


class Line(NamedTuple):
    number: int
    cells: list[str]


def read_lines(path: Path) -> list[Line]:
    """Those that are not blank. Where numbers carry their own labels, the labels become a first line."""
    with open(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UsageError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError("it is a workbook or an archive, and not text; save it as CSV")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\0", "")
    texts = [_ARRIVAL.sub("", line) for line in re.split("\r*\n|\r", text)]
    filled = {number: line for number, line in enumerate(texts, 1) if line.strip(_SEPARATORS)}
    if not filled:
        raise UsageError("it is empty")
    sample = list(filled.values())[:: len(filled) // _SAMPLE_LINES + 1]
    if 2 * sum(len(_LABELLED.findall(line)) > 1 for line in sample) > len(sample):
        return _labelled(filled)
    separator = next(
        (s for s in _SEPARATORS if 2 * sum(len(_split(t, s)) > 1 for t in sample) > len(sample)), ","
    )
    return [Line(number, _split(line, separator)) for number, line in filled.items()]


def _split(line: str, separator: str) -> list[str]:
    """Line by line, so that a stray quote from a noisy wire spoils no other."""
    if separator == " ":
        line = line.strip()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _labelled(texts: dict[int, str]) -> list[Line]:
    rows = {number: dict(_LABELLED.findall(line)) for number, line in texts.items()}
    counts = Counter(label for row in rows.values() for label in row)
    labels = [label for label, count in counts.items() if 2 * count > len(rows)]
    return [Line(0, labels), *(Line(n, [row.get(label, "") for label in labels]) for n, row in rows.items())]
