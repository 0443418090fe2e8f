"""Loading a function or a class from a user's own Python file."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from protocol.errors import UsageError
from sim_plant.plant import blame


def load_callable(path: Path, name: str, role: str) -> Callable[..., Any]:
    """The source is always read anew, since Python's cache misses an edit within the same second."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    module = ModuleType(f"tickwise_{role}_{path.stem}")
    sys.modules[module.__name__], module.__file__ = module, str(path.absolute())
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # It may import its neighbours.
    try:
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    except Exception as error:
        raise blame(f"loading {path}", error) from error
    if callable(found := getattr(module, name, None)):
        return found  # type: ignore[no-any-return]
    own = [key for key, x in vars(module).items() if getattr(x, "__module__", None) == module.__name__]
    raise UsageError(f"{path} has no function or class {name!r}; it defines: {', '.join(own) or 'nothing'}")
