"""Q-learning (Watkins 1989), with a step size that falls as a state and action are revisited."""

from typing import Any, NamedTuple

import numpy as np

from controller.learners.base import Memory, Nothing
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer
from controller.learners.settings import Setting
from controller.learners.state_rows import claim_row, row_of
from controller.learners.tabular import TABLE_SETTINGS, Tabular, evaluate, has_prior, value
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve


class Parameters(NamedTuple):
    rate: float
    rate_halving: float


class Experience(NamedTuple):
    visits: Array  # [row, action]


@inlined
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """Q(s, a) += α (r + γ max Q(s', b) - Q(s, a))."""
    table, visits = m.policy, m.experience.visits
    if not has_prior(table, t.reward):
        return
    row, next_row = claim_row(table.rows, t.state), row_of(table.rows, t.next_state)
    best = value(table, next_row, 0)
    for action in range(1, visits.shape[1]):
        best = max(best, value(table, next_row, action))
    rate = m.parameters.rate / (1.0 + visits[row, t.action] / m.parameters.rate_halving)
    table.offsets[row, t.action] += rate * (t.reward + t.discount * best - value(table, row, t.action))
    visits[row, t.action] += 1


class QLearning(Tabular):
    name = "q-learning"
    SETTINGS = TABLE_SETTINGS | {
        "rate": Setting(0.5, "α, the step size at the first visit", low=1e-9, high=1, live=True),
        "rate_halving": Setting(100, "the visits after which α has halved", low=1e-3, live=True),
    }
    BY_ROW = ("experience.visits",)

    def build(self, reserve: Reserve) -> Memory:
        parameters = Parameters(self.settings["rate"], self.settings["rate_halving"])
        experience = Experience(reserve.array(self.table_shape, 0, np.int64))
        return Memory(parameters, experience, self.make_table(reserve), Nothing())

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}
