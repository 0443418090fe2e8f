"""What a learner has learned, sampled for drawing, and the path that the plant last took."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from controller.numerics.memory import Array
from protocol.messages import FIRST, LAST

if TYPE_CHECKING:
    from controller.learners.base import Learner

SIDE = 40
MAX_STATES = 4096
TRAIL_ROWS = 1000


def _short(values: Any, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


class Trail:
    """The journal's newest rows."""

    def __init__(self) -> None:
        self._rows: Array | None = None

    def add(self, rows: Array) -> None:
        before = b"" if self._rows is None else self._rows.tobytes()  # Rows join faster as bytes.
        self._rows = np.frombuffer(b"".join((before, rows[-TRAIL_ROWS:].tobytes())), rows.dtype)[-TRAIL_ROWS:]

    def states(self) -> list[list[float]]:
        """Those of the last episode that ended, or else the newest."""
        if self._rows is None:
            return []
        ends = np.flatnonzero(self._rows["flags"] & LAST)
        rows = self._rows[: ends[-1] + 1] if len(ends) else self._rows[-TRAIL_ROWS // 5 :]
        starts = np.flatnonzero(rows["flags"] & FIRST)
        return list(rows["state"][starts[-1] if len(starts) else 0 :].tolist())


def maps(learner: Learner, trail: list[list[float]]) -> dict[str, Any] | None:
    """The best action, its value and that value's deviation, at each state of a lattice.

    The lattice holds every discrete state, or else the middles of cells over the first two dimensions,
    with the second changing fastest. Any other dimensions are `held` at the trail's median.
    """
    spec, held = learner.spec, []
    if spec.states > MAX_STATES or spec.drives or not (spec.bounded and learner.learns):
        return None
    if spec.discrete:
        states: Any = range(spec.states)
        shape, trajectory = [spec.states], trail
    else:
        low, high, shape = np.array(spec.low), np.array(spec.high), [SIDE] * min(spec.dimensions, 2)
        held = (np.median(trail, axis=0) if trail else (low + high) / 2)[2:].tolist()
        shares = (np.array(list(np.ndindex(*shape))) + 0.5) / SIDE
        states = [point + held for point in (low[:2] + shares * (high - low)[:2]).tolist()]
        trajectory = [_short(state[:2], 7) for state in trail]
    policy, value, deviation = [], [], []
    for state in states:
        means, deviations = learner.values(state)
        policy.append(best := int(means.argmax()))
        value.append(means[best])
        if deviations is not None:
            deviation.append(deviations[best])
    return {
        "shape": shape,
        "held": _short(held, 7),
        "policy": policy,
        "value": _short(value),
        "deviation": _short(deviation) or None,
        "trajectory": trajectory,
    }
