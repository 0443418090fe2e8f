"""The value tables. They hold the worth of heading for a state, before noise and walls have their say.

So an action's value is its own reward plus one look-up, at the place where the model says it leads.
Tables 0 and 1 are greedy: one is in use, and after a new layout the other is trained until it can take
over. The OPTIMISTIC one is followed while exploring.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.planner.lattice import (
    BOX,
    CORNER,
    Lattice,
    locate,
    node_count,
    read,
    squared_weights,
)
from controller.numerics.compiling import compiled, inlined, view
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH
from protocol.spec import Spec

OPTIMISTIC, TABLES = 2, 3
_TABLE = columns(
    offset=float,  # Added to every reading.
    rollouts=int,  # How many it has learned from.
)
_PORTIONS = 64  # Update counts fade one portion at a time, so that no slice has to go through them all.
_LEAST_COUNT = 1e-30  # Keeps denormals out.


class Values(NamedTuple):
    nodes: Array  # [table, node]
    boxes: Array  # [table, dimension]; the OPTIMISTIC table's is always the newest
    tables: Array  # [table]
    risks: Array  # [action] what it is worth that it ends the episode of itself, which few actions do
    greedy: Record  # Which table is `acting`, and which is `training`. Mostly they are the same.


def make_values(reserve: Reserve, spec: Spec, lattice: Lattice) -> Values:
    per_width = 1 / np.subtract(spec.high, spec.low)
    return Values(
        nodes=reserve.array((TABLES, node_count(lattice, 1))),
        boxes=reserve.rows((TABLES, spec.dimensions), BOX, origin=spec.low, per_width=per_width),
        tables=reserve.rows(TABLES, _TABLE),
        risks=reserve.array(spec.actions),
        greedy=reserve.record(columns(acting=int, training=int)),
    )


@view
def newest_box(m: Any) -> Array:
    """That of the tables in training, and of the outcomes."""
    box: Array = m.policy.values.boxes[OPTIMISTIC]
    return box


@inlined
def worth(v: Values, table: int, spots: Array, at: int, corners: int) -> float:
    return float(v.tables[table].offset + read(v.nodes[table], spots, at, corners))


@compiled
def score(v: Values, g: Lattice, table: int, outcomes: Array, spots: Array, at: int, q: Array) -> int:
    """Put the value of each of `outcomes` in `q`, and its spot in `spots` from `at`. Return the best."""
    best, corners = 0, outcomes.shape[1]
    for action in range(len(q)):
        locate(g, v.boxes[table], outcomes[action], spots, at)
        q[action] = worth(v, table, spots, at, corners) + outcomes[action, -1] + v.risks[action]
        at += corners * CORNER
        if q[action] > q[best]:
            best = action
    return best


@inlined
def teach(m: Any, table: int, at: int, corners: int, error: float) -> float:
    """Move the value of a rollout's spot towards its target, and return the share of `error` that is left.

    Nodes move less the more they have been updated. So the coarse grids learn first, and then hold
    still for the fine ones.
    """
    tuning, spots = m.parameters.tuning, m.workspace.scratch.spots
    nodes, counts = m.policy.values.nodes[table], m.workspace.update_counts[int(table == OPTIMISTIC)]
    scale, stiffness, left = tuning.value_rate / squared_weights(spots, at, corners), tuning.stiffness, 1.0
    for corner in range(at, at + corners * CORNER, CORNER):
        for lane in range(corner, corner + WIDTH):
            node, weight = np.uint32(spots[lane]), spots[lane + WIDTH]
            count = counts[node] + weight
            step = scale * weight / math.sqrt(1.0 + stiffness * count)
            counts[node] = count
            nodes[node] += step * error
            left -= step * weight
    return float(left)


@inlined
def finish_rollout(m: Any, table: int) -> None:
    """Let the next portion of the update counts fade, and a table that has caught up take over."""
    tuning, v, progress = m.parameters.tuning, m.policy.values, m.workspace.progress
    portion, nodes = progress.rollouts % _PORTIONS, v.nodes.shape[1]
    progress.rollouts += 1
    for optimistic in range(2):
        kept = math.exp(-_PORTIONS / (tuning.optimistic_memory if optimistic else tuning.greedy_memory))
        counts = m.workspace.update_counts[
            optimistic, portion * nodes // _PORTIONS : (portion + 1) * nodes // _PORTIONS
        ]
        for node in range(len(counts)):
            counts[node] = counts[node] * kept + _LEAST_COUNT
    v.tables[table].rollouts += 1
    if v.tables[v.greedy.training].rollouts >= min(v.tables[v.greedy.acting].rollouts, tuning.handover):
        v.greedy.acting = v.greedy.training
