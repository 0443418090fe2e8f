"""A plant's limits as walls, each with a width over which a learner is to keep clear of it."""

import math

from controller.numerics.memory import columns
from protocol.spec import Spec

WALL_SHARE = 0.2
"""The share of a limited range, at each end, over which nearing the limit has a price."""
WALL = columns(dimension="i4", side="f4", limit="f4", width="f4", declared="i4")
"""`side` is -1 for a lower limit and 1 for an upper one."""


def walls_of(spec: Spec) -> list[tuple[float, ...]]:
    """A limit on one side alone takes its width from the bounds, or else from its own size.

    Bounds with no limit get a wall just outside them, since a model has nothing to go on out there.
    """
    walls: list[tuple[float, ...]] = []
    for i, low, high in spec.limits:
        for side, limit in ((-1, low), (1, high)):
            if math.isfinite(limit) and i not in spec.wraps:
                spans = high - low, spec.high[i] - spec.low[i], abs(limit) or 1.0
                walls.append((i, side, limit, WALL_SHARE * next(filter(math.isfinite, spans)), 1))
    taken = {*(row[0] for row in spec.limits), *spec.wraps, *(setpoint for _, setpoint in spec.follows)}
    for i in sorted(set(range(spec.dimensions)) - taken):
        width = WALL_SHARE * (spec.high[i] - spec.low[i])
        if math.isfinite(width):
            walls += [(i, -1, spec.low[i] - width, width, 0), (i, 1, spec.high[i] + width, width, 0)]
    return walls
