"""The rig learner's parameters and workspace: the models, the networks in training, and their schedule."""

from typing import NamedTuple

import numpy as np

from controller.learners.rig import features, network
from controller.learners.rig.dynamics import Dynamics, make_dynamics
from controller.learners.rig.fitting import Fit, make_fit
from controller.learners.rig.layout import Layout, make_layout
from controller.learners.rig.network import Trainee
from controller.learners.rig.outcomes import Outcomes, make_outcomes
from controller.learners.rig.rival import Rival, make_rival
from controller.learners.rig.rollouts import Rollouts, Taps, Work, make_rollouts, make_work
from controller.learners.rig.taps import make_scales, make_taps, padded
from controller.learners.rig.tuning import Tuning
from controller.numerics.batch import LANES, batches
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import generator
from protocol.spec import Spec

NORMALS = 4096
"""The length of the table from which rollouts take their noise."""

SCHEDULE = columns(
    job=int,
    step=int,  # Up to HORIZON it plays, and then it pulls back.
    fit_slices=int,  # Those that are due before the next job.
    updates=int,
    cycles=int,
    warm_up=int,  # For how many more updates the policy waits for a new model and critic.
    searching=int,  # As the outcomes were when the gauge was last measured.
    candidate_return=float,
    incumbent_return=float,
    trial_seed="u8",
    reach=float,  # How far a full drive has been taking a rollout, ...
    half_reach=float,  # ... and the first half of one.
)
AUDIT = columns(row=int, advantage=float)


class Parameters(NamedTuple):
    plant: Layout
    taps: Taps
    coordinates: int  # How many of the dynamics' taps are the kernel's.
    tuning: Tuning
    normals: Array
    blank: Array  # The weights of a policy that does nothing.


class Workspace(NamedTuple):
    dynamics: Dynamics
    outcomes: Outcomes
    fit: Fit
    actor: Trainee
    scales: Array  # Of the actor's and the critic's taps.
    candidate: Array  # A running average of the actor's weights.
    critic: Trainee
    rollouts: Rollouts
    rival: Rival
    audit: Array  # [lane] AUDIT; see `audit`
    schedule: Record
    rng: Array
    dither_rng: Array
    scratch: Work


def make_parameters(reserve: Reserve, spec: Spec, k: Tuning, random: np.random.Generator) -> Parameters:
    plant = make_layout(reserve, spec)
    kernel = padded(features.kernel_taps(plant))
    taps = Taps(
        policy=make_taps(reserve, features.policy_taps(plant)),
        dynamics=make_taps(reserve, [*kernel, *features.linear_taps(plant)]),
        outcomes=make_taps(reserve, features.outcome_taps(plant)),
    )
    normals = reserve.array(NORMALS, random.standard_normal(NORMALS), np.float32)
    blank = batches(reserve, network.weight_rows(len(taps.policy), len(spec.drives)))
    return Parameters(plant, taps, len(kernel), k, normals, blank)


def make_workspace(
    reserve: Reserve, p: Parameters, points: int, random: np.random.Generator, seed: int
) -> Workspace:
    plant, taps, k = p.plant, p.taps, p.tuning
    actor = network.make_trainee(reserve, len(taps.policy), len(plant.drives), random)
    model, draft = (make_dynamics(reserve, plant, taps.dynamics, p.coordinates, points) for _ in range(2))
    return Workspace(
        dynamics=model,
        outcomes=make_outcomes(reserve, taps.outcomes, random),
        fit=make_fit(reserve, plant, taps, draft, k),
        actor=actor,
        scales=make_scales(reserve, taps.policy),
        candidate=reserve.array(actor.weights.shape, actor.weights, np.float32),
        critic=network.make_trainee(reserve, len(taps.policy), 1, random),
        rollouts=make_rollouts(reserve, plant, taps, points),
        rival=make_rival(reserve, plant),
        audit=reserve.rows(LANES, AUDIT),
        schedule=reserve.record(SCHEDULE, reach=1.5 * k.least_reach),
        rng=generator(reserve, seed, 1),
        dither_rng=generator(reserve, seed, 0),
        scratch=make_work(reserve, plant, taps, points),
    )
