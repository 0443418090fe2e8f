"""Recording files: a header, the learner as the run began, and then the journal's rows, each with a check."""

from __future__ import annotations

import csv
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.journal import NOT_CHOSEN, row_type
from controller.storage.checkpoint import Checkpoint, History, make_header, write_archive
from controller.storage.outputs import RECORDING_MAGIC
from protocol.errors import TickwiseError
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG

if TYPE_CHECKING:
    from controller.learners.base import Learner

MAGIC, VERSION = RECORDING_MAGIC, 1
_PREAMBLE = struct.Struct("<20sH?xQ")  # Magic, version, frozen, and the length of the checkpoint.
_BATCH = 8192


def _checks(words: Array) -> Array:
    """One word a row. Any one changed word changes it, and a row of zeros doesn't pass."""
    weights = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint32) * np.uint32(0x9E3779B1)
    return np.asarray(words @ weights + np.uint32(1), "<u4")


def start_recording(path: Path, learner: Learner, history: History, frozen: bool) -> None:
    start = io.BytesIO()
    write_archive(start, make_header(learner, history), learner.arrays(), packed=True)
    with open(path, "xb") as file:
        file.write(_PREAMBLE.pack(MAGIC, VERSION, frozen, len(start.getvalue())) + start.getvalue())


def records(rows: Array) -> bytes:
    """What to append to the file for these rows."""
    words = rows.view("<u4").reshape(len(rows), rows.itemsize // 4)
    return np.column_stack((words, _checks(words))).tobytes()


class Recording:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with open(path, "rb") as file:
            preamble = file.read(_PREAMBLE.size)
            if len(preamble) < _PREAMBLE.size or not preamble.startswith(MAGIC):
                raise TickwiseError(f"{path} is not a tickwise recording")
            _, version, self.frozen, length = _PREAMBLE.unpack(preamble)
            if version > VERSION:
                raise TickwiseError(f"{path} was written by a later tickwise; upgrade to open it")
            start = io.BytesIO(file.read(min(length, self.path.stat().st_size)))
        self.start = Checkpoint.read(start, f"the start of {path}")
        self._offset = _PREAMBLE.size + length
        self.unread_bytes = 0
        """How much followed the last whole record, once `batches` has run out."""

    def batches(self) -> Iterator[Array]:
        """The rows, up to the first that is cut or damaged."""
        dtype = row_type(self.start.spec.dimensions)
        width = dtype.itemsize // 4 + 1
        with open(self.path, "rb") as file:
            file.seek(end := self._offset)
            while True:
                data = file.read(_BATCH * width * 4)
                words = np.frombuffer(data, "<u4", len(data) // (width * 4) * width).reshape(-1, width)
                whole = int(np.append(_checks(words[:, :-1]) == words[:, -1], False).argmin())
                yield np.frombuffer(words[:whole, :-1].tobytes(), dtype)
                end += whole * width * 4
                if whole < _BATCH:
                    self.unread_bytes = self.path.stat().st_size - end
                    return

    def write_csv(self, file: TextIO) -> None:
        spec, writer = self.start.spec, csv.writer(file, lineterminator="\n")
        states = ["state"] if spec.discrete else [f"state_{i}" for i in range(spec.dimensions)]
        flags = {"terminated": TERMINATED, "truncated": TRUNCATED, "watchdog": WATCHDOG}
        copied = ("tick", "age", "round_trip_us", "late_us", "learned", "planned")
        writer.writerow(
            ["time_s", "episode", "step", *states, "reward", "applied", "chosen", *flags, *copied, "step_us"]
        )
        episode = step = 0
        for rows in self.batches():
            places = []
            for first, steps in zip((rows["flags"] & FIRST).tolist(), rows["steps"].tolist(), strict=True):
                episode, step = (episode + 1, 0) if first else (episode, step + steps)
                places.append((episode, step))
            columns: list[Any] = [rows["time"].round(6), *np.reshape(places, (-1, 2)).T]
            columns += list(rows["state"].T.astype(int if spec.discrete else str))
            columns += [
                rows["reward"].astype(str),
                np.where(rows["steps"] > 0, rows["action"].astype(str), ""),
            ]
            columns += [np.where(rows["chosen"] == NOT_CHOSEN, "", rows["chosen"].astype(str))]
            columns += [np.sign(rows["flags"] & bit) for bit in flags.values()]
            columns += [*(rows[name] for name in copied), rows["step_us"].astype(float).round(2)]
            writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
