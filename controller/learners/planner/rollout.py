"""Planning: play out a short stretch in the model, then learn its λ-returns from the last step back."""

from typing import NamedTuple

from controller.learners.planner.dynamics import Dynamics, predict, stop_at_walls
from controller.learners.planner.experience import (
    ENDED,
    HIGH,
    KEPT,
    LOW,
    NEWEST,
    NEXT,
    STATE,
    VISITS,
    Experience,
)
from controller.learners.planner.lattice import CORNER, ORIGIN, PER_WIDTH, Lattice
from controller.learners.planner.optimism import (
    BOLDNESS,
    BROAD,
    CAUTION,
    CEILING,
    FINE,
    HOPE,
    KEENNESS,
    Mood,
    is_bold,
    reward_bonus,
)
from controller.learners.planner.outcomes import Outcomes, expect, novelty
from controller.learners.planner.values import BOLD, PLAIN, Values, recover, score, teach, worth
from controller.numerics.compiling import inlined, merged
from controller.numerics.memory import Array, Reserve
from controller.numerics.rng import below, uniform
from controller.numerics.simd import WIDTH, load, store
from protocol.spec import Spec

GAIN, CARRY, OWN_REWARD, OTHERWISE = range(4)
_LAMBDA = 0.8
_DEVIATION = 12**0.5  # Scales a uniform draw to a standard deviation of 1.


class Path(NamedTuple):
    state: Array
    q: Array  # [action]
    spots: Array  # Where each step headed, one after another, with room for the last state's choices.
    steps: Array  # [step, GAIN..OTHERWISE]; OTHERWISE is the best action's value, if another was taken


class World(NamedTuple):
    """The plant as the planner imagines it, and what it has made of that."""

    experience: Experience
    dynamics: Dynamics
    lattice: Lattice
    outcomes: Outcomes
    values: Values
    mood: Mood
    rng: Array
    scratch: Path


def make_path(reserve: Reserve, spec: Spec, length: int) -> Path:
    spots = reserve.array((length + spec.actions) * (spec.dimensions + 1) * CORNER)
    return Path(
        reserve.array(spec.dimensions), reserve.array(spec.actions), spots, reserve.array((length, 4))
    )


@inlined
def _start(w: World, state: Array) -> None:
    """Near the plant's present state, or near a kept one, with the rarer ones favoured."""
    e, walls, kind = w.experience, w.dynamics.walls, below(w.rng, 4)
    if kind == 0:
        step, reach = e.counts[NEWEST], 0.006
        end = STATE if e.labels[step, ENDED] else NEXT
    else:
        step, reach, end = below(w.rng, e.counts[KEPT]), 0.09, STATE
        other = below(w.rng, e.counts[KEPT])
        if kind > 1 and e.numbers[other, VISITS] < e.numbers[step, VISITS]:
            step = other
    reach *= uniform(w.rng) ** 2
    for i in range(len(state)):
        x = e.states[step, end, i] + reach * (2 * uniform(w.rng) - 1) / w.lattice.box[i, PER_WIDTH]
        state[i] = min(max(x, walls[i, LOW]), walls[i, HIGH])


@inlined
def _move(w: World, state: Array, action: int) -> float:
    """Draw the next state. Return how far it is past anything seen, as a share of the lattice's width."""
    e, d, box, outcomes = w.experience, w.dynamics, w.lattice.box, w.dynamics.scratch.outcomes
    for i in range(len(state)):
        noise = d.noise[i] + w.mood.levels[CAUTION] * abs(outcomes[0, i] - outcomes[-1, i])
        state[i] = outcomes[action, i] + noise * _DEVIATION * (uniform(w.rng) - 0.5)
    stop_at_walls(d, state)
    past = 0.0
    for i in range(len(state)):
        if not e.periods[i]:
            state[i] = min(max(state[i], box[i, ORIGIN]), box[i, ORIGIN] + 1.0 / box[i, PER_WIDTH])
            gap = max(state[i] - e.extremes[i, HIGH], e.extremes[i, LOW] - state[i])
            past = max(past, gap * box[i, PER_WIDTH])
    return past


@inlined
def _arrive(w: World, table: int, state: Array, past: float) -> tuple[float, float]:
    """What a state brings, optimism included, and the chance that the stretch goes on from it."""
    mood, (reward, going) = w.mood, expect(w.outcomes, w.lattice, w.experience, state)
    shortfall = w.experience.rewards[0, HIGH] - reward
    if going == 1.0 and reward_bonus(mood) > 0.0:
        reward += min(
            shortfall, reward_bonus(mood) * novelty(w.outcomes, w.lattice, mood.weights[FINE], 0.15)
        )
    if table == BOLD:  # As in R-max, an unknown state may lead straight to the best that there is.
        unknown = 5.0 * past + mood.levels[KEENNESS] * broad_novelty(w)
        chance = going * min(unknown * mood.levels[BOLDNESS], 1.0)
        return reward + chance * (mood.levels[HOPE] - reward), going * (1.0 - chance)
    return reward, going


@inlined
def broad_novelty(w: World) -> float:
    return novelty(w.outcomes, w.lattice, w.mood.weights[BROAD], 3.0)


@inlined
def _play(w: World, table: int) -> tuple[int, float]:
    """Hold a random action for a while, then mostly follow the table. Return the length and what is ahead."""
    state, q, spots, steps = w.scratch
    outcomes, size = w.dynamics.scratch.outcomes, (len(state) + 1) * CORNER
    held, hold = below(w.rng, len(q)), 1 + int(8 * uniform(w.rng) ** 2)
    length, going = 0, 1.0
    while True:
        predict(w.dynamics, state)
        best = score(w.values, w.lattice, table, outcomes, spots, length * size, q)
        if length == len(steps) or going < 0.02:
            return length, q[best]
        action = held if length < hold else below(w.rng, len(q)) if uniform(w.rng) < 0.05 else best
        for at in range(length * size, (length + 1) * size, WIDTH):
            store(spots, at, load(spots, at + action * size))
        steps[length, GAIN], going = _arrive(w, table, state, _move(w, state, action))
        steps[length, CARRY], steps[length, OWN_REWARD] = going * w.mood.discount, outcomes[action, -1]
        steps[length, OTHERWISE] = -1e300 if action == best else q[best]
        length += 1


@merged
def rollout(w: World) -> None:
    table = BOLD if is_bold(w.mood) and uniform(w.rng) < 0.75 else PLAIN
    state, _, spots, steps = w.scratch
    _start(w, state)
    length, ahead = _play(w, table)
    corners, ceiling = len(state) + 1, w.mood.levels[HOPE if table == BOLD else CEILING]
    for t in range(length - 1, -1, -1):
        at, target = t * corners * CORNER, steps[t, GAIN] + steps[t, CARRY] * min(ahead, ceiling)
        error = target - worth(w.values, table, spots, at, corners)
        left = teach(w.values, table, spots, at, corners, error)
        ahead = max(steps[t, OWN_REWARD] + target - (1.0 - _LAMBDA) * left * error, steps[t, OTHERWISE])
    recover(w.values)
