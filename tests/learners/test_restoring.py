"""`restore` refuses arrays that compiled code could trip on, and what is stored costs what is in use."""

import functools
import random
from pathlib import Path

import numpy as np
import pytest

from controller.learners import make_learner
from controller.numerics.memory import lasting_arrays
from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant.tasks.grid import grid5
from sim_plant.tasks.puddle_world import PuddleWorld
from tests.learning import SEED, choosers, drive, snapshot

SMALL = {
    "planner": {"kept_steps": 64, "resolution": 8, "horizon": 8},
    "bayesian-sarsa": {"capacity": 40},
    "lspi": {"centres": 3},
}
CASES = [(name, plant) for plant in (grid5, PuddleWorld) for name in choosers(plant().spec)]
everywhere = pytest.mark.parametrize(("name", "plant"), CASES, ids=[f"{n}-{p.__name__}" for n, p in CASES])


def blank(name, plant):
    return make_learner(plant().spec, name, SMALL.get(name))


@functools.cache
def _trained(name, plant):
    learner = blank(name, plant)
    drive(learner, plant(), 301)
    return learner


def stored(name, plant):
    return {key: array.copy() for key, array in _trained(name, plant).arrays().items()}


def each_column(arrays):
    for key, array in arrays.items():
        for column in array.dtype.names or [None]:
            if array.size:
                yield key, array[column] if column else array


class Reused:
    """One learner, made new again for each try, since building one takes far longer than a restore."""

    def __init__(self, name, plant):
        self.learner = blank(name, plant)
        self.first = {key: array.copy() for key, array in self.learner.whole_arrays().items()}

    def new(self):
        for key, array in self.learner.whole_arrays().items():
            array[...] = self.first[key]
        return self.learner


@everywhere
def test_any_nan_or_missing_row_is_refused_and_changes_nothing(name, plant):
    learner, arrays = blank(name, plant), stored(name, plant)
    before = snapshot(learner)
    for key, values in each_column(arrays):
        if values.dtype.kind == "f":
            last = (-1,) * values.ndim
            kept, values[last] = values[last], np.nan
            with pytest.raises(UsageError, match=f"^{key}.* NaN"):
                learner.restore(arrays)
            values[last] = kept
    for key, array in arrays.items():
        if len(array) and not key.startswith("workspace."):
            for changed in ({key: array[:-1]}, {key: array[None]}, {key: np.zeros(array.shape, complex)}):
                with pytest.raises(UsageError, match=f"^{key}"):
                    learner.restore(arrays | changed)
            with pytest.raises(UsageError, match=f"^{key} is missing"):
                learner.restore({other: arrays[other] for other in arrays if other != key})
    assert snapshot(learner) == before


@everywhere
def test_seeded_damage_is_refused_or_leaves_a_learner_that_runs(name, plant):
    """Every column is damaged in turn. An index that slipped through would crash the process."""
    chance, reused, arrays, refused = random.Random(SEED), Reused(name, plant), stored(name, plant), 0
    for _, values in each_column(arrays):
        if values.dtype.kind == "f":
            choices = [0.0, -1.0, 1e-300, 1e30, -1e30, np.inf, -np.inf]
        else:
            most = np.iinfo(values.dtype).max
            choices = [0, 1, 7, 200, most // 4, most, *([-1, -most] if values.dtype.kind == "i" else [])]
        for wrong in choices:
            place = tuple(map(chance.randrange, values.shape)) if chance.random() < 0.5 else ...
            kept, values[place] = values[place].copy(), wrong
            try:
                (learner := reused.new()).restore(arrays)
            except UsageError:
                refused += 1
            else:
                steps = drive(learner, plant(), 20)
                assert all(0 <= learner.greedy(step[0], [0]) < learner.spec.actions for step in steps[::8])
            values[place] = kept
    assert refused > 20


@everywhere
def test_columns_are_matched_by_name(name, plant):
    arrays, learner = stored(name, plant), blank(name, plant)
    for key, array in arrays.items():
        if array.dtype.names and not key.startswith("workspace."):
            arrays[key] = array[list(reversed(array.dtype.names))]
    learner.restore(arrays)
    assert snapshot(learner) == snapshot(_trained(name, plant))


@everywhere
def test_the_manual_names_every_array_and_column_that_is_stored(name, plant):
    lines = (Path(__file__).parents[2] / "docs" / "stored-arrays.md").read_text(encoding="utf-8").splitlines()
    for key, array in stored(name, plant).items():
        words = [f"`{word}`" for word in (key, *(array.dtype.names or ()))]
        assert key.startswith("workspace.") or any(all(w in line for w in words) for line in lines), key


@everywhere
def test_a_greedy_choice_reads_only_the_policy(name, plant):
    source, learner = _trained(name, plant), blank(name, plant)
    for key, array in lasting_arrays(source.memory.policy):
        dict(lasting_arrays(learner.memory.policy))[key][...] = array
    learner.rebuild_scratch()
    states = [step[0] for step in drive(blank(name, plant), plant(), 100)]
    assert [learner.best_actions(s, [1]) for s in states] == [source.best_actions(s, [1]) for s in states]
    assert all((learner.values(s)[0] == source.values(s)[0]).all() for s in states)


@pytest.mark.parametrize("name", ["planner", "q-learning", "adfq", "adfq-numeric", "bayesian-sarsa"])
def test_a_vast_plant_that_visited_four_states_stores_next_to_nothing(name):
    spec, states = Spec("vast", 4, states=250_000), [249_999, 7, 120_000, 0]
    learner, twin = (make_learner(spec, name) for _ in range(2))
    for step in range(100):
        learner.learn(states[step % 4], step % 3, 1.0 + step % 2, states[(step + 1) % 4], 0)
    assert sum(array.nbytes for array in learner.arrays().values()) < 30_000 < learner.memory_bytes / 400
    twin.restore(learner.arrays())
    assert all((twin.values(state)[0] == learner.values(state)[0]).all() for state in [*states, 5])
