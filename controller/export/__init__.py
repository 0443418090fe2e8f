"""A learner's greedy policy as one C header that needs no library."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from controller.export.header import Header
from controller.export.table import action_table
from protocol.errors import UsageError

if TYPE_CHECKING:
    from controller.learners.base import Learner

# For continuous states: the module here whose `write(header, learner)` adds the tables and the code.
WRITERS = {
    "bayesian-sarsa": "bayesian_sarsa",
    "lspi": "lspi",
    "planner": "planner",
    "rig": "rig",
}


def export_policy(learner: Learner, prefix: str = "policy", step_seconds: float | None = None) -> Header:
    """The learner's exact policy. Its `text` states the rate of `step_seconds`."""
    header = Header(learner.spec, learner.name, prefix, step_seconds)
    if learner.spec.discrete:
        action_table(header, learner)
    elif learner.name in WRITERS:
        importlib.import_module(f"{__name__}.{WRITERS[learner.name]}").write(header, learner)
    else:
        raise UsageError(f"{learner.name} cannot be exported for continuous states")
    return header
