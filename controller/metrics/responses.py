"""A control engineer's figures, from the sensors' readings: step responses, effort and limit hits."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from protocol.spec import Spec

RISE = 0.1, 0.9
"""The rise time runs between these shares of a step."""
LEAST_STEP = 0.1
"""A smaller share of the setpoint's range is too near the noise to show a rise or an overshoot."""
LEAST_HOLD = 10
"""A setpoint that is held for fewer states is moving, and is no step."""
SETTLED = 0.2
"""The share at the end of a held setpoint in which the error counts as settled."""
AT_LIMIT, CLEAR_OF_LIMIT = 0.005, 0.03
"""In ranges: how near to a limit is a hit, since an end stop reads as the limit, and how far is clear."""


class LimitHits:
    """Counts how often a reading comes to one of its limits."""

    def __init__(self, spec: Spec) -> None:
        self._limits = [
            (
                i,
                side,
                limit,
                next(filter(math.isfinite, (high - low, spec.high[i] - spec.low[i], abs(limit)))),
            )
            for i, low, high in spec.limits
            for side, limit in ((-1, low), (1, high))
            if math.isfinite(limit)
        ]
        self._at, self._count = [False] * len(self._limits), 0

    def add(self, states: Array, first: bool) -> None:
        """An episode that begins at a limit, as a tank begins empty, has not hit it."""
        for k, (i, side, limit, span) in enumerate(self._limits):
            room = side * (limit - states[:, i].astype(float))
            near = room <= AT_LIMIT * span
            at = np.append(near[0] if first else self._at[k], near[near | (room > CLEAR_OF_LIMIT * span)])
            self._at[k], self._count = at[-1], self._count + int(np.count_nonzero(at[1:] & ~at[:-1]))

    def take(self) -> int:
        """Those since the last time."""
        count, self._count = self._count, 0
        return count


def errors(spec: Spec, states: Array, reading: int, setpoint: int) -> Array:
    """The setpoint less its reading, the short way round if that wraps."""
    error: Array = states[:, setpoint].astype(float) - states[:, reading]
    period = spec.high[reading] - spec.low[reading]
    return (error + period / 2) % period - period / 2 if reading in spec.wraps else error


def setpoint_range(spec: Spec, states: Array, reading: int, setpoint: int) -> float:
    """As declared, or else what it and its reading covered."""
    declared = spec.high[setpoint] - spec.low[setpoint]
    return declared if declared < math.inf else float(np.ptp(states[:, [reading, setpoint]])) or 1.0


def _crossing(steps: Array, progress: Array, share: float) -> float:
    """When `progress`, which starts at 0, first reaches `share`."""
    at = int((progress >= share).argmax())
    return float(np.interp(share, progress[at - 1 : at + 1], steps[at - 1 : at + 1]))


def _loop_figures(
    spec: Spec, episodes: Sequence[tuple[Array, Array]], reading: int, aim: int
) -> dict[str, Any]:
    every, settled, rises, overshoots = [], [], [], []
    span = setpoint_range(spec, np.concatenate([rows["state"] for _, rows in episodes]), reading, aim)
    for steps, rows in episodes:
        every.append(error := errors(spec, rows["state"], reading, aim))
        starts = np.flatnonzero(np.diff(rows["state"][:, aim])) + 1
        held = [at for at in np.split(np.arange(len(rows)), starts) if len(at) >= LEAST_HOLD]
        for at in held or [np.arange(len(rows))]:
            settled.append(np.abs(error[at[-math.ceil(SETTLED * len(at)) :]]).mean())
        for at in held:
            if abs(error[at[0]]) > LEAST_STEP * span:
                progress = 1 - error[at] / error[at[0]]
                overshoots.append(max(progress.max() - 1, 0.0))
                if progress.max() >= RISE[1]:
                    rises.append(
                        _crossing(steps[at], progress, RISE[1]) - _crossing(steps[at], progress, RISE[0])
                    )
    return {
        "error": float(np.abs(np.concatenate(every)).mean()),
        "settled_error": fmean(settled),
        "responses": len(overshoots),
        "risen": len(rises),
        "rise_steps": fmean(rises) if rises else None,
        "overshoot": fmean(overshoots) if overshoots else None,
    }


def figures(spec: Spec, episodes: Sequence[tuple[Array, Array]]) -> dict[str, Any]:
    """Each episode is its states' steps since its start, and their rows."""
    episodes = [(steps, rows) for steps, rows in episodes if len(rows) > 2]
    if not episodes:
        return {"loops": [], "drives": []}
    applied = [rows["action"][1:].astype(float) for _, rows in episodes]
    drives, moves = np.concatenate(applied), np.concatenate([np.diff(part, axis=0) for part in applied])
    return {
        "loops": [_loop_figures(spec, episodes, *pair) for pair in spec.follows],
        "drives": [
            {"effort": math.sqrt(np.square(drives[:, i]).mean()), "travel": float(np.abs(moves[:, i]).mean())}
            for i in range(len(spec.drives))
        ],
    }
