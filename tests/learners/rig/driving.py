"""Running the rig learner on a plant, as the control loop does in lockstep."""

import math

from controller.learners.rig import RigLearner


def tuned(spec, settings=None, seed=0, **tuning):
    kind = type("Tuned", (RigLearner,), {"tuning": RigLearner.tuning._replace(**tuning)})
    return kind(spec, settings, seed)


def episode(learner, plant, seed=None, learning=True, baseline=None, spoil=lambda step, reading: reading):
    """Each step's state, drives, reward and whether the baseline drove. `spoil` may edit each reading."""
    state, steps, over = plant.reset(seed=seed)[0], [], False
    learner.observe(state, learner.spec.idle_action, 0, math.nan, False)
    while not over:
        drives = learner.choose((), learning, baseline(state) if baseline else None)
        learner.plan(learner.slices * learning)
        state, reward, terminated, truncated, _ = plant.step(drives)
        learner.observe(*spoil(len(steps), (state, drives, 1, reward, terminated)))
        steps.append((state, drives, reward, learner.baseline_drives))
        over = terminated or truncated
    return steps


def figures(learner, plant, episodes, seed, **options):
    """Of each episode."""
    return [
        episode(learner, plant, None if n else seed, **options) and plant.figures() for n in range(episodes)
    ]
