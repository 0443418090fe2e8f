"""A summary's `signals`, `predictions` and `control`, checked against its plant."""

import math
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from protocol.spec import Spec

LOOP_FIGURES = ("error", "settled_error", "rise_steps", "overshoot", "responses", "risen")
DRIVE_FIGURES = ("effort", "travel")


class Trace:
    """One episode. `states` is [dimension, state], and `applied` [drive, state]: what led to each."""

    def __init__(self, trace: dict[str, Any], spec: Spec) -> None:
        self.episode, self.total = int(trace["episode"]), float(trace["return"] or 0)
        self.steps = np.array(trace["steps"], int).reshape(-1)
        self.states = np.array(trace["states"], float).reshape(spec.dimensions, len(self.steps))
        self.applied = np.array(trace["applied"], float).reshape(len(spec.drives) or 1, len(self.steps))
        self.by_baseline = np.isin(np.arange(len(self.steps)), np.array(trace["by_baseline"], int))


def predicted_pieces(pieces: list[dict[str, Any]], last: Trace) -> list[tuple[int, Array]]:
    """Each piece's start among the episode's states, and the [dimension, state] that were to follow it."""
    found = [(int(p["start"]), np.array(p["states"], float).reshape(len(last.states), -1)) for p in pieces]
    if not all(0 <= start < len(last.steps) - states.shape[1] for start, states in found):
        raise ValueError("its predictions do not fit its last episode")
    return found


def control_figures(control: dict[str, Any], spec: Spec) -> dict[tuple[str, int], float]:
    """By name, and the number of the loop or drive. One that could not be measured is NaN."""
    figures = {(name, 0): float(control[name]) for name in ("episodes", "limit_hits")}
    for part, names, most in (("loops", LOOP_FIGURES, spec.follows), ("drives", DRIVE_FIGURES, spec.drives)):
        for i, entry in enumerate(control[part][: len(most)]):
            figures |= {(name, i): math.nan if entry[name] is None else float(entry[name]) for name in names}
    return figures
