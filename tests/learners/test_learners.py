"""The guarantees that every learner keeps, on each kind of plant that it serves."""

import gc
import math
import time
import tracemalloc

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.runtime import _nrt_python, rtsys

from controller.learners import LEARNERS, learner_class, make_learner, q_learning
from controller.learners.exploration import BAYESIAN, RULES
from controller.numerics.compiling import compiled
from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant.tasks.grid import Grid, grid5
from sim_plant.tasks.loop import Loop
from sim_plant.tasks.puddle_world import PuddleWorld
from tests.learning import SEED, Dial, Rescaled, choosers, drive, snapshot

ONE_STATE = Spec("one state", 2, states=1, discount=0.9)
ONE_POINT = Spec("one point", 2, (0,), (1,), discount=0.9)
# For tests that take many steps, and whose subject is not how well it learns.
QUICK = {"adfq-numeric": {"points": 16}, "planner": {"slices": 1, "horizon": 2, "kept_steps": 64}}


def served(*specs):
    return [(name, spec) for spec in specs for name in choosers(spec)]


def on_specs(*specs):
    cases = served(*specs)
    return pytest.mark.parametrize(("name", "spec"), cases, ids=[f"{n}-{spec.name}" for n, spec in cases])


def on_plants(*plants):
    by_spec = {plant().spec: plant for plant in plants}
    cases = [pytest.param(n, by_spec[spec], id=f"{n}-{spec.name}") for n, spec in served(*by_spec)]
    return pytest.mark.parametrize(("name", "plant"), cases)


everywhere = on_plants(grid5, Loop, PuddleWorld, Dial)


def untuned(spec, name, seed=SEED, **given):
    return make_learner(spec, name, {"preset": "none"} | given, seed)


def middle(spec):
    return 0 if spec.discrete else tuple(np.add(spec.low, spec.high) / 2)


def assert_sound(learner, state):
    mean, deviation = learner.values(state)
    assert np.isfinite(mean).all()
    assert (deviation is not None) == learner.uncertain
    assert deviation is None or (np.isfinite(deviation).all() and (deviation >= 0).all())
    assert learner.greedy(state) == mean.argmax()


def allocations(learner, plant, steps):
    """How often compiled code calls the allocator while the learner runs."""
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats().alloc
        drive(learner, plant, steps)
        return rtsys.get_allocation_stats().alloc - before
    finally:
        _nrt_python.memsys_disable_stats()


@everywhere
def test_no_step_allocates(name, plant):
    for rule in RULES if learner_class(name).uncertain else RULES[:BAYESIAN]:
        learner = untuned(plant().spec, name, exploration=rule)
        size = learner.dictionary_size
        assert allocations(learner, plant(), 300) == 0
        assert size is None or learner.dictionary_size > size, "the count must cover admissions"


@numba.njit(_nrt=True)
def _leak(count):
    return np.ones(count).sum()


@compiled
def _update_that_calls_an_allocator(m, ex, t):
    m.experience.visits[0, 0] = _leak(t.action + 1)


@compiled
def _update_that_allocates(m, ex, t):
    m.experience.visits[0, 0] = np.ones(t.action + 1).sum()


def planted(update):
    class Planted(q_learning.QLearning):
        def compiled_parts(self):
            return super().compiled_parts() | {"update": update}

    return Planted(Loop.spec)


def test_a_planted_allocation_is_counted():
    assert allocations(planted(_update_that_calls_an_allocator), Loop(), 300) >= 300


def test_an_allocation_in_a_learners_own_code_does_not_compile():
    with pytest.raises(numba.core.errors.NumbaError, match="NRT|non-empty|allocat"):
        planted(_update_that_allocates)


@everywhere
def test_memory_is_fixed(name, plant):
    learner = untuned(plant().spec, name, **QUICK.get(name, {}))
    places = [array.ctypes.data for _, array in learner.whole_arrays().items()]
    tracemalloc.start()
    try:
        held = []
        for _ in range(3):  # A leak shows in every stretch, and another thread's allocation doesn't.
            drive(learner, plant(), 600)
            gc.collect()  # Empties Python's lists of spare tuples and floats, whose length varies.
            held.append(tracemalloc.get_traced_memory()[0])
        assert np.diff(held).min() < 600, "a leak of one byte a step"
    finally:
        tracemalloc.stop()
    assert places == [array.ctypes.data for _, array in learner.whole_arrays().items()]
    assert sum(array.nbytes for array in learner.arrays().values()) <= learner.memory_bytes


