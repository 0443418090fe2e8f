"""What the learners with one value for each state and action share."""

from typing import NamedTuple

from controller.learners.base import COMMON_SETTINGS, Learner
from controller.learners.exploration import Explorer
from controller.learners.settings import Setting
from controller.numerics.compiling import inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.simd import WIDTH
from protocol.spec import Spec

MEAN, KNOWN = range(2)

TABLE_SETTINGS = COMMON_SETTINGS | {
    "prior_mean": Setting(
        None,
        "every value at the start; auto follows the best declared reward, or else the first one seen",
        low=-1e30,
        high=1e30,
    ),
}


class Table(NamedTuple):
    """Values in the plant's own units. They are kept relative to the prior, which may be set late."""

    gains: Array  # [state * actions + action] the value less the prior mean; padded to whole lanes
    prior: Array  # [MEAN, KNOWN]
    horizon: float  # The prior mean, for each unit of the reward that sets it.
    actions: int


@inlined
def row(table: Table, state: Array) -> int:
    """The index of a state's first action."""
    return int(state[0]) * table.actions


@inlined
def value(table: Table, pair: int) -> float:
    return float(table.prior[MEAN] + table.gains[pair])


@inlined
def write_values(table: Table, ex: Explorer, state: Array) -> None:
    for action in range(table.actions):
        ex.scratch.mean[action] = value(table, row(table, state) + action)


@inlined
def has_prior(table: Table, reward: float) -> bool:
    """Whether learning can start. With no prior mean given, the first reward that isn't 0 sets it.

    A cost sets it to 0. It may be the plant's worst, and a prior that low would stop all exploring.
    """
    if not table.prior[KNOWN] and reward != 0.0:
        table.prior[MEAN], table.prior[KNOWN] = max(reward, 0.0) * table.horizon, 1.0
    return bool(table.prior[KNOWN])


class Tabular(Learner):
    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return None if spec.discrete else "keeps a table of states, so it cannot serve a continuous plant"

    @property
    def pairs(self) -> int:
        """The length of a table: states times actions, rounded up to whole lanes."""
        return -(-self.spec.states * self.spec.actions // WIDTH) * WIDTH

    def make_table(self, reserve: Reserve) -> Table:
        horizon = 1.0 if self.spec.episodic else 1 / (1 - self.settings["discount"])
        mean = self.settings["prior_mean"]
        if mean is None and self.spec.reward_range:
            mean = self.spec.reward_range[1] * horizon
        prior = reserve.array(2, (mean or 0.0, mean is not None))
        return Table(reserve.array(self.pairs), prior, horizon, self.spec.actions)
