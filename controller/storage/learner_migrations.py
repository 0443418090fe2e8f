"""Turns the arrays of older checkpoints into those that `Learner.restore` takes today.

Version 1 stored each learner's private arrays, flat and with no names for their columns. The names
that they are unpacked into here are the record of what they meant.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from controller.learners.restoring import WORKSPACE, Arrays, require
from controller.numerics.memory import Array
from protocol.errors import UsageError

if TYPE_CHECKING:
    from controller.learners.base import Learner

_LANES = 8  # Tables were padded to a multiple of this.


class _Migration:
    """`new` starts as a copy of a new learner's arrays, at their full size."""

    def __init__(self, learner: Learner, old: Arrays) -> None:
        self.learner, self._old = learner, old
        self.new = {name: array.copy() for name, array in learner.whole_arrays().items()}

    def old(self, name: str, *shape: int) -> Array:
        require(name in self._old and self._old[name].dtype.kind in "fiu", name, "no numbers")
        require(-1 in shape or self._old[name].size == np.prod(shape), name, "too many numbers or too few")
        return self._old[name].reshape(shape)

    def copy(self, old_name: str, name: str) -> None:
        self.new[name][...] = self.old(old_name, *self.new[name].shape)

    def fill(self, name: str, **columns: Any) -> None:
        for column, values in columns.items():
            self.new[name][column] = values

    def table(self, name: str) -> Array:
        """As [state, action]."""
        states, actions = self.learner.spec.states, self.learner.spec.actions
        return self.old(name, -(-states * actions // _LANES) * _LANES)[: states * actions].reshape(
            states, actions
        )

    def give_rows(self, states: Array) -> None:
        self.new["policy.rows.states"][: len(states)] = states
        self.fill("policy.rows.used", rows=len(states))


def settings_from_version_1(learner: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the values that later settings had before they could be set."""
    return ({"drift": 0.0} if learner == "bayesian-sarsa" else {}) | dict(settings)


def from_version_1(learner: Learner, flat_arrays: Arrays) -> dict[str, Array]:
    """`learner` is a new one with the checkpoint's spec and settings. It is only read."""
    m = _Migration(learner, flat_arrays)
    try:
        with np.errstate(invalid="raise", over="raise"):
            _exploration(m)
            _LEARNERS[learner.name](m)
    except UsageError:
        raise
    except (ArithmeticError, LookupError, ValueError):
        raise UsageError(f"these are not the arrays of {learner.name} in version 1") from None
    lengths = learner.in_use(m.new)
    return {name: array[: lengths.get(name)] for name, array in m.new.items()}


def _exploration(m: _Migration) -> None:
    decays, window_steps, largest = m.old("explorer.progress", 3)
    m.fill("experience.exploration", decays=decays, window_steps=window_steps, largest_reward=largest)
    m.fill("experience.screen.progress", largest=largest, rewards=2 * (largest > 0))
    m.new["experience.screen.sizes"][:] = largest
    m.copy("explorer.rng", "workspace.exploration_rng")


def _table(m: _Migration, name: str, own: Array) -> None:
    """`own` is the learner's other table. A state gets a row if either has changed."""
    offsets, (prior, known) = m.table("table.gains"), m.old("table.prior", 2)
    states = np.flatnonzero((offsets != 0).any(axis=1) | (own != m.new[name][-1]).any(axis=1))
    m.give_rows(states)
    m.new["policy.offsets"][: len(states)], m.new[name][: len(states)] = offsets[states], own[states]
    m.fill("policy.prior", value=prior, known=known)


def _q_learning(m: _Migration) -> None:
    _table(m, "experience.visits", m.table("visits"))


def _adfq(m: _Migration) -> None:
    _table(m, "experience.variances", m.table("variance"))


def _ktd_q(m: _Migration) -> None:
    prior, known = m.old("table.prior", 2)
    m.fill("policy.prior", value=prior, known=known)
    m.new["policy.offsets"][:-1] = m.table("table.gains")
    m.copy("factor", "experience.factor")


def _lspi(m: _Migration) -> None:
    m.copy("weights", "policy.weights")
    m.copy("inverse", "experience.inverse")


def _bayesian_sarsa(m: _Migration) -> None:
    for field in ("points", "first_block", "members", "sizes"):
        m.copy(f"dictionary.{field}", f"policy.dictionary.{field}")
    points, tiles, blocks = m.old("dictionary.used", 3)
    m.fill("policy.dictionary.used", points=points, tiles=tiles, blocks=blocks)
    m.copy("alpha", "policy.alpha")
    m.copy("posterior.mean", "experience.posterior.mean")
    m.copy("posterior.recent", "experience.posterior.recent")
    m.fill("experience.posterior.waiting", downdates=m.old("posterior.waiting", 1))
    lengths = m.learner.in_use(m.new)
    for part, name in (("policy", "dictionary.inverse"), ("experience", "posterior.covariance")):
        length = lengths[f"{part}.{name}"]
        m.new[f"{part}.{name}"][:length] = m.old(name, length)


def _discrete_planner(m: _Migration) -> None:
    spec, slots = m.learner.spec, m.new["experience.successors"].shape[2]
    visited, cursor, retried, varied, steps = m.old("progress", 5)
    best_step, best_ending, hope, second_hope, doubt, unit = m.old("outlook", 6)
    require(0 <= visited <= spec.states, "progress")
    states, shape = m.old("visited", spec.states)[:visited], (spec.states, spec.actions)
    m.give_rows(states)
    pairs, successors = m.new["experience.pairs"][:visited], m.new["experience.successors"][:visited]
    tallies = np.moveaxis(m.old("tallies", *shape, 4)[states], -1, 0)
    pairs["tries"], pairs["reward"], pairs["reward_squares"], pairs["endings"] = tallies
    successors["state"] = m.old("successors", *shape, slots)[states]
    successors["count"] = m.old("counts", *shape, slots)[states]
    m.fill(
        "experience.totals",
        steps=steps,
        retried=retried,
        varied=varied,
        best_step=best_step,
        best_ending=best_ending,
    )
    m.fill("experience.optimism", hope=hope, second_hope=second_hope, doubt=doubt, unit=unit)
    m.fill("workspace.sweep", row=cursor)

    # It kept each state's values, and looked one step ahead as it chose.
    plain, optimistic = m.old("values", spec.states, 2).T
    optimistic = np.where(m.old("known", spec.states), optimistic * unit, hope)
    tried, counts = pairs["tries"] > 0, successors["count"].astype(float)
    going = m.learner.settings["discount"] * (1 - pairs["endings"] / np.maximum(pairs["tries"], 1))
    values, hopes = (
        pairs["reward"]
        + going * (counts * worth[successors["state"]]).sum(axis=2) / np.maximum(counts.sum(axis=2), 1)
        for worth in (plain, optimistic)
    )
    choices, lowest = m.new["policy.choices"][:visited], values.min(axis=1, where=tried, initial=np.inf)
    choices["value"] = np.where(tried, values, lowest[:, None] - 1e-3 * unit)
    choices["optimistic"] = np.where(tried, hopes, hope) / unit
    choices["successor"] = np.where(counts[..., 0], successors["state"][..., 0], -1)


def _planner_experience(m: _Migration) -> None:
    (rows, n), actions = m.new["experience.states"].shape, m.learner.spec.actions

    def old(name: str, *shape: int) -> Array:
        return np.moveaxis(m.old(f"world.experience.{name}", *shape), min(1, len(shape) - 1), 0)

    kept, seen, newest, endings, varied, _ = old("counts", 6)
    m.fill("experience.counts", kept=kept, seen=seen, newest=newest, endings=endings, varied=varied)
    m.new["experience.states"][:], m.new["experience.next_states"][:] = old("states", rows, 2, n)
    (action, ended), (reward, *_) = old("labels", rows, 2), old("numbers", rows, 4)
    m.fill("experience.steps", reward=reward, number=np.arange(rows), action=action, ended=ended)
    m.copy("world.experience.endings", "experience.endings")
    m.fill("experience.actions", tries=old("tries", actions), last_reward=old("usual", actions))
    (low, high), (low_touches, high_touches) = old("extremes", n, 2), old("touches", n, 2)
    m.fill("experience.extremes", low=low, high=high, low_touches=low_touches, high_touches=high_touches)
    m.fill("experience.screen.covered", low=low, high=high)
    worst, best = old("rewards", 2, 2)
    m.fill("experience.rewards", low=worst, high=best)
    m.new["experience.screen.sizes"][:] = np.maximum([-worst, best], 0).T
    m.fill("experience.screen.progress", steps=seen)

    level, bonus_level, hope, gain, error, clock, ceiling, caution, episodes = m.old("world.mood.levels", 9)
    m.fill("experience.optimism", level=level, episodes=episodes, clock=clock, hope=hope, ceiling=ceiling)
    m.fill(
        "experience.optimism",
        novelty_gain=gain,
        bonus_level=bonus_level,
        reward_error=error,
        cautious=caution > 0,
    )
    m.fill("policy.exploring", now=level > 0)
    m.new["policy.neglected"][:] = old("tries", actions) < 1 + 0.5 * np.sqrt(seen)


def _planner_policy(m: _Migration) -> None:
    n, tiles = m.learner.spec.dimensions, len(m.new["policy.dynamics.groups"])
    for field in (
        "embedding.low",
        "embedding.scale",
        "embedding.radius",
        "sharpness",
        "points",
        "alpha",
        "noise",
        "rebounds",
    ):
        m.copy(f"world.dynamics.{field}", f"policy.dynamics.{field}")
    groups = m.old("world.dynamics.groups", tiles + 1)[:-1]  # They were -1 from the first unused tile on.
    m.new["policy.dynamics.groups"][:] = np.maximum(groups, 0)
    m.fill(
        "policy.dynamics.used", points=m.old("world.dynamics.size", 1), tiles=np.count_nonzero(groups >= 0)
    )
    low, high = m.old("world.dynamics.walls", n, 2).T
    m.fill("policy.dynamics.walls", low=low, high=high)

    nodes, order = (
        m.new["policy.values.nodes"],
        [0, 0, 1],
    )  # There was one greedy table, then the optimistic one.
    nodes[:] = m.old("world.values.tables", 2, nodes.shape[1])[order]
    origin, per_width, _ = m.old("world.lattice.box", n, 3).T
    m.fill("policy.values.boxes", origin=origin, per_width=per_width)
    m.fill(
        "policy.values.tables",
        offset=m.old("world.values.bases", 2)[order],
        rollouts=m.new["experience.counts"]["seen"],
    )


def _planner(m: _Migration) -> None:
    if m.learner.spec.discrete:
        _discrete_planner(m)
    else:
        _planner_experience(m)
        _planner_policy(m)
        m.new = {name: array for name, array in m.new.items() if not name.startswith(WORKSPACE)}


_LEARNERS: Mapping[str, Callable[[_Migration], None]] = {
    "bayesian-sarsa": _bayesian_sarsa,
    "lspi": _lspi,
    "adfq": _adfq,
    "adfq-numeric": _adfq,
    "ktd-q": _ktd_q,
    "q-learning": _q_learning,
    "planner": _planner,
}
