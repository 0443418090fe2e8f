"""What arriving in a state brings: its reward, whether the episode ends, and how new the place is.

These are tables on the lattice, trained by replaying the kept steps. They can be far sharper than
the dynamics, and their one-dimensional parts carry a limit or a cost over to unseen states.
"""

from typing import Any, NamedTuple

from controller.learners.base import Memory
from controller.learners.planner.experience import change
from controller.learners.planner.lattice import (
    CORNER,
    Lattice,
    deposit,
    locate_fully,
    node_count,
    read,
    read_grids,
    squared_weights,
)
from controller.learners.planner.values import newest_box
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import below, uniform
from controller.numerics.simd import decay, load, splat, total


class Scratch(NamedTuple):
    spot: Array  # That of the last state located
    beyond: Array


class Outcomes(NamedTuple):
    rewards: Array  # [ended, node] the shortfall from the best reward seen, so the unknown is thought well of
    endings: Array  # [node] above 1 where episodes end
    visits: Array  # [node]
    scratch: Scratch


def make_outcomes(reserve: Reserve, lattice: Lattice) -> Outcomes:
    n = len(lattice.wraps)
    nodes, scratch = (
        node_count(lattice, 1 + n),
        Scratch(reserve.array((3 * n + 1) * CORNER), reserve.array(n)),
    )
    return Outcomes(reserve.array((2, nodes)), reserve.array(nodes), reserve.array(nodes), scratch)


@inlined
def visit(m: Memory, state: Array) -> None:
    """Locate a state, for the functions below to read at."""
    locate_fully(m.parameters.lattice, newest_box(m), state, m.workspace.outcomes.scratch.spot)


@compiled
def _move(table: Array, spot: Array, by: float) -> None:
    corners = len(spot) // CORNER
    deposit(table, spot, corners, by / squared_weights(spot, 0, corners))


@compiled
def _reward(m: Memory, ended: int) -> float:
    o = m.workspace.outcomes
    shortfall = read(o.rewards[ended], o.scratch.spot, 0, len(o.scratch.spot) // CORNER)
    return float(m.experience.rewards[ended].high + shortfall)


@inlined
def _ending(o: Outcomes) -> float:
    """At least 1 where episodes end, and at most -1 where they go on."""
    return read(o.endings, o.scratch.spot, 0, len(o.scratch.spot) // CORNER) - 1.0


@inlined
def expect(m: Memory, state: Array) -> tuple[float, float]:
    """The state's share of the reward for arriving in it, and the chance that the episode goes on."""
    e = m.experience
    visit(m, state)
    ends = min(max(0.5 + _ending(m.workspace.outcomes), 0.0), 1.0) if e.counts.endings else 0.0
    if e.counts.endings == e.counts.seen:
        ends = 1.0  # No step has yet gone on.
    reward = 0.0
    for ended in range(2):
        chance = ends if ended else 1.0 - ends
        if chance > 0.0:
            reward += chance * min(_reward(m, ended), e.rewards[ended].high)
    return reward, 1.0 - ends


@inlined
def _visits(m: Memory) -> Any:
    o = m.workspace.outcomes
    return read_grids(o.visits, o.scratch.spot, 0, len(o.scratch.beyond) + 1)


@compiled
def novelty(m: Memory, weights: Array, fade: float) -> float:
    """How little the plant has been near: Σ weight × exp(-fade × visits), over the grids."""
    return float(total(decay(_visits(m) * splat(fade)) * load(weights, 0)))


@inlined
def broad_novelty(m: Memory) -> float:
    return novelty(m, m.parameters.broad_novelty, m.parameters.tuning.broad_fade)


@inlined
def fine_novelty(m: Memory) -> float:
    return novelty(m, m.parameters.fine_novelty, m.parameters.tuning.fine_fade)


@inlined
def count_visit(o: Outcomes) -> None:
    deposit(o.visits, o.scratch.spot, len(o.scratch.beyond) + 1, 1.0)


@compiled
def _classify(o: Outcomes, ended: bool) -> None:
    """A step on the hinge loss, which leaves alone what is already on the right side of the margin."""
    side = 1.0 if ended else -1.0
    shortfall = 1.0 - side * _ending(o)
    if shortfall > 0.0:
        _move(o.endings, o.scratch.spot, side * shortfall)


@compiled
def train(m: Memory, row: int, rate: float, overshoot: float) -> None:
    """Learn from a kept step, and leave its end located.

    An ending also teaches that its start was not one, and that `overshoot` steps further on would be.
    """
    e, o, estimate = m.experience, m.workspace.outcomes, m.workspace.estimates[row]
    ended, owed = e.steps[row].ended, e.steps[row].reward - estimate.action_reward
    if ended and e.actions[e.steps[row].action].blamed:
        visit(m, e.next_states[row])
        estimate.state_reward = owed
        return
    if ended:
        visit(m, e.states[row])
        _classify(o, False)
        for i in range(len(o.scratch.beyond)):
            o.scratch.beyond[i] = e.next_states[row, i] + overshoot * change(m, row, i)
        visit(m, o.scratch.beyond)
        _classify(o, True)
        _move(o.rewards[ended], o.scratch.spot, rate * (owed - _reward(m, ended)))
    visit(m, e.next_states[row])
    if e.counts.endings:
        _classify(o, ended == 1)
    estimate.state_reward = _reward(m, ended)
    cells = load(m.parameters.lattice.axes.gains, 0)  # Weighting by their square lets fine grids count too.
    estimate.visits = total(_visits(m) * cells * cells)
    _move(o.rewards[ended], o.scratch.spot, rate * (owed - estimate.state_reward))


@inlined
def assign_blame(m: Memory, lasting: float) -> bool:
    """Find the actions that end an episode wherever they are taken, which no table over states could show.

    Each is charged its chance of that, times what the ending pays less `lasting`, the worth of going on.
    Return whether another set of actions is blamed now, which leaves the tables stale.
    """
    tuning, actions, safest, changed = m.parameters.tuning, m.experience.actions, 1.0, False
    for a in range(len(actions)):
        safest = min(safest, (actions[a].endings + 1.0) / (actions[a].tries + 1.0))
    for a in range(len(actions)):
        action, chance = actions[a], actions[a].endings / max(actions[a].tries, 1.0)
        blamed = action.endings >= tuning.blamed_endings and chance >= max(
            tuning.least_blame, tuning.blame_ratio * safest
        )
        changed, action.blamed = changed or blamed != action.blamed, blamed
        m.policy.values.risks[a] = (
            chance * (action.ending_rewards / action.endings - lasting) if blamed else 0.0
        )
    return changed


@inlined
def pick_row(m: Memory) -> int:
    """A step to replay. Endings and the newest steps come up more often than the rest."""
    tuning, e, rng = m.parameters.tuning, m.experience, m.workspace.rng
    draw = uniform(rng)
    if draw < tuning.ending_replays and e.counts.endings:
        return int(e.endings[below(rng, min(e.counts.endings, len(e.endings)))])
    if draw > 1.0 - tuning.recent_replays and e.counts.kept < len(e.steps):
        return int(max(e.counts.newest - below(rng, tuning.recent_steps), 0))
    return below(rng, e.counts.kept)
