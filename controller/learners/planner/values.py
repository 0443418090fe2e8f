"""The value tables. They hold the worth of heading for a state, before noise and walls have their say.

So an action's value is its own reward plus one look-up, at the place where the model says it leads.
The PLAIN table is the best policy known, and the BOLD one is followed while exploring.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.learners.planner.lattice import CORNER, Lattice, locate, node_count, read, squared_weights
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.simd import WIDTH

PLAIN, BOLD = range(2)
_RATE, _STIFFNESS = 0.7, 0.1
_MEMORIES = (4000.0, 500.0)  # In rehearsals: how long wear lasts in each table.
_PORTIONS = 64


class Values(NamedTuple):
    tables: Array  # [PLAIN or BOLD, node]
    wear: Array  # [PLAIN or BOLD, node] how much each node has been taught of late
    bases: Array  # [PLAIN or BOLD] added to every reading
    portion: Array  # [the part of `wear` that fades next]


def make_values(reserve: Reserve, lattice: Lattice) -> Values:
    shape = 2, node_count(lattice, 1)
    return Values(reserve.array(shape), reserve.array(shape), reserve.array(2), reserve.array(1, 0, np.int64))


@inlined
def worth(v: Values, table: int, spots: Array, at: int, corners: int) -> float:
    return float(v.bases[table] + read(v.tables, table, spots, at, corners))


@inlined
def score(v: Values, g: Lattice, table: int, outcomes: Array, spots: Array, at: int, q: Array) -> int:
    """Put the value of each of `outcomes` in `q`, and its spot in `spots` from `at`. Return the best."""
    best, corners = 0, outcomes.shape[1]
    for action in range(len(q)):
        locate(g, outcomes[action], spots, at)
        q[action] = worth(v, table, spots, at, corners) + outcomes[action, -1]
        at += corners * CORNER
        if q[action] > q[best]:
            best = action
    return best


@inlined
def teach(v: Values, table: int, spots: Array, at: int, corners: int, error: float) -> float:
    """Move a spot's value towards its target, and return the share of `error` that is left.

    Worn nodes move less. So the coarse grids learn first and then hold still for the fine ones.
    """
    scale, left = _RATE / squared_weights(spots, at, corners), 1.0
    for corner in range(at, at + corners * CORNER, CORNER):
        for lane in range(corner, corner + WIDTH):
            node, weight = np.uint32(spots[lane]), spots[lane + WIDTH]
            wear = v.wear[table, node] + weight
            step = scale * weight / math.sqrt(1.0 + _STIFFNESS * wear)
            v.wear[table, node] = wear
            v.tables[table, node] += step * error
            left -= step * weight
    return left


@inlined
def recover(v: Values) -> None:
    """Let the next portion of the wear fade."""
    portion, nodes = v.portion[0], v.wear.shape[1]
    v.portion[0] = (portion + 1) % _PORTIONS
    for table in (PLAIN, BOLD):
        kept = math.exp(-_PORTIONS / _MEMORIES[table])
        wear = v.wear[table, portion * nodes // _PORTIONS : (portion + 1) * nodes // _PORTIONS]
        for node in range(len(wear)):
            wear[node] = wear[node] * kept + 1e-30  # The last term keeps denormals out.
