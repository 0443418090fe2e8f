"""Finding a user's own plant: `gym:ID` or `file.py:factory`."""

import dataclasses
from pathlib import Path
from typing import Any

from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant.plant import Plant, blame
from sim_plant.tasks import TaskOptions
from sim_plant.tasks.wrappers import check_not_forwarded
from sim_plant.user_files import load_callable


def load_environment(task: str, options: TaskOptions) -> Plant:
    if task.startswith("gym:"):
        return as_plant(_from_gymnasium(task[4:], options.arguments), task[4:], options, foreign=True)
    path, _, factory = task.rpartition(":")
    return as_plant(_from_file(Path(path), factory, options.arguments), Path(path).stem, options)


def as_plant(environment: Any, name: str, options: TaskOptions, foreign: bool = False) -> Plant:
    """`environment` itself, if it has a Spec."""
    if isinstance(getattr(environment, "spec", None), Spec):
        if dataclasses.replace(options, arguments={}) != TaskOptions():
            raise UsageError(f"{name} has a Spec of its own, so --bounds and the like don't apply")
        check_not_forwarded(environment)
        return environment  # type: ignore[no-any-return]
    for needed in ("reset", "step", "observation_space", "action_space"):
        if not hasattr(environment, needed):
            raise UsageError(f"{name} is not a plant: a {type(environment).__name__} has no {needed}")
    _gymnasium()
    from sim_plant.tasks.adapter import Environment

    return Environment(environment, name, options, foreign)


def _gymnasium() -> Any:
    try:
        import gymnasium
    except ImportError:
        raise UsageError("this task needs Gymnasium; install it with: pip install gymnasium") from None
    return gymnasium


def _from_gymnasium(name: str, arguments: dict[str, Any]) -> Any:
    make = _gymnasium().make
    try:
        return make(name, **{"disable_env_checker": True} | arguments)
    except Exception as error:  # An environment's own constructor may raise anything.
        raise UsageError(f"Gymnasium cannot make {name}: {type(error).__name__}: {error}") from None


def _from_file(path: Path, factory: str, arguments: dict[str, Any]) -> Any:
    make = load_callable(path, factory, "plant")
    try:
        return make(**arguments)
    except Exception as error:
        raise blame(f"loading {path}", error) from error
