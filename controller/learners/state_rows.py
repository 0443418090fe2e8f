"""Gives each discrete state a row when it is first acted in, so that only the rows in use need saving."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from controller.learners.restoring import Arrays, require, within
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Record, Reserve, columns


class StateRows(NamedTuple):
    """It lies at `policy.rows`. Tables end with a spare row, which stands for every state that has none."""

    used: Record  # How many `rows`
    states: Array  # [row]
    scratch: Array  # [state] its row


def make_rows(reserve: Reserve, states: int) -> StateRows:
    used = reserve.record(columns(rows=int))
    return StateRows(used, reserve.array(states, 0, np.int32), reserve.array(states, states, np.int32))


@inlined
def row_of(rows: StateRows, state: Array) -> int:
    return int(rows.scratch[int(state[0])])


@inlined
def claim_row(rows: StateRows, state: Array) -> int:
    """The state's own row, which is the next free one if it had none."""
    if row_of(rows, state) == len(rows.states):
        rows.scratch[int(state[0])], rows.states[rows.used.rows] = rows.used.rows, int(state[0])
        rows.used.rows += 1
    return row_of(rows, state)


def rows_in_use(arrays: Arrays, tables: Iterable[str]) -> dict[str, int]:
    return dict.fromkeys(["policy.rows.states", *tables], int(arrays["policy.rows.used"]["rows"][0]))


def check_rows(rows: StateRows, arrays: Arrays) -> None:
    states = arrays["policy.rows.states"]
    require(within(states, 0, len(rows.states)), "policy.rows.states")
    require(len(np.unique(states)) == len(states), "policy.rows.states", "a state twice")


def index_rows(rows: StateRows) -> None:
    """Work out each state's row from each row's state."""
    rows.scratch[:] = len(rows.states)
    rows.scratch[rows.states[: rows.used.rows]] = np.arange(rows.used.rows)
