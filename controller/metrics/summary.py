"""The object that `--json` prints for a run, a trial or a replay."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from controller.learners.base import Learner
    from controller.runtime.loop import ControlLoop

Summary = dict[str, Any]


def identity(learner: Learner) -> dict[str, Any]:
    """All that it takes to build the learner anew."""
    return {
        "learner": learner.name,
        "plant": dataclasses.asdict(learner.spec),
        "settings": learner.settings,
        "seed": learner.seed,
    }


def counters(loop: ControlLoop) -> dict[str, Any]:
    """The figures that the journal does not hold."""
    learner = loop.agent.learner
    return {
        "rejected": loop.connection.rejected,
        "reconnects": loop.connection.session.reconnects,
        "shed": loop.agent.shed,
        "skipped_slices": loop.skipped_slices,
        "delay_ticks": loop.agent.delay,
        "dictionary_size": learner.dictionary_size,
        "dictionary_capacity": learner.dictionary_capacity,
    }


def summarise(
    learner: Learner, figures: dict[str, Any], counts: dict[str, Any], with_maps: bool = True
) -> Summary:
    """`figures` are a closed Tally's."""
    from controller.metrics.policy_maps import maps

    trail = figures.pop("trail", [])
    summary = identity(learner) | {"memory_bytes": learner.memory_bytes} | counts | figures
    return summary | {"maps": maps(learner, trail) if with_maps else None}
