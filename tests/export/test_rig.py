"""The rig learner's header gives the drives that the learner does."""

import math

import numpy as np
import pytest

from controller.export import export_policy, rig
from controller.export.header import Header
from controller.learners import make_learner
from protocol.spec import Spec
from sim_plant import load_task
from tests.export.test_export import probe

TWO_DRIVES = Spec(
    "two", 0, (-math.inf, -3, 900, 0, -3), (math.inf, 3, 1100, 2, 3), wraps=(1,),
    drives=((0, 255), (-2, 12)), follows=((0, 3), (1, 4)),
)  # fmt: skip
SPECS = {"servo": load_task("servo").spec, "furuta": load_task("furuta").spec, "two drives": TWO_DRIVES}
EPISODE = 300


def with_random_policy(spec, stride=1, authority=1.0):
    """Every weight counts, which is not so of a policy that has been trained for a moment."""
    learner, rng = make_learner(spec, "rig"), np.random.default_rng(0)
    policy, taps = learner.memory.policy, learner.memory.parameters.taps.policy
    policy.weights[:] = rng.normal(0, 0.1, policy.weights.shape)
    learned = taps["learned"] > 0
    policy.scales["spread"][learned] = rng.uniform(0.5, 3, learned.sum())
    policy.scales["centre"][learned & (taps["near"] == 2) & (taps["far"] != 2)] = 1000
    policy.style.stride, policy.style.authority, policy.leaps[:] = stride, authority, 1.0
    policy.noises[:] = 0.3
    return learner


def wandering(spec):
    """Two episodes, in which angles go round and readings leap for one, two and many ticks."""
    states = np.random.default_rng(1).normal(0.01, 0.1, (2 * EPISODE, spec.dimensions)).cumsum(axis=0)
    for start, end in ((50, 51), (90, 92), (130, 150)):
        states[start:end, 0] += 5
    states[:, 2:3] += 1000
    for i in spec.wraps:
        states[:, i] = spec.low[i] + 3 * states[:, i] % (spec.high[i] - spec.low[i])
    return np.float32(states)


def compiled_drives(header, states, folder):
    rows = np.column_stack([states, np.arange(len(states)) % EPISODE == 0])
    return np.frombuffer(probe(header, rows, folder), np.float32).reshape(len(states), -1)


def greedy_drives(learner, states):
    drives = []
    for step, state in enumerate(states):
        if step % EPISODE == 0:
            learner.end_episode()
        drives.append(learner.greedy(state))
    return np.array(drives)


@pytest.mark.parametrize(
    ("plant", "stride", "authority"), [("servo", 1, 1.0), ("furuta", 1, 1.0), ("two drives", 4, 0.7)]
)
def test_it_gives_the_learners_drives_in_float_and_in_fixed_point(plant, stride, authority, tmp_path):
    learner = with_random_policy(spec := SPECS[plant], stride, authority)
    states, spans = wandering(spec), np.ptp(spec.drives, axis=1)
    wanted, network = greedy_drives(learner, states), rig.network_of(learner.memory)
    assert (wanted.std(axis=0) > 0.05 * spans).all()
    rig.write(fixed := Header(spec, "rig", "policy", None), learner, network)
    for header, tolerance in ((export_policy(learner), 1e-4), (fixed, 3e-3)):
        assert (abs(compiled_drives(header, states, tmp_path) - wanted) / spans).max() < tolerance
    learner.memory.policy.weights[:] = rig.weights_of(network, learner.memory)
    assert greedy_drives(learner, states) == pytest.approx(wanted, abs=1e-4)


def test_drives_come_as_late_as_they_did_on_the_link(tmp_path):
    learner = with_random_policy(spec := SPECS["servo"])
    states = wandering(spec)[:EPISODE]
    prompt = greedy_drives(learner, states)
    learner.memory.experience.counts.delay = 2
    late = compiled_drives(export_policy(learner), states, tmp_path)
    assert late == pytest.approx(prompt[[0, 0, *range(EPISODE - 2)]], abs=2e-4)


@pytest.mark.parametrize("fixed", [False, True])
def test_no_state_takes_a_drive_out_of_its_range_and_a_dead_sensor_leaves_it_idle(fixed, tmp_path):
    learner = with_random_policy(TWO_DRIVES)
    network = rig.network_of(learner.memory)
    for weights in network:
        weights[:] = 50 * abs(weights)
    rig.write(header := Header(TWO_DRIVES, "rig", "policy", None), learner, network if fixed else None)
    levels = np.repeat([np.nan, 0, np.inf, 3e38, 1e36, -1e36, 1e9, -700, 0, np.nan], 5)
    drives = compiled_drives(header, np.tile(levels[:, None], 5), tmp_path)
    low, high = np.transpose(TWO_DRIVES.drives)
    assert ((low <= drives) & (drives <= high)).all()
    assert [tuple(row) == TWO_DRIVES.idle_action for row in drives[[0, -3, -2, -1]]] == [True] * 4
    assert drives[5:10].any()
