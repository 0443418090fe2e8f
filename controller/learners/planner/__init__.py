"""The planner: it learns a model of the plant, and practises in it between real steps.

`discrete` and `continuous` are its two forms. docs/planner.md says how the rest fit together.
"""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from controller.learners.base import Memory
from controller.learners.choosing import COMMON_SETTINGS, Chooser
from controller.learners.planner import continuous, continuous_memory, discrete, discrete_memory
from controller.learners.planner.rescoring import relearn
from controller.learners.restoring import Arrays
from controller.learners.settings import Setting
from controller.numerics.memory import Array, Reserve, as_row
from protocol.spec import Spec

_PARTS = ("evaluate", "add_optimism", "predict_state", "write_deviations", "update", "plan")


def _discount(spec: Spec) -> Any:
    return 0.999 if spec.discrete and spec.discount is None else COMMON_SETTINGS["discount"].default(spec)


def _slices(spec: Spec) -> int:
    return 8 if spec.dimensions <= 2 else 12


def _horizon(spec: Spec) -> int:
    """A slice cannot be interrupted, and each dimension makes a step of it longer."""
    return min(48, 384 // spec.dimensions)


class Planner(Chooser):
    name = "planner"
    uncertain = wary = takes_baseline = True
    ADDED_COLUMNS = ("experience.optimism.watched",)
    SETTINGS = COMMON_SETTINGS | {
        "discount": replace(
            COMMON_SETTINGS["discount"],
            default=_discount,
            help="γ; the plant's suggestion, or else 0.99, and 0.999 for discrete states",
        ),
        "epsilon": replace(COMMON_SETTINGS["epsilon"], default=0.0),
        "curiosity": Setting(1.0, "multiplies how long it explores; 0 turns optimism off", low=0, live=True),
        "slices": Setting(_slices, "how many slices of planning a tick may take", int, 1, 10_000, live=True),
        "successors": Setting(8, "discrete: the most next states kept for a state and action", int, 1, 1024),
        "kept_steps": Setting(4096, "continuous: how many real steps the model is fitted to", int, 16, 10**6),
        "detail_points": Setting(
            lambda spec: min(max(32 * spec.dimensions - 24, 16), 192),
            "continuous: the most dictionary points for the model's detail",
            int,
            1,
            1024,
        ),
        "length_scale": Setting(
            lambda spec: min(max(spec.dimensions / 10, 0.15), 0.35),
            "continuous: the reach of that detail, as a share of the range that the plant covers",
            low=0.01,
            high=100,
        ),
        "resolution": Setting(
            lambda spec: max(round(128 / spec.dimensions**1.15), 8),
            "continuous: cells along each axis of the finest value grid",
            int,
            4,
            1024,
        ),
        "horizon": Setting(_horizon, "continuous: imagined steps in one slice of planning", int, 1, 1000),
    }

    @property
    def _layout(self) -> ModuleType:
        return discrete_memory if self.spec.discrete else continuous_memory

    def build(self, reserve: Reserve) -> Memory:
        self.slices = self.settings["slices"]
        return Memory(*self._layout.build(reserve, self.spec, self.settings, self.seed))

    def compiled_parts(self) -> dict[str, Any]:
        return {name: getattr(discrete if self.spec.discrete else continuous, name) for name in _PARTS}

    def in_use(self, arrays: Arrays) -> dict[str, int]:
        return dict(self._layout.in_use(arrays))

    def check(self, arrays: Arrays) -> None:
        super().check(arrays)
        self._layout.check(self.memory, arrays)

    def check_workspace(self, arrays: Arrays) -> None:
        super().check_workspace(arrays)
        self._layout.check_workspace(self.memory, arrays)

    def rebuild_scratch(self) -> None:
        if self.spec.discrete:
            discrete_memory.rebuild_scratch(self.memory)

    def rebuild_workspace(self) -> None:
        if not self.spec.discrete:
            continuous_memory.rebuild_workspace(self.memory)

    def note_watched(self) -> None:
        if not self.spec.discrete:  # A discrete one never prefers an action that it has not seen taken.
            as_row(self.memory.experience.optimism)["watched"] += 1

    def stop_exploring(self) -> None:
        """Leave all its planning to the greedy table."""
        if not self.spec.discrete:
            self.memory.experience.optimism.level = self.memory.policy.exploring.now = 0

    def rescore(self, reward: Callable[[Any, Any, Any], float]) -> None:
        if self.spec.discrete:  # It counts how often an action ends an episode, but not in which state.
            super().rescore(reward)
        relearn(self, new := Planner(self.spec, self.settings, self.seed), reward)
        self._take(new.whole_arrays())

    def predict(self, states: Array, drives: Array, start: int) -> Array:
        path = np.array(states[start:], float)
        for step, action in enumerate(drives[start + 1 :]):
            self.greedy(path[step], [action])
            path[step + 1] = self._io.landing[0] if self.spec.discrete else self._io.landing
        return path[1:]

    @property
    def changes(self) -> int:
        return 0 if self.spec.discrete else int(self.memory.experience.counts["changes"])

    @property
    def dictionary_size(self) -> int | None:
        """Of the model in use."""
        return None if self.spec.discrete else int(self.memory.policy.dynamics.used["points"])

    @property
    def dictionary_capacity(self) -> int | None:
        return None if self.spec.discrete else int(self.memory.workspace.fit.dictionary.capacity)