@everywhere
def test_a_restored_learner_goes_on_bit_for_bit(name, plant):
    rule = {"exploration": "semi-bayesian"} if learner_class(name).uncertain else {}
    original, restored = (untuned(plant().spec, name, seed, **rule) for seed in (3, 4))
    drive(original, plant(), 403)
    restored.restore({key: array.copy() for key, array in original.arrays().items()})
    assert drive(restored, plant(), 300, seed=1) == drive(original, plant(), 300, seed=1)
    assert snapshot(restored) == snapshot(original)


@everywhere
def test_the_seed_alone_decides_a_run_and_looking_changes_nothing(name, plant):
    watched, alone, other = (untuned(plant().spec, name, seed) for seed in (1, 1, 2))
    first = drive(watched, plant(), 200)
    assert first == drive(alone, plant(), 200) != drive(other, plant(), 200)
    for state, *_ in first[::10]:
        assert_sound(watched, state)
    assert drive(watched, plant(), 200) == drive(alone, plant(), 200)
    assert snapshot(watched) == snapshot(alone)


@on_plants(grid5, PuddleWorld)
def test_bad_input_is_refused_and_changes_nothing(name, plant):
    spec = plant().spec
    learner, good = untuned(spec, name), middle(spec)
    drive(learner, plant(), 100)
    before = snapshot(learner)
    if spec.discrete:
        bad_states = [-1, spec.states, 0.5, math.nan, (0, 1), "start", None]
    else:
        bad_states = [(math.nan, 0), (0, math.inf), (1e300, 0), (0,), (0, 0, 0), 0.5, "ab", None]
    for bad in bad_states:
        for call in (learner.act, learner.values, learner.greedy):
            with pytest.raises(UsageError, match="a state must be"):
                call(bad)
        for states in ((bad, good), (good, bad)):
            with pytest.raises(UsageError, match="a state must be"):
                learner.learn(states[0], 0, 0.0, states[1], 0)
    for reward in (math.nan, math.inf, -1e300):
        with pytest.raises(UsageError, match="a reward must be"):
            learner.learn(good, 0, reward, good, 0)
    for actions in ((-1, 0), (spec.actions, 0), (0, -1), (0, spec.actions)):
        with pytest.raises(UsageError, match="an action must be"):
            learner.learn(good, actions[0], 0.0, good, actions[1])
    assert snapshot(learner) == before


@on_specs(Spec("table", 3, states=4), Spec("box", 3, (-1, 0), (1, 5), wraps=(1,)))
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_valid_steps_leave_it_sound(name, spec, data):
    anything = st.floats(allow_nan=False, allow_infinity=False, width=32)
    number = st.floats(-6, 6) | anything
    states = st.integers(0, spec.states - 1) if spec.discrete else st.tuples(number, number)
    rule = data.draw(st.sampled_from(RULES if learner_class(name).uncertain else RULES[:BAYESIAN]))
    learner = untuned(spec, name, exploration=rule)
    learner.act(data.draw(states))
    for state, reward, ended in data.draw(st.lists(st.tuples(states, number, st.booleans()), max_size=30)):
        assert 0 <= learner.step(state, reward, ended) < spec.actions
        assert_sound(learner, state)
        if ended:
            assert 0 <= learner.act(state) < spec.actions


@everywhere
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "undeclared"])
def test_units_do_not_matter(name, plant, declared):
    """Powers of two leave every rounding as it was, so the two runs must agree exactly."""
    rule = "semi-bayesian" if learner_class(name).uncertain else "boltzmann"
    runs = []
    for state, reward in ((1, 1), (1024, 1024), (1 / 64, 1 / 4096)):
        scaled = Rescaled(plant(), state, reward, declared)
        learner = untuned(scaled.spec, name, exploration=rule)
        steps = drive(learner, scaled, 600)
        runs.append(([step[1] for step in steps], list(learner.values(steps[-1][0])[0] / reward)))
    assert runs[0] == runs[1] == runs[2]


class Tolls(Grid):
    """A grid in which each step costs 1, with no declared range."""

    def step(self, action):
        state, _, *rest = super().step(action)
        return state, -1.0, *rest


@pytest.mark.parametrize("name", [name for name, _ in served(grid5().spec)])
@pytest.mark.parametrize("kind", [Grid, Tolls])
def test_it_learns_a_shortest_path_from_rewards_of_either_sign(name, kind):
    plant = Rescaled(kind("corner", ["S..", ".#.", "..G"], slip=0), reward=250, declared=False)
    learner = untuned(plant.spec, name)
    drive(learner, plant, 2000)
    state = plant.reset()[0]
    for _ in range(4):
        state, _, arrived, *_ = plant.step(learner.greedy(state))
    assert arrived


