"""How code is compiled. Every use of numba's private options is here."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime (`_nrt`) there is no allocator: code that would allocate does not compile.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}
_ROOM = 1 << 15  # Bytes for a converted nest: some 500 arrays.


def compiled(function: F) -> F:
    """Compile `function` with no allocator and no bounds checks. Only compiled code may call it."""
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


def inlined(function: F) -> F:
    """As `compiled`, for a small function."""
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def merged(function: F) -> F:
    """As `compiled`, for a large function with one caller.

    numba optimises a function again within each one above it, so pasting it in saves seconds of compiling.
    """
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True, inline="always")(function))


def fetch(address: int) -> Any:
    """In a template for `entry_point`: the memory that it was given."""
    raise NotImplementedError


def entry_point(
    template: Callable[..., Any], parts: dict[str, Any], memory: tuple[Any, ...], example: tuple[Any, ...]
) -> Callable[..., Any]:
    """`template` compiled with the globals in `parts` replaced, and its first argument bound.

    Converting a nest of arrays takes numba longer than many a step, so `memory` is converted once,
    and the template gets an address to `fetch` it from. The other arguments are converted to the
    types of `example`.
    """
    kind = numba.typeof(memory)
    # numba names a cache file after the function, and checks only that function's own source file.
    digest = hashlib.sha256(repr([kind, *(part.py_func.__qualname__ for part in parts.values())]).encode())
    for source in sorted(_source_files([template, *parts.values()], set())):
        digest.update(Path(source).read_bytes())

    def build(source: Callable[..., Any], replaced: dict[str, Any], *signature: Any) -> Any:
        function = FunctionType(source.__code__, source.__globals__ | replaced, source.__name__)
        function.__qualname__ = f"{source.__name__}_{digest.hexdigest()[:16]}"
        return numba.njit(**_OPTIONS, cache=True)(function).compile(signature)

    def load(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()), align=8)

    converted = np.zeros(_ROOM // 8, np.int64)
    address = converted.ctypes.data
    build(_deposit, {}, numba.intp, kind)(address, memory)
    fetching = {"fetch": intrinsic(lambda _, address: (kind(numba.intp), load))}
    bound = functools.partial(
        build(template, parts | fetching, numba.intp, *map(numba.typeof, example)), address
    )
    vars(bound)["keeps_alive"] = memory, converted
    return bound


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, address: Any, value: Any) -> Any:
    def store(context: Any, builder: Any, _: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= _ROOM
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), align=8)
        return context.get_dummy_value()

    return numba.void(address, value), store


def _deposit(address: int, memory: tuple[Any, ...]) -> None:
    _store(address, memory)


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
