"""A recording as a table, with a line for each state."""

import csv
from typing import Any, TextIO

import numpy as np

from controller.display.units import spreadsheet_text
from controller.numerics.memory import Array
from controller.runtime.journal import UNANSWERED, state_rows
from controller.storage.recording import Recording
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG
from protocol.spec import Spec

_FLAGS = {"terminated": TERMINATED, "truncated": TRUNCATED, "watchdog": WATCHDOG}
_COPIED = ("tick", "age", "round_trip_us", "late_us", "learned", "planned")


def header(spec: Spec) -> list[str]:
    """The plant's names where it has them. A name that is taken gains an underscore."""
    names = spec.names or [""] * (spec.dimensions + len(spec.drives))
    drives = [f"_{name or i}" for i, name in enumerate(names[spec.dimensions :])] or [""]
    first, last = ["time_s", "episode", "step"], [*_FLAGS, *_COPIED, "step_us"]
    own = [
        name or ("state" if spec.discrete else f"state_{i}")
        for i, name in enumerate(names[: spec.dimensions])
    ]
    own += [f"{column}{drive}" for column in ("applied", "chosen") for drive in drives]
    taken = {*first, "reward", *last}
    for at, name in enumerate(map(spreadsheet_text, own)):
        while name in taken:
            name += "_"
        taken.add(name)
        own[at] = name
    return [*first, *own[: spec.dimensions], "reward", *own[spec.dimensions :], *last]


def _cells(rows: Array, name: str, whole: bool, blank_flags: int) -> list[Array]:
    """A column of text for each of a field's numbers, which is blank where they are not known."""
    with np.errstate(over="ignore"):
        text = rows[name].astype(int if whole else np.float32).astype(str).reshape(len(rows), -1)
    return list(np.where(rows["flags"] & blank_flags, "", text.T))


def write_csv(recording: Recording, file: TextIO) -> None:
    spec, writer = recording.start.spec, csv.writer(file, lineterminator="\n")
    writer.writerow(header(spec))
    episode = step = 0
    for rows in filter(len, map(state_rows, recording.batches())):
        places = []
        for first, steps in zip((rows["flags"] & FIRST).tolist(), rows["steps"].tolist(), strict=True):
            episode, step = (episode + 1, 0) if first else (episode, step + steps)
            places.append((episode, step))
        columns: list[Any] = [
            rows["time"].round(6),
            *np.transpose(places),
            *_cells(rows, "state", spec.discrete, NO_STATE),
            *_cells(rows, "reward", False, NO_REWARD),
            *_cells(rows, "action", not spec.drives, FIRST | NO_ACTION),
            *_cells(rows, "chosen", not spec.drives, UNANSWERED),
            *(np.sign(rows["flags"] & bit) for bit in _FLAGS.values()),
            *(rows[name] for name in _COPIED),
            rows["step_us"].astype(float).round(2),
        ]
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
