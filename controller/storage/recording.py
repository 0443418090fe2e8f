"""Recording files: the learner as the run began, and then the journal's rows, each with a CRC.

docs/saving.md has the format.
"""

from __future__ import annotations

import contextlib
import io
import mmap
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from controller.metrics.summary import MODES
from controller.numerics.memory import Array
from controller.runtime.journal import CUT, row_type
from controller.storage import recording_version_1
from controller.storage.archive import refusing, write_archive
from controller.storage.checkpoint import Arrays, Checkpoint, make_header, members
from controller.storage.history import History, RewardId
from controller.storage.row_checks import RowChecks
from protocol.errors import TickwiseError
from protocol.messages import LAST
from protocol.text import plain

if TYPE_CHECKING:
    from controller.learners.base import Learner

MAGIC, VERSION = b"tickwise recording\n\0", 2
_PREAMBLE = struct.Struct("<20sH?xQ")  # Magic, version, version 1's "frozen", and the checkpoint's length.
_CHECK_BYTES = 4
_BATCH = 8192
_MOST_ROW_BYTES = 4096
_SEARCH_BYTES = 1 << 16  # How far past damage a record is sought at every byte, in case some are missing.


def start_recording(
    path: Path, learner: Learner, history: History, best: Arrays | None, mode: str,
    baseline: str | None = None, reward: RewardId = RewardId(),  # noqa: B008
) -> None:  # fmt: skip
    dtype, start = row_type(learner.spec), io.BytesIO()
    columns = [(name, dtype[name].base.str, dtype[name].shape) for name in dtype.names or ()]
    described = {"mode": mode, "baseline": baseline, "reward": reward, "columns": columns}
    header = make_header(learner, history) | {"recording": described}
    write_archive(start, header, members(learner.arrays(), best), packed=True)
    with open(path, "xb") as file:
        try:
            file.write(_PREAMBLE.pack(MAGIC, VERSION, False, len(start.getvalue())) + start.getvalue())
            file.flush()
        except OSError as error:
            path.unlink()
            raise TickwiseError(f"cannot record to {path}: {error.strerror}") from None


def is_recording(path: str | Path) -> bool:
    """By its first bytes. A pipe is none, since looking would use them up."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def _crc(row: bytes) -> bytes:
    return zlib.crc32(row).to_bytes(_CHECK_BYTES, "little")


def records(rows: Array) -> bytes:
    """What to append to the file for these rows."""
    checks = np.fromiter(map(zlib.crc32, rows.view(f"V{rows.itemsize}").tolist()), "<u4", len(rows))
    return np.hstack([part.view(np.uint8).reshape(len(rows), -1) for part in (rows, checks)]).tobytes()


class Recording:
    """With `episodes` or `steps`, it seems to end after that many whole episodes, or steps."""

    def __init__(self, path: str | Path, episodes: int | None = None, steps: int | None = None) -> None:
        self.path, self._episodes, self._steps = Path(path), episodes, steps
        with refusing(str(path), "recording"), open(path, "rb") as file:
            preamble = file.read(_PREAMBLE.size)
            if len(preamble) < _PREAMBLE.size or not preamble.startswith(MAGIC):
                raise TickwiseError(f"{path} is not a tickwise recording")
            _, version, frozen, length = _PREAMBLE.unpack(preamble)
            if version > VERSION:
                raise TickwiseError(f"{path} was written by a later tickwise; upgrade to open it")
            if length > self.path.stat().st_size:
                raise ValueError("it ends within its header")
            self.start = Checkpoint.parse(io.BytesIO(file.read(length)), f"the start of {path}")
            if version != self.start.version:
                raise ValueError("its two version numbers differ")
            self._describe(frozen)
        self._offset = _PREAMBLE.size + length
        self.damaged_records = self.unread_bytes = 0
        """How many were skipped, and how much followed the last whole one, once `batches` has run out."""

    def _describe(self, frozen: bool) -> None:
        self._check: Callable[[bytes], bytes | None] = _crc
        self._stored: np.dtype[Any]
        self.baseline: str | None = None
        self.reward = RewardId()
        """What gave the rows their rewards."""
        if self.start.version == 1:
            self._stored, self._check = (
                recording_version_1.row_type(self.start.spec),
                recording_version_1.check,
            )
            self.mode = "frozen" if frozen else "resumed" if self.start.history.ticks else "learning"
        else:
            described = self.start.archive.header["recording"]
            self._stored = np.dtype(
                [(name, kind, tuple(shape)) for name, kind, shape in described["columns"]]
            )
            self.mode = described["mode"]
            self.baseline = plain(described["baseline"][:200]) if described["baseline"] else None
            self.reward = RewardId.from_json(described["reward"])
        if self.mode not in MODES or self._stored.hasobject or self._stored.itemsize > _MOST_ROW_BYTES:
            raise ValueError("its mode or its columns are not valid")
        self._convert(b"")

    def batches(self) -> Iterator[Array]:
        """Every row that is whole, checked, in the journal's present layout."""
        checks, episodes, steps = RowChecks(self.start.spec), self._episodes, self._steps
        for content in self._whole_rows():
            with refusing(str(self.path), "recording"):
                rows = checks.passed(self._convert(content), self.damaged_records)
            whole = (rows["flags"] & LAST > 0) & (rows["flags"] & CUT == 0)
            left, counts = (episodes, whole) if episodes else (steps, rows["steps"])
            if left and (totals := np.cumsum(counts, dtype=np.int64))[-1] >= left:
                yield rows[: totals.searchsorted(left) + 1]
                return
            yield rows
            episodes, steps = episodes and episodes - int(whole.sum()), steps and steps - int(counts.sum())

    def _convert(self, content: bytes) -> Array:
        """Columns are matched by name, and those that this release doesn't know are left out."""
        stored = np.frombuffer(content, self._stored)
        columns = {name: stored[name] for name in self._stored.names or ()}
        if self.start.version == 1:
            columns = recording_version_1.migrate(columns)
        rows = np.empty(len(stored), row_type(self.start.spec))
        for name in rows.dtype.names or ():
            if columns[name].shape != rows[name].shape or not np.can_cast(
                columns[name].dtype, rows[name].dtype
            ):
                raise ValueError(f"its column {name} has another shape or type")
            rows[name] = columns[name]
        return rows

    def _whole_rows(self) -> Iterator[bytes]:
        size = self._stored.itemsize + _CHECK_BYTES
        self.damaged_records, rows = 0, []
        with open(self.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at = whole_to = self._offset
            while at + size <= len(content):
                row = content[at : at + size - _CHECK_BYTES]
                if self._check(row) != content[at + size - _CHECK_BYTES : at + size]:
                    at += 1 if at - whole_to < _SEARCH_BYTES else size - (at - whole_to) % size
                    continue
                self.damaged_records += -((whole_to - at) // size)
                at = whole_to = at + size
                rows.append(row)
                if len(rows) == _BATCH:
                    yield b"".join(rows)
                    rows.clear()
            if rows:
                yield b"".join(rows)
            self.unread_bytes = max(len(content) - whole_to, 0)
