"""tickwise's controller. docs/python-api.md describes what may be relied on."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from controller.learners import LEARNERS, make_learner
from protocol.spec import Spec

if TYPE_CHECKING:
    from controller.learners.base import Learner

__all__ = ["LEARNERS", "Spec", "load_learner", "make_learner", "save_learner"]


def save_learner(learner: Learner, path: str | Path) -> None:
    """Write a checkpoint, atomically."""
    from controller.storage import checkpoint, locations

    with locations.claim(Path(path)):
        checkpoint.save_learner(learner, path)


def load_learner(path: str | Path, best: bool = False, settings: Mapping[str, Any] | None = None) -> Learner:
    """The newest in a checkpoint, or else the best. `settings` are those that a resumed run may change."""
    from controller.storage.checkpoint import Checkpoint

    saved = Checkpoint.read(path)
    return (saved.best() if best else saved).build(settings)
