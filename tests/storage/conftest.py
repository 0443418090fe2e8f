import pytest

from controller import make_learner, save_learner
from sim_plant import load_task
from tests.learning import drive


@pytest.fixture
def saved(tmp_path):
    """A checkpoint of bayesian-sarsa on mountain car."""
    plant = load_task("mountain-car")
    learner = make_learner(plant.spec, "bayesian-sarsa")
    drive(learner, plant, 300)
    save_learner(learner, tmp_path / "saved")
    return tmp_path / "saved"
