"""The object that `--json` prints for a run, a trial or a replay."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from controller.learners.base import Learner
    from controller.metrics.tally import Tally
    from controller.runtime.agent import Agent
    from controller.runtime.loop import ControlLoop

Summary = dict[str, Any]

MODES = {
    "learning": "",
    "resumed": "resumed",
    "frozen": "frozen",
    "frozen-best": "frozen at its best",
    "offline": "trained on a recording",
}
"""What earned a summary's figures, and how that is said after the learner's name."""


def title(learner: str, mode: str) -> str:
    return f"{learner} ({MODES[mode]})" if MODES[mode] else learner


def identity(learner: Learner) -> dict[str, Any]:
    """All that it takes to build the learner anew."""
    return {
        "learner": learner.name,
        "plant": learner.spec.as_json(),
        "settings": learner.settings,
        "seed": learner.seed,
    }


def given(baseline: str | None, reward: str | None) -> dict[str, Any]:
    """The user's own parts of a run, by the text of their flags."""
    return {"baseline": baseline or None, "reward": reward or None}


def agent_counters(agent: Agent) -> dict[str, Any]:
    learner = agent.learner
    return {
        "shed": agent.shed,
        "overrides": agent.overrides,
        "delay_ticks": agent.delay,
        "dictionary_size": learner.dictionary_size,
        "dictionary_capacity": learner.dictionary_capacity,
        "plant_changes": learner.changes - agent.earlier_changes,
        "forced_slices": learner.forced_slices,
    }


def counters(loop: ControlLoop) -> dict[str, Any]:
    """The figures that the journal does not hold."""
    return agent_counters(loop.agent) | {
        "rejected": loop.connection.rejected,
        "reconnects": loop.connection.session.reconnects,
        "skipped_slices": loop.skipped_slices,
    }


def summarise(
    learner: Learner, mode: str, tally: Tally, counts: dict[str, Any], with_maps: bool = True
) -> Summary:
    from controller.metrics.policy_maps import maps

    summary = (
        identity(learner) | {"mode": mode, "memory_bytes": learner.memory_bytes} | counts | tally.close()
    )
    return summary | {"maps": maps(learner, tally.trail.states()) if with_maps else None}
