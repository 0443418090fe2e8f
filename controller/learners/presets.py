"""The papers' settings: the only thing that depends on a task's name.

Where a paper leaves a setting out, docs/results.md says how it was chosen.
"""

import math
from typing import Any

from protocol.spec import Spec

# Xia and Zhao give each length scale as a variance in the state's own units.
_MOUNTAIN_CAR = {"discount": 0.99, "epsilon": 0.6, "epsilon_decay": 0.96}
_PUDDLE_WORLD = _MOUNTAIN_CAR | {"discount": 0.98}
_GAUSSIAN_PROCESS: dict[str, Any] = {"threshold": 1e-3, "noise": 0.02, "drift": 0.0, "prior_mean": 0.0}

_POSTER = {"discount": 0.9, "epsilon": 0.1, "epsilon_decay": 1.0, "reward_unit": 1.0}
_POSTER_PRIORS = {"loop": 5.0, "grid5": 0.5, "grid10": 0.5, "mini-maze": 1.5}
_POSTER_LEARNERS: dict[str, dict[str, Any]] = {
    "adfq": {},
    "adfq-numeric": {},
    "ktd-q": {},
    "q-learning": {"rate": 0.8, "temperature": 0.003},
}

_PAPER: dict[tuple[str, str], dict[str, Any]] = {
    ("bayesian-sarsa", "mountain-car"): _MOUNTAIN_CAR
    | _GAUSSIAN_PROCESS
    | {"length_scale": (math.sqrt(0.1) / 1.7, math.sqrt(0.007) / 0.14)},
    ("bayesian-sarsa", "puddle-world"): _PUDDLE_WORLD | _GAUSSIAN_PROCESS | {"length_scale": math.sqrt(0.05)},
    ("lspi", "mountain-car"): _MOUNTAIN_CAR | {"centres": (7, 5)},
    ("lspi", "puddle-world"): _PUDDLE_WORLD | {"centres": (9, 9)},
}
PRESETS = _PAPER | {
    (learner, task): _POSTER | own | {"prior_mean": prior}
    for learner, own in _POSTER_LEARNERS.items()
    for task, prior in _POSTER_PRIORS.items()
}

# A task's state count, dimensions and actions. A plant that only shares its name gets no preset.
_SHAPES = {
    "mountain-car": (0, 2, 3),
    "puddle-world": (0, 2, 4),
    "loop": (9, 1, 2),
    "grid5": (25, 1, 4),
    "grid10": (100, 1, 4),
    "mini-maze": (112, 1, 4),
}


def preset(learner: str, spec: Spec) -> dict[str, Any]:
    if _SHAPES.get(spec.name) != (spec.states, spec.dimensions, spec.actions):
        return {}
    return PRESETS.get((learner, spec.name), {})
