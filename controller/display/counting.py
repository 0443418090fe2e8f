"""Progress through a known amount of work, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from protocol.command_line import say

T = TypeVar("T")
_LINE_SECONDS = 5.0


def counted(items: Iterable[T], total: int, noun: str) -> Iterator[T]:
    """Yields `items`, with a bar on a terminal, and else a plain line every few seconds and at the end."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

        columns = BarColumn(), MofNCompleteColumn(), noun, TimeRemainingColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            yield from bar.track(items, total)
        return
    began, due = time.monotonic(), 1.0
    for count, item in enumerate(items, 1):
        if (seconds := time.monotonic() - began) >= due or count == total:
            say(f"{count} of {total} {noun} in {seconds:.0f} s")
            due = seconds + _LINE_SECONDS
        yield item
