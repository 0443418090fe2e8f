"""Trying any weights in the learner's model, by running the trial of a candidate on a copy of the learner."""

from typing import TYPE_CHECKING

import numpy as np

from controller.learners.rig.outcomes import FAILURE, GOAL, REWARD
from controller.learners.rig.rollouts import HORIZON
from controller.learners.rig.training import CANDIDATE, STEPS_A_SLICE
from controller.numerics.batch import LANES
from controller.numerics.memory import Array

if TYPE_CHECKING:
    from controller.learners.rig import RigLearner

_LIKELY = 0.5  # A rollout that is less likely than this to be going on is left out of the taps.


class Imagination:
    def __init__(self, learner: "RigLearner") -> None:
        self._policy, self._twin = learner.memory.policy, learner.with_model()
        w = self._twin.memory.workspace
        w.fit.progress.stride = self._policy.style.stride  # The model may have moved on to another.
        while w.dynamics.shape.stride != w.fit.progress.stride:
            self._twin.plan(1)

    def ticks(self, batches: int) -> int:
        return int(batches * HORIZON * self._policy.style.stride)

    def run(self, weights: Array, seed: int, starts: int, batches: int, calm: bool) -> tuple[Array, float]:
        """The policy's taps at each step, and the mean return, over `batches` of rollouts in a row.

        That is done `starts` times. Unless it is `calm`, the drives are disturbed as they are in training.
        """
        w, taps, returns = self._twin.memory.workspace, [], []
        w.candidate[:], w.scales[:], r = weights, self._policy.scales, w.rollouts
        r.gauge.authority = self._policy.style.authority
        for start in np.random.default_rng(seed).integers(1, 2**63, starts):
            w.rng[0], alive, earned = start, np.ones(LANES), np.zeros(LANES)
            for batch in range(batches):
                w.schedule.job, w.schedule.step, w.schedule.fit_slices = CANDIDATE + (batch > 0), 0, 0
                for _ in range(HORIZON // STEPS_A_SLICE):
                    self._twin.plan(1)
                    if calm:
                        r.offsets[:], r.roughness[:] = 0.0, 0.0
                for step in range(HORIZON):
                    taps.append(r.policy_x[step].T[alive > _LIKELY])
                    alive, earned = self._pay(r.outcome[step], alive, earned)
            returns.append(earned)
        return np.vstack(taps), float(np.nanmean(returns))

    def _pay(self, outcome: Array, alive: Array, earned: Array) -> tuple[Array, Array]:
        """In the plant's own rewards, with no price on travel or on nearing a limit."""
        endings = self._twin.memory.workspace.outcomes.endings["reward"]
        going = np.maximum(1 - outcome[FAILURE] - outcome[GOAL], 0)
        reward = going * outcome[REWARD] * self._policy.style.stride
        reward += sum(outcome[kind] * endings[kind] for kind in (FAILURE, GOAL))
        return alive * going, earned + alive * reward
