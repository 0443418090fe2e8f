"""Finding a user's own plant: `gym:ID` or `file.py:factory`."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from protocol.errors import UsageError
from sim_plant.plant import Plant, blame
from sim_plant.tasks import TaskOptions
from sim_plant.tasks.spaces import as_plant


def load_environment(task: str, options: TaskOptions) -> Plant:
    if task.startswith("gym:"):
        return as_plant(_from_gymnasium(task[4:]), task[4:], options)
    path, _, factory = task.rpartition(":")
    return as_plant(_from_file(Path(path), factory), Path(path).stem, options)


def _from_gymnasium(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise UsageError("gym: tasks need Gymnasium; install it with: pip install gymnasium") from None
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise UsageError(f"Gymnasium cannot make {name}: {error}") from None


def _from_file(path: Path, factory: str) -> Any:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    found = importlib.util.spec_from_file_location(f"tickwise_plant_{path.stem}", path)
    assert found
    assert found.loader
    sys.modules[found.name] = module = importlib.util.module_from_spec(found)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # It may import its neighbours.
    try:
        found.loader.exec_module(module)
        make = getattr(module, factory, None)
        if callable(make):
            return make()
    except Exception as error:
        raise blame(f"loading {path}", error) from error
    own = [name for name, x in vars(module).items() if getattr(x, "__module__", None) == found.name]
    raise UsageError(
        f"{path} has no function or class {factory!r}; it defines: {', '.join(own) or 'nothing'}"
    )
