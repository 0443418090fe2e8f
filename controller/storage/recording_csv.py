"""A recording as a table, with a line for each state."""

import csv
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from controller.display.names import distinct, given_names
from controller.display.units import spreadsheet_text
from controller.numerics.memory import Array
from controller.runtime.journal import (
    BY_BASELINE,
    FROZEN,
    STATELESS,
    STEERED,
    UNANSWERED,
    commands_in,
    state_rows,
)
from controller.storage.recording import Recording
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG
from protocol.spec import Spec

_FLAGS = {"terminated": TERMINATED, "truncated": TRUNCATED, "watchdog": WATCHDOG}
_MARKS = {"by_baseline": BY_BASELINE, "frozen": FROZEN, "steered": STEERED}
_COPIED = ("tick", "age", "round_trip_us", "late_us", "learned", "planned")


def header(spec: Spec) -> list[str]:
    """The plant's names where it has them. A name that is taken gains an underscore."""
    names = spec.names[spec.dimensions :] or [""] * len(spec.drives)
    drives = [f"_{name or i}" for i, name in enumerate(names)] or [""]
    first, last = ["time_s", "episode", "step"], [*_FLAGS, *_COPIED, "step_us", *_MARKS, "commands"]
    own = given_names(spec)[: spec.dimensions]
    own += [f"{column}{drive}" for column in ("applied", "chosen") for drive in drives]
    own = distinct(map(spreadsheet_text, own), [*first, "reward", *last])
    return [*first, *own[: spec.dimensions], "reward", *own[spec.dimensions :], *last]


def _cells(rows: Array, name: str, whole: bool, blank_flags: int) -> list[Array]:
    """A column of text for each of a field's numbers, which is blank where they are not known."""
    with np.errstate(over="ignore"):
        text = rows[name].astype(int if whole else np.float32).astype(str).reshape(len(rows), -1)
    return list(np.where(rows["flags"] & blank_flags, "", text.T))


def _with_commands(recording: Recording) -> Iterator[tuple[Array, Array]]:
    """Each batch's states, and for each of those the commands that came since the one before."""
    texts: dict[int, list[str]] = {}  # By the number of the state, in the batch, that follows them.
    for rows in recording.batches():
        following = np.cumsum(rows["flags"] & STATELESS == 0)[rows["command"] > 0].tolist()
        for at, (_, text) in zip(following, commands_in(rows, recording.start.spec), strict=True):
            texts.setdefault(at, []).append(text)
        if len(states := state_rows(rows)):
            cells = np.full(len(states) + 1, "", object)
            for at, own in texts.items():
                cells[at] = spreadsheet_text("; ".join(own))
            texts = {0: texts.get(len(states), [])}
            yield states, cells[:-1]


def write_csv(recording: Recording, file: TextIO) -> None:
    spec, writer = recording.start.spec, csv.writer(file, lineterminator="\n")
    writer.writerow(header(spec))
    episode = step = 0
    for rows, commands in _with_commands(recording):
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
            *(np.sign(rows["flags"] & bit) for bit in _MARKS.values()),
            commands,
        ]
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
