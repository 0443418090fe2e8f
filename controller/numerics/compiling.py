"""How code is compiled. Every use of numba's private options is here."""

import contextlib
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime (`_nrt`) there is no allocator: code that would allocate does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


def compiled(function: F) -> F:
    """Compile `function` with no allocator and no bounds checks."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """As `compiled`, for a small function that only compiled code calls."""
    return cast(F, numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function))


def entry_point(
    template: Callable[..., Any], parts: dict[str, Any], example: tuple[Any, ...]
) -> Callable[..., Any]:
    """Compile `template`, or load it from the disk cache, with the globals in `parts` replaced.

    The result skips numba's dispatch on types, so its arguments must have the types of `example`.
    """
    function = FunctionType(template.__code__, template.__globals__ | parts, template.__name__)
    # numba names a cache file after the function, and checks only that function's own source file.
    sources = set(_source_files([template, *parts.values()], set()))
    digest = hashlib.sha256(repr([part.py_func.__qualname__ for part in parts.values()]).encode())
    for source in sorted(sources):
        digest.update(Path(source).read_bytes())
    function.__qualname__ = f"{template.__name__}_{digest.hexdigest()[:16]}"
    dispatcher = numba.njit(**_OPTIONS, cache=True)(function)
    return cast(Callable[..., Any], dispatcher.compile(tuple(map(numba.typeof, example))))


@contextlib.contextmanager
def on_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, as soon as anything has to be compiled and not just loaded."""
    waiting = [announce]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            while waiting:
                waiting.pop()()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _source_files(things: list[Any], seen: set[str]) -> Iterator[str]:
    """The files of our own modules that `things` come from, and those that they draw on in turn."""
    for thing in things:
        name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
        if isinstance(name, str) and name not in seen and (not seen or name.startswith("controller.")):
            seen.add(name)
            yield str(sys.modules[name].__file__)
            yield from _source_files(list(vars(sys.modules[name]).values()), seen)
