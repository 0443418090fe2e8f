"""The memory that a controller shares with its worker."""

import mmap
import os
import tempfile
from typing import IO, Any

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.journal import Journal

JOURNAL_ROWS = 1 << 16
REPORTS_HANDLED, ROWS_READ, SAVES_DONE = range(3)
_MARKS_BYTES = 64

Layout = list[tuple[str, str, int]]
"""The name, type and full length of each of a learner's arrays."""


def scratch_file() -> tuple[IO[bytes], str]:
    """A file that goes away by itself, and a path by which a child can open it."""
    if hasattr(os, "memfd_create"):  # No disk lies behind it, so no write ever waits for one.
        file = open(os.memfd_create("tickwise"), "r+b")  # noqa: SIM115
        return file, f"/proc/{os.getpid()}/fd/{file.fileno()}"
    named = tempfile.NamedTemporaryFile()  # noqa: SIM115
    return named, named.name


def open_scratch(path: str) -> IO[bytes]:
    """On Windows, a temporary file opens only to those who agree to its deletion."""
    return open(os.open(path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0)), "r+b")


class Shared:
    """`marks` are counts that the worker keeps, and `shadow` holds a copy of the learner to save."""

    def __init__(self, file: IO[bytes], dimensions: int, layout: Layout, create: bool) -> None:
        sizes = [_MARKS_BYTES, Journal.bytes_for(dimensions, JOURNAL_ROWS)]
        sizes += [length * np.dtype(kind).itemsize for _, kind, length in layout]
        starts = np.cumsum([0, *(-(-size // 64) * 64 for size in sizes)]).tolist()
        self.bytes = starts[-1]
        if create:
            file.truncate(self.bytes)
        memory = np.frombuffer(mmap.mmap(file.fileno(), self.bytes), np.uint8)
        if create:
            memory[:] = 0  # Touches every page now, so that no tick does.
        else:
            memory[:: mmap.PAGESIZE].sum()
        parts: list[Any] = [memory[start : start + size] for start, size in zip(starts, sizes, strict=False)]
        self.marks = parts[0].data.cast("q")
        self.journal = Journal(dimensions, parts[1])
        self.shadow: dict[str, Array] = {
            name: part.view(kind) for (name, kind, _), part in zip(layout, parts[2:], strict=True)
        }
