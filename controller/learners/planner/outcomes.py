"""What arriving in a state brings: its reward, whether the episode ends, and how new the place is.

These are tables on the lattice, trained by replaying the kept steps. They can be far sharper than
the dynamics, and their one-dimensional parts carry a limit or a cost over to unseen states.
"""

from typing import Any, NamedTuple

from controller.learners.planner.experience import (
    ACTION_REWARD,
    ENDED,
    ENDINGS,
    HIGH,
    KEPT,
    LOW,
    NEWEST,
    NEXT,
    REWARD,
    STATE,
    STATE_REWARD,
    VISITS,
    Experience,
    change,
)
from controller.learners.planner.lattice import (
    CORNER,
    Lattice,
    deposit,
    locate,
    locate_fully,
    node_count,
    read,
    read_grids,
    squared_weights,
)
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import below
from controller.numerics.simd import decay, load, splat, total

PAY, LAST_PAY, ENDING, FOOTFALL = range(4)  # The first two are indexed by whether the step ended.
_RECENT = 32


class Scratch(NamedTuple):
    spot: Array
    beyond: Array


class Outcomes(NamedTuple):
    tables: Array  # [PAY..FOOTFALL, node]; ENDING is above 1 where episodes end
    scratch: Scratch


def make_outcomes(reserve: Reserve, lattice: Lattice) -> Outcomes:
    n = len(lattice.box)
    scratch = Scratch(reserve.array((3 * n + 1) * CORNER), reserve.array(n))
    return Outcomes(reserve.array((4, node_count(lattice, 1 + n))), scratch)


@inlined
def _reading(o: Outcomes, table: int) -> float:
    return read(o.tables, table, o.scratch.spot, 0, len(o.scratch.spot) // CORNER)


@inlined
def _move(o: Outcomes, table: int, change: float) -> None:
    corners = len(o.scratch.spot) // CORNER
    deposit(o.tables, table, o.scratch.spot, 0, corners, change / squared_weights(o.scratch.spot, 0, corners))


@inlined
def _pay(o: Outcomes, e: Experience, ended: int) -> float:
    """The tables hold the shortfall from the best reward seen, so an unknown state is thought well of."""
    return float(e.rewards[ended, HIGH] + _reading(o, ended))


@inlined
def _ending(o: Outcomes) -> float:
    return _reading(o, ENDING) - 1.0


@inlined
def expect(o: Outcomes, g: Lattice, e: Experience, state: Array) -> tuple[float, float]:
    """The state's share of the reward for arriving in it, and the chance that the episode goes on."""
    locate_fully(g, state, o.scratch.spot)
    ends = min(max(0.5 + _ending(o), 0.0), 1.0) if e.counts[ENDINGS] else 0.0
    if e.counts[ENDINGS] and e.rewards[0, LOW] > e.rewards[0, HIGH]:
        ends = 1.0  # No step has yet gone on.
    reward = ends * min(_pay(o, e, LAST_PAY), e.rewards[1, HIGH]) if ends > 0.0 else 0.0
    if ends < 1.0:
        reward += (1.0 - ends) * min(_pay(o, e, PAY), e.rewards[0, HIGH])
    return reward, 1.0 - ends


@inlined
def _visits(o: Outcomes, g: Lattice) -> Any:
    return read_grids(o.tables, FOOTFALL, o.scratch.spot, 0, len(g.box) + 1)


@inlined
def novelty(o: Outcomes, g: Lattice, weights: Array, fade: float) -> float:
    """How little the plant has been near the last state located: a sum of `weights`, one a grid."""
    return float(total(decay(_visits(o, g) * splat(fade)) * load(weights, 0)))


@compiled
def count_visit(o: Outcomes, g: Lattice, e: Experience, step: int) -> None:
    locate(g, e.states[step, NEXT], o.scratch.spot, 0)
    deposit(o.tables, FOOTFALL, o.scratch.spot, 0, len(g.box) + 1, 1.0)


@inlined
def _classify(o: Outcomes, ended: int) -> None:
    """A step on the hinge loss, which leaves alone what is already on the right side of the margin."""
    side = 2.0 * ended - 1.0
    shortfall = 1.0 - side * _ending(o)
    if shortfall > 0.0:
        _move(o, ENDING, side * shortfall)


@compiled
def train(o: Outcomes, g: Lattice, e: Experience, step: int, rate: float, overshoot: float) -> None:
    """Learn from a kept step, and leave its end located.

    An ending also teaches that its start was not one, and that `overshoot` steps further on would be.
    """
    ended, owed = int(e.labels[step, ENDED]), e.numbers[step, REWARD] - e.numbers[step, ACTION_REWARD]
    if ended:
        locate_fully(g, e.states[step, STATE], o.scratch.spot)
        _classify(o, 0)
        for i in range(len(o.scratch.beyond)):
            o.scratch.beyond[i] = e.states[step, NEXT, i] + overshoot * change(e, step, i)
        locate_fully(g, o.scratch.beyond, o.scratch.spot)
        _classify(o, 1)
        _move(o, LAST_PAY, rate * (owed - _pay(o, e, 1)))
    locate_fully(g, e.states[step, NEXT], o.scratch.spot)
    if e.counts[ENDINGS]:
        _classify(o, ended)
    pay = _pay(o, e, ended)
    e.numbers[step, STATE_REWARD] = pay
    cells = load(g.axes, 0)  # Weighting by their square lets the fine grids count too.
    e.numbers[step, VISITS] = total(_visits(o, g) * cells * cells)
    _move(o, ended, rate * (owed - pay))


@inlined
def pick_step(e: Experience, rng: Array) -> int:
    """A step to replay. Endings and the newest steps come up more often than the rest."""
    kind = below(rng, 8)
    if kind == 0 and e.counts[ENDINGS]:
        return int(e.endings[below(rng, min(e.counts[ENDINGS], len(e.endings)))])
    if kind == 1 and e.counts[KEPT] < len(e.numbers):
        return int(max(e.counts[NEWEST] - below(rng, _RECENT), 0))
    return below(rng, e.counts[KEPT])
