"""KTD-Q (Geist and Pietquin 2010): an unscented Kalman filter over the whole table of values.

The reward is an observation of Q(s, a) - γ max Q(s', b). The covariance is kept as its Cholesky
factor L, in reward units, whose columns are the sigma points' offsets. A step reads a few rows of
L, and then downdates it in one pass.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.settings import Setting
from controller.learners.tabular import TABLE_SETTINGS, Table, Tabular, has_prior, row, value, write_values
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.simd import WIDTH, fma, load, splat, store

_NEGLIGIBLE = 1e-60  # A column with so small a part in a step is skipped, since denormals are slow.


class Scratch(NamedTuple):
    """The rewards predicted by the two sigma points on column j are `middle[j] ± reach * slope[j]`."""

    middle: Array
    slope: Array
    gain: Array  # L · slope: the covariance of the values with the reward
    next_values: Array


class Memory(NamedTuple):
    table: Table
    factor: Array  # [j, i] is L's element in row i of column j
    kappa: float
    noise: float
    drift: float
    scratch: Scratch


@compiled
def evaluate(m: Memory, ex: Explorer, state: Array, with_deviation: bool) -> None:
    write_values(m.table, ex, state)
    if with_deviation:
        for action in range(m.table.actions):
            pair, variance = row(m.table, state) + action, 0.0
            for j in range(pair + 1):
                variance += m.factor[j, pair] ** 2
            ex.scratch.deviation[action] = math.sqrt(variance) * reward_unit(ex)


@inlined
def _add_drift(m: Memory, pair: int) -> None:
    """Process noise on the one value that is visited: Givens rotations fold it into the factor."""
    rest, size = m.scratch.gain, len(m.scratch.gain)
    for i in range(size):
        rest[i] = math.sqrt(m.drift) if i == pair else 0.0
    for j in range(pair, len(m.factor)):
        if abs(rest[j]) > _NEGLIGIBLE:
            length = math.sqrt(m.factor[j, j] ** 2 + rest[j] ** 2)
            cosine, sine = splat(m.factor[j, j] / length), splat(rest[j] / length)
            for at in range(j - j % WIDTH, size, WIDTH):
                column, left = load(m.factor, j * size + at), load(rest, at)
                store(m.factor, j * size + at, fma(left, sine, column * cosine))
                store(rest, at, left * cosine - column * sine)
        rest[j] = 0.0


@inlined
def _predict(m: Memory, t: Transition, j: int, offset: float) -> float:
    """The reward at the sigma point `offset` along column j, less Q(s, a) at the mean."""
    following, best = row(m.table, t.next_state), -math.inf
    for b in range(m.table.actions):
        best = max(best, m.scratch.next_values[b] + offset * m.factor[j, following + b])
    return float(offset * m.factor[j, row(m.table, t.state) + t.action] - t.discount * best)


@inlined
def _transform(m: Memory, t: Transition) -> tuple[float, float]:
    """The unscented transform: the mean of `_predict`, and the variance that the slopes don't explain."""
    s, n = m.scratch, len(m.factor)
    reach, centre = math.sqrt(n + m.kappa), _predict(m, t, 0, 0.0)
    mean = m.kappa * centre
    for j in range(n):
        above, below = _predict(m, t, j, reach), _predict(m, t, j, -reach)
        s.middle[j], s.slope[j] = 0.5 * (above + below), 0.5 * (above - below) / reach
        mean += s.middle[j]
    mean /= n + m.kappa
    unexplained = m.kappa * (centre - mean) ** 2
    for j in range(n):
        unexplained += (s.middle[j] - mean) ** 2
    return mean, unexplained / (n + m.kappa)


@inlined
def _downdate(m: Memory, spread: float) -> float:
    """Carlson's update, to the Cholesky factor of P - gain gainᵀ / S. Fills `gain`, and returns S.

    S, the variance of the predicted reward, starts as `spread` and gains each squared slope in turn.
    No difference of variances is ever taken, so rounding cannot make one negative.
    """
    s, size = m.scratch, len(m.scratch.gain)
    for at in range(0, size, WIDTH):
        store(s.gain, at, splat(0.0))
    for j in range(len(m.factor) - 1, -1, -1):
        if abs(s.slope[j]) < _NEGLIGIBLE:
            continue
        wider = spread + s.slope[j] ** 2
        keep, mix = splat(math.sqrt(spread / wider)), splat(-s.slope[j] / math.sqrt(spread * wider))
        for at in range(j - j % WIDTH, size, WIDTH):
            column, gain = load(m.factor, j * size + at), load(s.gain, at)
            store(m.factor, j * size + at, fma(gain, mix, column * keep))
            store(s.gain, at, fma(column, splat(s.slope[j]), gain))
        spread = wider
    return spread


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    if not has_prior(m.table, t.reward):
        return
    s, unit = m.scratch, reward_unit(ex)
    for b in range(m.table.actions):
        s.next_values[b] = value(m.table, row(m.table, t.next_state) + b) / unit
    if m.drift:
        _add_drift(m, row(m.table, t.state) + t.action)
    predicted, unexplained = _transform(m, t)
    surprise = t.reward - value(m.table, row(m.table, t.state) + t.action) - predicted * unit
    step = surprise / _downdate(m, unexplained + m.noise)
    for i in range(len(s.gain)):
        m.table.gains[i] += step * s.gain[i]


class KtdQ(Tabular):
    name = "ktd-q"
    uncertain = True
    # A broad prior swamps the max: sigma points lie √n deviations out, far past the gaps between values.
    SETTINGS = TABLE_SETTINGS | {
        "prior_variance": Setting(
            1e-6, "every variance at the start, in reward units²", low=1e-12, high=1e12
        ),
        "noise": Setting(1e-8, "the variance of a reward, in reward units²", low=1e-12, high=1e12, live=True),
        "drift": Setting(
            3e-8, "process noise: the variance that a visit adds to a value", low=0, high=1e12, live=True
        ),
        "kappa": Setting(1, "κ, the weight of the central sigma point", low=0, high=1e6, live=True),
    }
    memory: Memory

    def build(self, reserve: Reserve) -> Memory:
        settings, n = self.settings, self.spec.states * self.spec.actions
        factor = reserve.array((n, self.pairs))
        np.fill_diagonal(factor, math.sqrt(settings["prior_variance"]))
        scratch = Scratch(*(reserve.array(size) for size in (n, n, self.pairs, self.spec.actions)))
        return Memory(
            self.make_table(reserve), factor, settings["kappa"], settings["noise"], settings["drift"], scratch
        )

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "update": update}
