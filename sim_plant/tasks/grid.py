"""Grid worlds: the ADFQ poster's three, and any map. The actions move east, south, west and north."""

import random
from collections.abc import Sequence
from typing import Any

from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant.plant import NOMINAL_STEP

START, GOAL, FLAG, WALL, FLOOR = "SGF#."
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))  # (row, column), each a quarter turn clockwise from the last.
SLIP = 0.1


class Grid:
    """Reaching a goal ends the episode, and pays the number of flags collected, or 1 on a map with none.

    A state is `flags * len(cells) + cell`: `cell` counts the open cells in reading order, and bit i of
    `flags` says whether the i-th flag is held.
    """

    step_seconds = NOMINAL_STEP

    def __init__(self, name: str, rows: Sequence[str], slip: float | None = None) -> None:
        self.rows, self.slip = tuple(rows), SLIP if slip is None else slip
        if not 0 <= self.slip <= 1:
            raise UsageError(f"slip cannot be {self.slip:g}; it is a chance, from 0 to 1")
        self.cells = [(r, c) for r, row in enumerate(rows) for c, mark in enumerate(row) if mark != WALL]
        marks, index = [rows[r][c] for r, c in self.cells], {cell: i for i, cell in enumerate(self.cells)}
        self.neighbours = [
            [index.get((r + down, c + right), i) for down, right in MOVES] for (r, c), i in index.items()
        ]
        self.start = marks.index(START)
        self.goals = {i for i, mark in enumerate(marks) if mark == GOAL}
        self.flags = {i: 1 << n for n, i in enumerate(i for i, mark in enumerate(marks) if mark == FLAG)}
        states, most = len(marks) << len(self.flags), len(self.flags) or 1
        self.spec = Spec(name, len(MOVES), states=states, reward_range=(0, most), discount=0.9)
        self.random = random.Random()

    def move(self, state: int, direction: int) -> tuple[int, float, bool]:
        """The state, reward and termination that follow a move, after any slip."""
        held, cell = divmod(state, len(self.cells))
        cell = self.neighbours[cell][direction]
        held |= self.flags.get(cell, 0)
        arrived, pay = cell in self.goals, held.bit_count() if self.flags else 1
        return held * len(self.cells) + cell, float(pay * arrived), arrived

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.random.seed(seed)
        self.state = self.start
        return self.state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        direction = (action + (self.random.random() < self.slip)) % len(MOVES)
        self.state, reward, arrived = self.move(self.state, direction)
        return self.state, reward, arrived, False, {}


def _open_square(side: int, slip: float | None) -> Grid:
    rows = [START.ljust(side, FLOOR), *[FLOOR * side] * (side - 2), GOAL.rjust(side, FLOOR)]
    return Grid(f"grid{side}", rows, slip)


def grid5(slip: float | None = None) -> Grid:
    return _open_square(5, slip)


def grid10(slip: float | None = None) -> Grid:
    return _open_square(10, slip)


def mini_maze(slip: float | None = None) -> Grid:
    return Grid("mini-maze", ("S#F#G", ".....", "#...#", "F.#F#"), slip)
