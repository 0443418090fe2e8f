"""The planner's model and tables, against answers worked out another way."""

import numpy as np
import pytest

from controller.learners import make_learner
from controller.learners.model import regression
from controller.learners.planner import lattice
from controller.learners.planner.tuning import Tuning
from controller.numerics.compiling import entry_point, fetch
from controller.numerics.memory import Reserve
from protocol.spec import Spec
from sim_plant.tasks.mountain_car import LEFT, MountainCar
from tests.export.test_export import disagreements
from tests.learning import SEED


def fitted(spec, states, step):
    """The model in use after a planner has been shown one step from each of `states`."""
    learner = make_learner(spec, seed=SEED)
    for i, state in enumerate(states):
        action = i % spec.actions
        learner.learn(state, action, -float(np.square(state).sum()), step(state, action), 0)
        learner.plan(learner.slices)
    learner.plan(2000)
    return learner


def predictions(learner, state):
    dynamics = learner.memory.policy.dynamics
    learner.greedy(state)
    return dynamics.scratch.outcomes[:, :-1].copy()


def car_step(state, action):
    car = MountainCar()
    car.state, car.steps = tuple(state), 0
    return car.step(action)[0]


def test_it_models_mountain_car_and_its_wall():
    rng = np.random.default_rng(SEED)
    learner = fitted(MountainCar.spec, rng.uniform((LEFT, -0.06), (0.4, 0.06), (600, 2)), car_step)
    for state in rng.uniform((-1.1, -0.05), (0.3, 0.05), (20, 2)):
        truth = [car_step(state, action) for action in range(3)]
        np.testing.assert_allclose(predictions(learner, state), truth, atol=1e-4)  # A tenth of a push.
    dynamics = learner.memory.policy.dynamics
    assert dynamics.walls[0]["low"] == LEFT
    assert dynamics.rebounds[0, 0, 1] == pytest.approx(0, abs=0.02)


def test_it_learns_each_dimensions_noise_and_shrugs_off_knocks():
    rng = np.random.default_rng(SEED)

    def step(state, action):
        return 0.9 * state + 0.1 * action + rng.normal(0, (0.001, 0.02)) + (0.5 * (rng.random() < 0.01), 0)

    learner = fitted(Spec("noisy", 2, (-9, -9), (9, 9)), rng.uniform(-1, 1, (1500, 2)), step)
    assert predictions(learner, (0.5, 0.5))[:, 0] == pytest.approx([0.45, 0.55], abs=0.002)
    assert learner.memory.policy.dynamics.noise[1] == pytest.approx(0.02, rel=0.1)


def solve(address):
    r, phi, blocks, y = fetch(address)
    for sample in range(len(y)):
        regression.include(r, phi.shape[1], blocks[sample], phi[sample], y[sample], 1.0)
    for row in range(phi.shape[1]):
        regression.solve_row(r, 0, row)


@pytest.mark.parametrize("count", [0, 3])
def test_rows_solve_the_ridge_regression_with_or_without_blocks(count):
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], 24)
    r = regression.make_regression(Reserve(1), kinds, 1, (0.1, 1, 10), blocks=(count, 16 * bool(count)))
    phi, blocks, y = rng.normal(size=(200, 72)), rng.integers(count or 1, size=200), rng.normal(size=(200, 1))
    entry_point(solve, {}, (r, phi, blocks, y), ())()
    phi[:, : 16 * count] *= np.arange(16 * count) // 16 == blocks[:, None]
    inverse = np.linalg.inv(phi.T @ phi + np.diag(r.ridges[0, r.kinds]))
    np.testing.assert_allclose(r.weights[0], inverse @ phi.T @ y[:, 0], atol=1e-12)
    np.testing.assert_allclose(r.diagonal, inverse.diagonal(), atol=1e-12)


def read_at(address, x, y, z):
    g, box, table, state, spot = fetch(address)
    state[0], state[1], state[2] = x, y, z
    lattice.locate(g, box, state, spot, 0)
    return lattice.read(table, spot, 0, 4)


def reader(g, box, table):
    return entry_point(read_at, {}, (g, box, table, np.zeros(3), np.zeros(4 * lattice.CORNER)), (0.0,) * 3)


def test_a_table_is_continuous_across_cells_and_seams_and_keeps_a_constant():
    g = lattice.make_lattice(Reserve(1), Spec("box", 1, (0,) * 3, (1,) * 3, wraps=(1,)), 40, Tuning())
    box = np.array([(0, 1)] * 3, lattice.BOX)
    noise = np.random.default_rng(0).uniform(-1, 1, lattice.node_count(g, 1))
    line = np.linspace((0.1, 0.7, 0.1), (0.9, 1.4, 0.9), 20_000)
    noisy, flat = reader(g, box, noise), reader(g, box, np.ones_like(noise))
    readings = [noisy(*state) for state in line]
    assert abs(np.diff(readings)).max() < 0.02 < np.std(readings)
    for state in line[::1000]:
        assert flat(*state) == pytest.approx(g.grids.amplitudes[0].sum())


def test_an_export_agrees_where_grids_are_hashed_and_an_angle_wraps(tmp_path):
    spec = Spec("four", 3, (-1,) * 4, (1,) * 4, wraps=(2,))
    states = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    learner = fitted(
        spec, states, lambda s, a: 0.9 * s + 0.1 * np.sin(np.roll(s, 1) * np.pi) + 0.05 * (a - 1)
    )
    assert disagreements(learner, tmp_path) <= 10
