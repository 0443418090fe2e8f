"""Finds the plant's end stops during a round of fitting, and what a stop does to the other dimensions."""

import math
from typing import NamedTuple

from controller.learners.base import Memory
from controller.learners.planner.experience import change, spread
from controller.learners.screen import RANGE
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve
from protocol.spec import Spec


class Walls(NamedTuple):
    moves: Array  # [action, dimension] the steps that moved, and ended clear of its extremes
    tries: Array  # [action] all steps
    found: Array  # [dimension] the range between them
    guessed: Array  # [dimension] the range of the ends that were not read, in the last round
    products: Array  # [dimension, whether it is the high wall, other dimension] Σ free × real, over the stops
    squares: Array  # Σ free²


def make_walls(reserve: Reserve, spec: Spec) -> Walls:
    n = spec.dimensions
    return Walls(
        moves=reserve.array((spec.actions, n)),
        tries=reserve.array(spec.actions),
        found=reserve.rows(n, RANGE, low=-math.inf, high=math.inf),
        guessed=reserve.rows(n, RANGE, low=math.inf, high=-math.inf),
        products=reserve.array((n, 2, n)),
        squares=reserve.array((n, 2, n)),
    )


@inlined
def note_move(m: Memory, walls: Walls, row: int) -> None:
    e, action = m.experience, m.experience.steps[row].action
    walls.tries[action] += 1.0
    for i in range(len(e.extremes)):
        inside = e.extremes[i].low < e.next_states[row, i] < e.extremes[i].high
        walls.moves[action, i] += inside and change(m, row, i) != 0.0


@inlined
def find_walls(m: Memory, walls: Walls) -> None:
    """A wall is an extreme on which steps keep ending, in a dimension that isn't just a switch.

    It is none if the plant may have gone past it as an episode ended, with a state that was not read.
    """
    tuning = m.parameters.tuning
    for i in range(len(walls.found)):
        bounds, seen, near = m.parameters.bounds[i], m.experience.extremes[i], tuning.at_bound * spread(m, i)
        moves = not bounds.period
        for action in range(len(walls.tries)):
            moves &= walls.moves[action, i] >= tuning.least_free_share * walls.tries[action]
        low = seen.low_touches >= (1 if abs(seen.low - bounds.low) < near else tuning.wall_touches)
        high = seen.high_touches >= (1 if abs(seen.high - bounds.high) < near else tuning.wall_touches)
        found, guessed = walls.found[i], walls.guessed[i]
        found.low = seen.low if moves and low and guessed.low >= seen.low else -math.inf
        found.high = seen.high if moves and high and guessed.high <= seen.high else math.inf
        guessed.low, guessed.high = math.inf, -math.inf


@inlined
def note_guess(walls: Walls, end: Array) -> None:
    for i in range(len(end)):
        guessed = walls.guessed[i]
        guessed.low, guessed.high = min(guessed.low, end[i]), max(guessed.high, end[i])


@inlined
def note_impact(walls: Walls, real: Array, free: Array) -> bool:
    """Whether a step ended at a wall. If so, compare where it did end with `free`, where it would have."""
    hit, found = False, walls.found
    for i in range(len(real)):
        if real[i] == found[i].low or real[i] == found[i].high:
            hit, side = True, int(real[i] == found[i].high)
            for j in range(len(real)):
                if found[j].low < real[j] < found[j].high:
                    walls.products[i, side, j] += free[j] * real[j]
                    walls.squares[i, side, j] += free[j] * free[j]
    return hit


@inlined
def publish_walls(m: Memory, walls: Walls) -> None:
    """A rebound is the least-squares ratio of real to free."""
    tuning, d = m.parameters.tuning, m.policy.dynamics
    for i in range(len(d.walls)):
        d.walls[i].low, d.walls[i].high = walls.found[i].low, walls.found[i].high
        for side in range(2):
            for j in range(len(d.walls)):
                doubt = tuning.rebound_doubt * d.noise[j] ** 2
                share = (walls.products[i, side, j] + doubt) / (walls.squares[i, side, j] + doubt)
                stopped = -1.0 < share < tuning.most_rebound and not m.parameters.bounds[j].period
                d.rebounds[i, side, j] = share if stopped else 1.0
