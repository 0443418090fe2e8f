"""What the learners with one value for each state and action share."""

from typing import Any, ClassVar, NamedTuple

from controller.learners.choosing import COMMON_SETTINGS, Chooser
from controller.learners.restoring import Arrays
from controller.learners.settings import Setting
from controller.learners.state_rows import StateRows, check_rows, index_rows, make_rows, row_of, rows_in_use
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from protocol.spec import Spec

_PRIOR = columns(
    value=float,  # Every value at the start.
    known=int,  # Whether it has been set.
    horizon=float,  # What it is to be, for each unit of the reward that sets it.
)

TABLE_SETTINGS = COMMON_SETTINGS | {
    "prior_mean": Setting(
        None,
        "every value at the start; auto follows the best declared reward, or else the first one seen",
        low=-1e30,
        high=1e30,
    ),
}


class Table(NamedTuple):
    """A table learner's policy. Values are kept relative to the prior, which may be set late."""

    rows: StateRows
    offsets: Array  # [row, action] the value less the prior's
    prior: Record


@inlined
def value(table: Table, row: int, action: int) -> float:
    return float(table.prior.value + table.offsets[row, action])


@inlined
def evaluate(parameters: Any, table: Table, state: Array, values: Array) -> None:
    row = row_of(table.rows, state)
    for action in range(len(values)):
        values[action] = value(table, row, action)


@inlined
def has_prior(table: Table, reward: float) -> bool:
    """Whether learning can start. With no prior mean given, the first reward that isn't 0 sets it.

    A cost sets it to 0. It may be the plant's worst, and a prior that low would stop all exploring.
    """
    if not table.prior.known and reward != 0.0:
        table.prior.value, table.prior.known = max(reward, 0.0) * table.prior.horizon, 1
    return bool(table.prior.known)


class Tabular(Chooser):
    BY_ROW: ClassVar[tuple[str, ...]] = ()
    """The arrays of its experience that are indexed as the table is."""

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if not spec.discrete:
            return "keeps a table of states, so it cannot serve a continuous plant"
        return super().objection(spec)

    @property
    def table_shape(self) -> tuple[int, int]:
        return self.spec.states + 1, self.spec.actions

    def make_table(self, reserve: Reserve) -> Table:
        horizon = 1.0 if self.spec.episodic else 1 / (1 - self.settings["discount"])
        mean = self.settings["prior_mean"]
        if mean is None and self.spec.reward_range:
            mean = self.spec.reward_range[1] * horizon
        prior = reserve.record(_PRIOR, value=mean or 0.0, known=mean is not None, horizon=horizon)
        offsets = reserve.array(self.table_shape)
        return Table(make_rows(reserve, self.spec.states), offsets, prior)

    def in_use(self, arrays: Arrays) -> dict[str, int]:
        return rows_in_use(arrays, ["policy.offsets", *self.BY_ROW])

    def check(self, arrays: Arrays) -> None:
        super().check(arrays)
        check_rows(self.memory.policy.rows, arrays)

    def rebuild_scratch(self) -> None:
        index_rows(self.memory.policy.rows)
