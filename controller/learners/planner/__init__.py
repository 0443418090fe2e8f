"""The planner: it learns a model of the plant, and practises in that between real steps."""

from typing import Any

from controller.learners.base import COMMON_SETTINGS, Learner
from controller.learners.planner import continuous, discrete
from controller.learners.settings import Setting
from controller.numerics.memory import Reserve
from dataclasses import replace


class Planner(Learner):
    name = "planner"
    uncertain = True
    SETTINGS = COMMON_SETTINGS | {
        "epsilon": replace(COMMON_SETTINGS["epsilon"], default=0.0),
        "slices": Setting(lambda spec: 4 if spec.discrete else 8, "", int, 0, 10000, live=True),
        "curiosity": Setting(1.0, "", low=0, live=True),
        "successors": Setting(8, "", int, 1, 1024),
        "capacity": Setting(lambda spec: min(max(16, 32 * spec.dimensions - 24), 192), "", int, 1, 1024),
        "length_scale": Setting(lambda spec: min(max(0.1 * spec.dimensions, 0.15), 0.5), "", low=0.01, high=100),
        "resolution": Setting(lambda spec: max(round(128 / spec.dimensions**1.15), 8), "", int, 4, 1024),
        "kept_steps": Setting(4096, "", int, 16, 1000000),
        "horizon": Setting(48, "", int, 1, 1000),
    }

    def build(self, reserve: Reserve) -> Any:
        self.slices = self.settings["slices"]
        return (discrete if self.spec.discrete else continuous).build(reserve, self.spec, self.settings, self.seed)

    def compiled_parts(self) -> dict[str, Any]:
        return {name: getattr(discrete if self.spec.discrete else continuous, name) for name in ("evaluate", "embolden", "update", "plan", "foresee")}
