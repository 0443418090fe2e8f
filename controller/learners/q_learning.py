"""Q-learning (Watkins 1989), with a step size that falls as a state and action are revisited."""

from typing import Any, NamedTuple

from controller.learners.entry import Transition
from controller.learners.exploration import Explorer
from controller.learners.settings import Setting
from controller.learners.tabular import TABLE_SETTINGS, Table, Tabular, has_prior, row, value, write_values
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve


class Memory(NamedTuple):
    table: Table
    visits: Array
    rate: float
    rate_halving: float


@inlined
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    write_values(m.table, ex, state)


@inlined
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    if not has_prior(m.table, t.reward):
        return
    pair, following = row(m.table, t.state) + t.action, row(m.table, t.next_state)
    best = value(m.table, following)
    for action in range(1, m.table.actions):
        best = max(best, value(m.table, following + action))
    rate = m.rate / (1.0 + m.visits[pair] / m.rate_halving)
    m.table.gains[pair] += rate * (t.reward + t.discount * best - value(m.table, pair))
    m.visits[pair] += 1


class QLearning(Tabular):
    name = "q-learning"
    SETTINGS = TABLE_SETTINGS | {
        "rate": Setting(0.5, "α, the step size at the first visit", low=1e-9, high=1, live=True),
        "rate_halving": Setting(100, "the visits after which α has halved", low=1e-3, live=True),
    }
    memory: Memory

    def build(self, reserve: Reserve) -> Memory:
        settings = self.settings
        return Memory(
            self.make_table(reserve), reserve.array(self.pairs), settings["rate"], settings["rate_halving"]
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}