@on_plants(Dial)
def test_it_holds_an_angle_at_the_seam_of_its_range(name, plant):
    learner = untuned(plant.spec, name)
    assert np.mean([step[2] for step in drive(learner, plant(), 5000, SEED)[-500:]]) > 0.85
    np.testing.assert_allclose(learner.values((math.pi,))[0], learner.values((-math.pi,))[0], rtol=1e-6)


@on_specs(ONE_STATE, ONE_POINT)
@pytest.mark.parametrize(("terminated", "length", "value"), [(False, 5, 10), (True, 1, 1)])
def test_a_time_limit_is_not_an_end(name, spec, terminated, length, value):
    learner, state = untuned(spec, name), middle(spec)
    for _ in range(1000):
        learner.act(state)
        for step in range(1, length + 1):
            learner.step(state, 1.0, terminated, truncated=step == length and not terminated)
    assert learner.values(state)[0].max() == pytest.approx(value, rel=0.03)


@on_specs(ONE_STATE, ONE_POINT)
def test_a_million_near_identical_states(name, spec):
    learner = untuned(spec, name, **QUICK.get(name, {}))
    noise = np.random.default_rng(0).normal(0, 1e-6, (1000, 2)).tolist()
    samples = [(0 if spec.discrete else (0.5 + x,), i % 2, 1 + y) for i, (x, y) in enumerate(noise)]
    times = []
    for _ in range(1000):
        start = time.thread_time()
        for state, action, reward in samples:
            learner.learn(state, action, reward, state, 1 - action)
        times.append(time.thread_time() - start)
    assert_sound(learner, middle(spec))
    assert learner.values(middle(spec))[0].max() == pytest.approx(10, rel=0.03)
    assert (learner.dictionary_size or 0) <= 2 * spec.actions
    assert min(times[-100:]) < 3 * min(times[:100])


@pytest.mark.parametrize("name", [name for name in LEARNERS if "capacity" in learner_class(name).SETTINGS])
def test_learning_goes_on_when_the_dictionary_is_full(name):
    learner = untuned(PuddleWorld.spec, name, capacity=12)
    drive(learner, PuddleWorld(), 1500)
    assert learner.dictionary_size == learner.dictionary_capacity
    before = learner.values((0.2, 0.6))[0]
    assert allocations(learner, PuddleWorld(), 500) == 0
    assert learner.dictionary_size == learner.dictionary_capacity
    assert (learner.values((0.2, 0.6))[0] != before).any()
    assert_sound(learner, (0.2, 0.6))


@on_specs(Spec("vast table", 128, states=2**24), Spec("vast box", 128, (0,) * 2, (1,) * 2))
def test_a_spec_past_the_memory_limit_is_refused_before_memory_is_taken(name, spec):
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=r"over the limit of 1 MB.*memory_limit_mb"):
            untuned(spec, name, memory_limit_mb=1)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["adfq", "adfq-numeric", "ktd-q", "q-learning"])
def test_a_table_learner_names_those_that_serve_a_continuous_plant(name):
    with pytest.raises(UsageError, match=f"^{name} keeps a table.*These can: bayesian-sarsa, lspi"):
        make_learner(PuddleWorld.spec, name)


@pytest.mark.parametrize(("episodic", "first", "prior"), [(True, 3, 3), (False, 3, 30), (True, -100, 0)])
def test_with_no_declared_range_the_first_reward_sets_a_hopeful_prior(episodic, first, prior):
    learner = make_learner(Spec("table", 2, states=2, episodic=episodic, discount=0.9), "adfq")
    for reward in (0, first, 2 * first):
        learner.learn(0, 0, reward, 0, 0)
    assert learner.values(1)[0] == pytest.approx([prior, prior])


def test_lspi_names_those_that_serve_many_dimensions():
    with pytest.raises(UsageError, match="more than 10 dimensions. These can: bayesian-sarsa"):
        make_learner(Spec("wide", 2, (0,) * 11, (1,) * 11), "lspi")


def test_a_preset_needs_the_tasks_shape_and_can_be_turned_off():
    assert make_learner(grid5().spec, "adfq").settings["prior_mean"] == 0.5
    assert make_learner(grid5().spec, "adfq", {"prior_mean": "2"}).settings["prior_mean"] == 2
    assert untuned(grid5().spec, "adfq").settings["prior_mean"] is None
    assert make_learner(Spec("grid5", 4, states=26), "adfq").settings["prior_mean"] is None
