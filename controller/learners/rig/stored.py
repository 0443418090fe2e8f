"""Checking the rig learner's stored arrays, and carrying on from those that come with no workspace."""

import numpy as np

from controller.learners.base import Memory
from controller.learners.entry import MAX_IN_FLIGHT
from controller.learners.restoring import Arrays, require, within
from controller.learners.rig import fitting, training
from controller.learners.rig.policy import LONGEST_STRIDE
from controller.learners.rig.rollouts import HORIZON
from controller.numerics.batch import BLOCK

WARM_UP = 600
"""For how many updates a stored policy waits while a new model and critic catch up."""


def in_use(arrays: Arrays) -> dict[str, int]:
    rows = int(arrays["experience.counts"]["rows"][0])
    return {f"experience.log.{name}": rows for name in ("states", "drives", "steps")}


def check(arrays: Arrays) -> None:
    counts, steps = arrays["experience.counts"][0], arrays["experience.log.steps"]
    rows, style = len(steps), arrays["policy.style"]
    sound = counts["changed_at"] <= rows <= counts["seen"] and 0 < counts["old_weight"] <= 1
    require(sound and counts["delay"] <= MAX_IN_FLIGHT, "experience.counts")
    require((steps["age"] <= np.arange(rows)).all(), "experience.log.steps.age")
    require((np.diff(steps["age"]) == 1)[steps["age"][1:] > 0].all(), "experience.log.steps.age")
    require(within(arrays["experience.endings"], 0, max(rows, 1)), "experience.endings")
    shares = np.concatenate([style["authority"], style["dither"]])
    require(within(style["stride"], 1, LONGEST_STRIDE + 1) and within(shares, 0, 1.001), "policy.style")
    require((arrays["policy.noises"] >= 0).all(), "policy.noises")


def check_workspace(m: Memory, arrays: Arrays) -> None:
    def stored(name: str) -> np.ndarray:
        return arrays[f"workspace.{name}"]

    blank, rows = m.workspace.fit, len(arrays["experience.log.steps"])
    for name in ("dynamics", "fit.draft"):
        shape = stored(f"{name}.shape")[0]
        sound = shape["points"] <= len(blank.draft.points) and shape["points"] % BLOCK == 0
        require(sound and shape["stride"] <= LONGEST_STRIDE, f"workspace.{name}.shape")
        require(
            within(stored(f"{name}.partners"), 0, len(blank.draft.partners)), f"workspace.{name}.partners"
        )
    for name, fit in (("regression", blank.regression), ("reward.regression", blank.reward.regression)):
        require((stored(f"fit.{name}.kinds") == fit.kinds).all(), f"workspace.fit.{name}")
    require(
        within(stored("fit.dictionary.sizes"), 0, blank.dictionary.capacity + 1), "workspace.fit.dictionary"
    )
    p, s = stored("fit.progress")[0], stored("schedule")[0]
    starting = p["stage"] == fitting.MEASURE and p["cursor"] == 0
    under_way = 0 < p["rows"] <= rows and stored("fit.draft.shape")["stride"][0] > 0
    sound = p["stage"] <= fitting.SOLVE and 1 <= p["stride"] <= LONGEST_STRIDE and p["new_from"] <= rows
    require(sound and (starting or under_way), "workspace.fit.progress")
    watch = stored("fit.watch")[0]
    sound = max(watch["since"], watch["earlier_change"]) <= rows and 0 < watch["earlier_weight"] <= 1
    require(sound, "workspace.fit.watch")
    last_step = 2 * HORIZON if s["job"] < training.CANDIDATE else HORIZON - 1
    sound = s["job"] < training.JOBS and s["step"] <= last_step and s["step"] % training.STEPS_A_SLICE == 0
    require(sound and s["fit_slices"] <= m.parameters.tuning.fit_slices, "workspace.schedule")


def rebuild_workspace(m: Memory) -> None:
    w, policy = m.workspace, m.policy
    w.actor.weights[:] = w.candidate[:] = policy.weights
    w.scales[:] = policy.scales
    w.fit.progress.stride = policy.style.stride
    if m.experience.counts.rows:
        w.schedule.updates, w.schedule.warm_up = m.experience.counts.seen, WARM_UP
