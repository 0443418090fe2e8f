"""The learned model of one step: a Gaussian process of the state's change, and the walls that stop it.

The process is a sum of three kinds of kernel, each with its own groups in one ALD dictionary: a
broad TREND and a finer DETAIL that all actions share, and a broad kernel for each action alone.
So what one action shows of the plant carries over to the rest. Its outputs are the change in each
dimension, then the part of the reward that is owed to the action.
"""

from typing import NamedTuple

import numpy as np

from controller.learners.screen import RANGE
from controller.numerics import dictionary as ald
from controller.numerics.compiling import compiled
from controller.numerics.dictionary import Dictionary, Embedding
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.simd import WIDTH, fma, load, splat, store, total
from protocol.spec import Spec

TREND, DETAIL, OWN = 0, 1, 2
"""The kinds. They also number the dictionary's groups: action a has group OWN + a."""
KINDS = 3


class Scratch(NamedTuple):
    x: Array  # [kind, coordinate]
    sums: Array  # [0 for the shared kinds or 1 + action, output, lane]
    outcomes: Array  # [action, output] where each action leads, then its reward


class Dynamics(NamedTuple):
    embedding: Embedding
    sharpness: Array  # [kind] multiplies the embedded state
    used: Record  # How many `points` and `tiles`
    points: Array  # [tile, coordinate, lane], as in the dictionary
    groups: Array  # [tile]
    alpha: Array  # [tile, output, lane]
    noise: Array  # [dimension] the deviation of what the model leaves unexplained
    walls: Array  # [dimension] the range between them
    rebounds: Array  # [dimension, whether it is the high wall, other dimension] what a stop multiplies it by
    scratch: Scratch


def make_dynamics(
    reserve: Reserve, spec: Spec, dictionary: Dictionary, lengths: tuple[float, ...]
) -> Dynamics:
    """`lengths` are those of the three kinds, as shares of the range that the plant has covered."""
    n, tiles = spec.dimensions, len(dictionary.points)
    return Dynamics(
        embedding=ald.make_embedding(reserve, spec, [1.0] * n),
        sharpness=reserve.array(KINDS, np.reciprocal(lengths)),
        used=reserve.record(columns(points=int, tiles=int)),
        points=reserve.array(dictionary.points.shape),
        groups=reserve.array(tiles, 0, np.int64),
        alpha=reserve.array((tiles, n + 1, WIDTH)),
        noise=reserve.array(n),
        walls=reserve.rows(n, RANGE, low=-np.inf, high=np.inf),
        rebounds=reserve.array((n, 2, n), 1.0),
        scratch=Scratch(
            reserve.array((KINDS, ald.coordinates(spec))),
            reserve.array((1 + spec.actions, n + 1, WIDTH)),
            reserve.array((spec.actions, n + 1)),
        ),
    )


@compiled
def embed_kinds(embedding: Embedding, sharpness: Array, state: Array, x: Array) -> None:
    ald.embed(embedding, state, x[OWN])
    for kind in range(len(sharpness)):
        for i in range(x.shape[1]):
            x[kind, i] = x[OWN, i] * sharpness[kind]


@compiled
def predict(d: Dynamics, state: Array) -> None:
    """Fill `scratch.outcomes` with the posterior mean for every action, as if there were no walls."""
    x, sums, outcomes = d.scratch.x, d.scratch.sums, d.scratch.outcomes
    actions, outputs = outcomes.shape
    embed_kinds(d.embedding, d.sharpness, state, x)
    for at in range(0, sums.size, WIDTH):
        store(sums, at, splat(0.0))
    for tile in range(d.used.tiles):
        group = d.groups[tile]
        k = ald.tile_kernel(d, tile, x[min(group, OWN)])  # type: ignore[arg-type]
        for output in range(outputs):
            at = (max(group - DETAIL, 0) * outputs + output) * WIDTH
            store(sums, at, fma(k, load(d.alpha, (tile * outputs + output) * WIDTH), load(sums, at)))
    n, mean_reward = outputs - 1, 0.0
    for action in range(actions):
        own = (1 + action) * outputs * WIDTH
        for i in range(n):
            outcomes[action, i] = state[i] + total(load(sums, own + i * WIDTH) + load(sums, i * WIDTH))
        outcomes[action, n] = total(load(sums, own + n * WIDTH))
        mean_reward += outcomes[action, n] / actions
    for action in range(actions):  # What all actions earn alike is owed to the state, and is tabled.
        outcomes[action, n] -= mean_reward


@compiled
def stop_at_walls(d: Dynamics, state: Array) -> None:
    for i in range(len(state)):
        if not d.walls[i].low <= state[i] <= d.walls[i].high:
            side = int(state[i] > d.walls[i].high)
            for j in range(len(state)):
                state[j] *= d.rebounds[i, side, j]
            state[i] = d.walls[i].high if side else d.walls[i].low
