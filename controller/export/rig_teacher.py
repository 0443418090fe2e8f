"""The rig learner as a teacher. Its pupil reads the same taps, and is tried in the learner's own model."""

import copy
from collections.abc import Callable

import numpy as np

from controller.export import rig
from controller.export.distilling import Trial
from controller.export.header import Header
from controller.export.network import Network
from controller.export.simulation import Choose, Simulation, compare
from controller.learners.rig import RigLearner
from controller.learners.rig.imagining import Imagination
from controller.numerics.memory import Array

_LINEAR_FROM = 0.05  # A drive's error counts as its square up to this, so that small ones still matter.
_SAMPLE_STARTS, _SAMPLE_BATCHES = 12, 2
_TRIAL_STARTS, _TRIAL_BATCHES = 4, 4


class RigTeacher:
    def __init__(self, learner: RigLearner, simulation: Simulation | None) -> None:
        self._learner, self._memory, self._simulation = learner, learner.memory, simulation
        self._network = rig.network_of(learner.memory)
        self.own: Network | None = self._network
        self.shape = self._network.first.shape[1], len(self._network.last)
        self._model = Imagination(learner)

    def _imagine(self, network: Network | None, seed: int, starts: int, batches: int, calm: bool) -> Trial:
        weights = rig.weights_of(network or self._network, self._memory)
        taps, earned = self._model.run(weights, seed, starts, batches, calm)
        return Trial(taps[:, rig.used_taps(self._memory)], earned)

    def _saturate(self, raw: Array) -> Array:
        return np.array(self._memory.parameters.tuning.overdrive * raw / np.sqrt(1 + raw * raw)).clip(-1, 1)

    def _simulate(self, simulation: Simulation, network: Network) -> float:
        def begin() -> Choose:
            twin.end_episode()
            return twin.greedy

        twin = copy.deepcopy(self._learner)
        twin.memory.policy.weights[:] = rig.weights_of(network, self._memory)
        return simulation.run(begin, 1, self._memory.experience.counts.delay)[1]

    def write(self, header: Header, network: Network) -> None:
        rig.write(header, self._learner, network)

    def samples(self) -> Array:
        return self._imagine(None, 2, _SAMPLE_STARTS, _SAMPLE_BATCHES, calm=False).inputs

    def try_out(self, network: Network | None, seed: int) -> Trial:
        return self._imagine(network, seed, _TRIAL_STARTS, _TRIAL_BATCHES, calm=True)

    def loss_gradient(self, inputs: Array) -> Callable[[Array, Array], Array]:
        """The saturation's slope is left out, so that an output that is stuck at the wrong end can let go."""
        wanted = self._saturate(self._network.outputs(inputs))
        return lambda rows, raw: (self._saturate(raw) - wanted[rows]).clip(-_LINEAR_FROM, _LINEAR_FROM)

    def describe_cost(self, network: Network) -> str:
        both = network, self._network
        if simulation := self._simulation:
            return compare(simulation.place, *(self._simulate(simulation, each) for each in both))
        place = f"Over {self._model.ticks(_TRIAL_BATCHES):,} ticks in the learner's model"
        return compare(place, *(self.try_out(each, 1).mean_return or 0.0 for each in both))
