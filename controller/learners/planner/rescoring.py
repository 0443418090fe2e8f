"""Giving the planner another reward: a new planner learns from its kept steps, scored again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from controller.learners.choosing import Chooser


def relearn(old: Chooser, new: Chooser, reward: Callable[[Any, Any, Any], float]) -> None:
    """The steps come in their order, and exploring fades over them as it did.

    An ending whose last state was never read cannot be scored, and is left out.
    """
    e, covered = old.memory.experience, "experience.screen.covered"
    new.whole_arrays()[covered][:] = old.whole_arrays()[covered]  # Every kept reading has been believed.
    steps, episodes = e.steps[: e.counts.kept], old.explorer.progress.decays
    watched = e.optimism.watched / max(e.counts.seen, 1)
    for row in np.argsort(steps["number"]):
        step, state, next_state = steps[row], e.states[row], e.next_states[row]
        if not step["guessed"]:
            action = int(step["action"])
            new.explorer.progress.decays = episodes * step["number"] // e.counts.seen
            new.memory.experience.optimism.watched = new.memory.experience.counts.seen * watched
            new.learn(
                state, action, reward(state, action, next_state), next_state, action, bool(step["ended"])
            )
            new.plan(new.slices)
    new.explorer.progress.decays = episodes
