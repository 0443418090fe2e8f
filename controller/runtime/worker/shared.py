"""The memory and the file that a controller shares with its worker."""

import ast
import ctypes
import mmap
import os
import tempfile
from typing import IO, Any

import numpy as np

from controller.metrics.tally import TOTALS
from controller.numerics.memory import Array
from controller.runtime.commands.mailbox import Mailbox
from controller.runtime.journal import Journal
from protocol.spec import Spec

JOURNAL_ROWS = 1 << 16
_CACHE_LINE = 64

Layout = dict[str, tuple[str, int]]
"""The type, as text, and the most bytes of each of a learner's arrays."""


def layout_of(arrays: dict[str, Array]) -> Layout:
    return {name: (repr(np.lib.format.dtype_to_descr(a.dtype)), a.nbytes) for name, a in arrays.items()}


def scratch_file(in_memory: bool) -> tuple[IO[bytes], str]:
    """A file that goes away by itself, and a path by which a child can open it."""
    if not hasattr(os, "memfd_create"):
        named = tempfile.NamedTemporaryFile()  # noqa: SIM115
        return named, named.name
    try:
        file = _memory_file() if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    except OSError:  # Every temporary folder is full or read-only, which need not stop a run.
        file = _memory_file()
    return file, f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _memory_file() -> IO[bytes]:
    return open(os.memfd_create("tickwise"), "r+b")


def open_scratch(path: str) -> IO[bytes]:
    """On Windows, a temporary file opens only to those who agree to its deletion."""
    return open(os.open(path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0)), "r+b", buffering=0)


class Progress(ctypes.Structure):
    """How far the worker has come. Only it writes here."""

    _fields_ = [(name, ctypes.c_int64) for name in ("reports", "rows", "saves", "totals_slot")]


class Snapshot:
    """Room for a copy of a learner's arrays. Only the start of each is in use, as its shape says."""

    def __init__(self, layout: Layout, parts: list[Array]) -> None:
        self.bytes = dict(zip(layout, parts, strict=True))
        self._types = {
            name: np.lib.format.descr_to_dtype(ast.literal_eval(t)) for name, (t, _) in layout.items()
        }

    def arrays(self, shapes: dict[str, Any]) -> dict[str, Array]:
        return {
            name: np.ndarray(shape, self._types[name], self.bytes[name].data)
            for name, shape in shapes.items()
        }


class Shared:
    """`layouts` are those of the snapshots: one of the newest learner, and two that the best takes in turn.

    The worker's totals take turns in two slots too, so that one is whole whenever it may die.
    """

    def __init__(self, file: IO[bytes], spec: Spec, layouts: list[Layout], create: bool) -> None:
        sizes = [
            ctypes.sizeof(Progress),
            ctypes.sizeof(Mailbox),
            ctypes.sizeof(ctypes.c_double),
            2 * TOTALS.itemsize,
        ]
        sizes.append(Journal.bytes_for(spec, JOURNAL_ROWS))
        sizes += [size for layout in layouts for _, size in layout.values()]
        starts = np.cumsum([0, *(-(-size // _CACHE_LINE) * _CACHE_LINE for size in sizes)]).tolist()
        if create:
            file.truncate(starts[-1])
        memory = np.frombuffer(mmap.mmap(file.fileno(), starts[-1]), np.uint8)
        if create:
            memory[:] = 0  # Touches every page now, so that no tick does.
        else:
            memory[:: mmap.PAGESIZE].sum()
        parts = (memory[start : start + size] for start, size in zip(starts, sizes, strict=False))
        self.progress = Progress.from_buffer(next(parts).data)
        self.mailbox = Mailbox.from_buffer(next(parts).data)
        self.beat = ctypes.c_double.from_buffer(next(parts).data)
        """When a state last reached the loop."""
        self.totals = next(parts).view(TOTALS)
        self.journal = Journal(spec, next(parts))
        self.snapshots = [Snapshot(layout, [next(parts) for _ in layout]) for layout in layouts]
