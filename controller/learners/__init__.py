"""The learners by name. Importing this compiles nothing, and does not load numba."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from controller.learners.presets import preset
from protocol.errors import UsageError
from protocol.spec import Spec

if TYPE_CHECKING:
    from controller.learners.base import Learner

LEARNERS = {
    "bayesian-sarsa": "bayesian_sarsa:BayesianSarsa",
    "lspi": "lspi:Lspi",
    "adfq": "adfq:Adfq",
    "adfq-numeric": "adfq_numeric:AdfqNumeric",
    "ktd-q": "ktd_q:KtdQ",
    "q-learning": "q_learning:QLearning",
    "planner": "planner:Planner",
    "rig": "rig:RigLearner",
}
YARDSTICKS = {"baseline": "yardsticks:BaselineAlone", "random": "yardsticks:RandomPolicy"}
"""They learn nothing, and run in a learner's place to be compared with it."""


def learner_class(name: str) -> type[Learner]:
    if name not in (known := LEARNERS | YARDSTICKS):
        raise UsageError(f"there is no learner {name!r}; choose from {', '.join(known)}")
    module, attribute = known[name].split(":")
    found: type[Learner] = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found


def default_learner(spec: Spec) -> tuple[str, str]:
    """The best learner for a plant, and why."""
    if spec.drives:
        return "rig", "the plant has real-valued drives"
    if spec.states * spec.actions > 1_000_000:
        return "q-learning", "a model of over a million state-action pairs is too large to plan in"
    if not spec.discrete and (spec.dimensions > 20 or spec.actions > 32):
        return "bayesian-sarsa", "planning is too slow past 20 state dimensions or 32 actions"
    return "planner", "it learns a model and practises in it, so it needs the fewest real steps"


def make_learner(
    spec: Spec, name: str | None = None, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> Learner:
    """A learner for a plant, with its memory reserved and its code compiled.

    A learner that is asked for by name gets the papers' preset for the task, if there is one and
    `settings` doesn't hold `preset="none"`. The other `settings` override it.
    """
    given = dict(settings or {})
    wanted = given.pop("preset", "paper")
    if wanted not in ("paper", "none"):
        raise UsageError(f"preset cannot be {wanted!r}; choose from paper, none")
    if name is None:
        name = default_learner(spec)[0]
    elif wanted == "paper":
        given = preset(name, spec) | given
    check_able(name, spec, given)
    return learner_class(name)(spec, given, seed)


def check_able(name: str, spec: Spec, settings: Mapping[str, Any]) -> None:
    """Refuse a learner that cannot serve the plant, and name those that can."""
    rule = str(settings.get("exploration")).strip().lower()
    if objection := _objection(learner_class(name), spec, rule):
        able = [other for other in LEARNERS if not _objection(learner_class(other), spec, rule)]
        raise UsageError(f"{name} {objection}" + f". These can: {', '.join(able)}" * bool(able))


def _objection(kind: type[Learner], spec: Spec, rule: str) -> str | None:
    from controller.learners.exploration import BAYESIAN, RULES

    if rule in RULES[BAYESIAN:] and not kind.uncertain:
        return f"cannot use {rule} exploration, since it keeps no measure of its uncertainty"
    return kind.objection(spec)
