"""KTD-Q (Geist and Pietquin 2010): an unscented Kalman filter over the whole table of values.

The reward is an observation of Q(s, a) - γ max Q(s', b). The covariance is kept as its Cholesky
factor L, in reward units, whose columns are the sigma points' offsets. A step reads a few rows of
L, and then downdates it in one pass. Every state has its row of the table from the start, in order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from controller.learners.base import Memory
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.restoring import Arrays, require
from controller.learners.settings import Setting
from controller.learners.tabular import TABLE_SETTINGS, Tabular, evaluate, has_prior, value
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


class Parameters(NamedTuple):
    actions: int
    kappa: float
    noise: float
    drift: float


class Experience(NamedTuple):
    factor: Array  # [j, i] is L's element in row i of column j; i is padded to whole lanes


class Workspace(NamedTuple):
    scratch: Scratch


@inlined
def _pair(m: Memory, state: Array, action: int) -> int:
    return int(int(state[0]) * m.parameters.actions + action)


@compiled
def write_deviations(m: Memory, state: Array, values: Array, deviations: Array, unit: float) -> None:
    for action in range(len(values)):
        pair, variance = _pair(m, state, action), 0.0
        for j in range(pair + 1):
            variance += m.experience.factor[j, pair] ** 2
        deviations[action] = math.sqrt(variance) * unit


@inlined
def _add_drift(m: Memory, pair: int) -> None:
    """Process noise on the one value that is visited: Givens rotations fold it into the factor."""
    factor, rest = m.experience.factor, m.workspace.scratch.gain
    size = len(rest)
    for i in range(size):
        rest[i] = math.sqrt(m.parameters.drift) if i == pair else 0.0
    for j in range(pair, len(factor)):
        if abs(rest[j]) > _NEGLIGIBLE:
            length = math.sqrt(factor[j, j] ** 2 + rest[j] ** 2)
            cosine, sine = splat(factor[j, j] / length), splat(rest[j] / length)
            for at in range(j - j % WIDTH, size, WIDTH):
                column, left = load(factor, j * size + at), load(rest, at)
                store(factor, j * size + at, fma(left, sine, column * cosine))
                store(rest, at, left * cosine - column * sine)
        rest[j] = 0.0


@inlined
def _predict(m: Memory, t: Transition, j: int, offset: float) -> float:
    """The reward at the sigma point `offset` along column j, less Q(s, a) at the mean."""
    following, best = _pair(m, t.next_state, 0), -math.inf
    for b in range(m.parameters.actions):
        best = max(best, m.workspace.scratch.next_values[b] + offset * m.experience.factor[j, following + b])
    return float(offset * m.experience.factor[j, _pair(m, t.state, t.action)] - t.discount * best)


@inlined
def _transform(m: Memory, t: Transition) -> tuple[float, float]:
    """The unscented transform: the mean of `_predict`, and the variance that the slopes don't explain."""
    s, n = m.workspace.scratch, len(m.experience.factor)
    reach, centre = math.sqrt(n + m.parameters.kappa), _predict(m, t, 0, 0.0)
    mean = m.parameters.kappa * centre
    for j in range(n):
        above, below = _predict(m, t, j, reach), _predict(m, t, j, -reach)
        s.middle[j], s.slope[j] = 0.5 * (above + below), 0.5 * (above - below) / reach
        mean += s.middle[j]
    mean /= n + m.parameters.kappa
    unexplained = m.parameters.kappa * (centre - mean) ** 2
    for j in range(n):
        unexplained += (s.middle[j] - mean) ** 2
    return mean, unexplained / (n + m.parameters.kappa)


@inlined
def _downdate(m: Memory, spread: float) -> float:
    """Carlson's update, to the Cholesky factor of P - gain gainᵀ / S. Fills `gain`, and returns S.

    S, the variance of the predicted reward, starts as `spread` and gains each squared slope in turn.
    No difference of variances is ever taken, so rounding cannot make one negative.
    """
    factor, s = m.experience.factor, m.workspace.scratch
    size = len(s.gain)
    for at in range(0, size, WIDTH):
        store(s.gain, at, splat(0.0))
    for j in range(len(factor) - 1, -1, -1):
        if abs(s.slope[j]) < _NEGLIGIBLE:
            continue
        wider = spread + s.slope[j] ** 2
        keep, mix = splat(math.sqrt(spread / wider)), splat(-s.slope[j] / math.sqrt(spread * wider))
        for at in range(j - j % WIDTH, size, WIDTH):
            column, gain = load(factor, j * size + at), load(s.gain, at)
            store(factor, j * size + at, fma(gain, mix, column * keep))
            store(s.gain, at, fma(column, splat(s.slope[j]), gain))
        spread = wider
    return spread


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    table, s, unit = m.policy, m.workspace.scratch, reward_unit(ex)
    if not has_prior(table, t.reward):
        return
    for b in range(len(s.next_values)):
        s.next_values[b] = value(table, int(t.next_state[0]), b) / unit
    if m.parameters.drift:
        _add_drift(m, _pair(m, t.state, t.action))
    predicted, unexplained = _transform(m, t)
    surprise = t.reward - value(table, int(t.state[0]), t.action) - predicted * unit
    step = surprise / _downdate(m, unexplained + m.parameters.noise)
    for state in range(len(table.rows.states)):
        for b in range(len(s.next_values)):
            table.offsets[state, b] += step * s.gain[state * len(s.next_values) + b]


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

    def build(self, reserve: Reserve) -> Memory:
        settings, states, actions = self.settings, self.spec.states, self.spec.actions
        n, padded = states * actions, -(-states * actions // WIDTH) * WIDTH
        factor, table = reserve.array((n, padded)), self.make_table(reserve)
        np.fill_diagonal(factor, math.sqrt(settings["prior_variance"]))
        table.rows.states[:] = table.rows.scratch[:] = np.arange(states)
        table.rows.used.rows = states
        parameters = Parameters(actions, settings["kappa"], settings["noise"], settings["drift"])
        scratch = Scratch(*(reserve.array(size) for size in (n, n, padded, actions)))
        return Memory(parameters, Experience(factor), table, Workspace(scratch))

    def compiled_parts(self) -> dict[str, Any]:
        return {"evaluate": evaluate, "write_deviations": write_deviations, "update": update}

    def check(self, arrays: Arrays) -> None:
        super().check(arrays)
        require(np.array_equal(arrays["policy.rows.states"], range(self.spec.states)), "policy.rows.states")
