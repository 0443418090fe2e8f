"""How code is compiled, and cached. Every use of numba's private options is here, or in `linking`."""

import contextlib
import functools
import gc
import hashlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core import caching, codegen, compiler_lock, config, event
from numba.extending import intrinsic, is_jitted

from controller.numerics import compile_progress, linking, nests
from protocol.command_line import stop_signals

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime (`_nrt`) there is no allocator: code that would allocate does not compile.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
    "pipeline_class": linking.Pipeline,
}
_DIGEST_BYTES = hashlib.sha256().digest_size
LONGEST_TURN = 120
"""In seconds: how long to wait for another process that is compiling the same code, and may be stopped."""


def has_wide_vectors() -> bool:
    """Whether code is compiled for AVX-512, whose registers hold four times what AVX2's or NEON's do."""
    return "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())


def compiled(function: F) -> F:
    """Compile `function` with no allocator and no bounds checks. Only compiled code may call it."""
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


def inlined(function: F) -> F:
    """As `compiled`, for a small function."""
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def view(function: F) -> F:
    """As `compiled`, for one that returns part of an array. With no allocator, it has to be pasted in."""
    return cast(F, numba.njit(**_OPTIONS, no_cpython_wrapper=True, inline="always")(function))


def as_python(function: F) -> F:
    """A compiled function that calls no other, for Python to run."""
    return cast(F, function.py_func)  # type: ignore[attr-defined]


def fetch(address: int) -> Any:
    """In a template for `entry_point`: the memory that it was given."""
    raise NotImplementedError


def entry_point(
    template: Callable[..., Any], parts: dict[str, Any], memory: tuple[Any, ...], example: tuple[Any, ...]
) -> Callable[..., Any]:
    """`template` compiled with the globals in `parts` replaced, and its first argument bound.

    Converting a nest of arrays takes numba longer than many a step, so `memory` is laid out once
    (see `nests`), and the template gets an address to `fetch` it from. The other arguments are
    converted to the types of `example`.
    """
    kind, words = nests.lay_out(memory)
    # numba names a cache file after the function, and checks only that function's own source file.
    digest = hashlib.sha256(repr([kind, *(part.py_func.__qualname__ for part in parts.values())]).encode())
    for source in sorted(_source_files([template, entry_point, *parts.values()], set())):
        digest.update(Path(source).read_bytes())

    def load(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return nests.load(context, builder, kind, builder.inttoptr(values[0], nests.POINTER))

    fetching = {"fetch": intrinsic(lambda _, address: (kind(numba.intp), load))}
    function = FunctionType(template.__code__, template.__globals__ | parts | fetching, template.__name__)
    function.__qualname__ = f"{template.__name__}_{digest.hexdigest()[:16]}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(
            RuntimeError, OSError
        ):  # No folder is writable, so it is compiled every time.
            dispatcher._cache = _CheckedCache(function)
            stack.enter_context(dispatcher._cache.turn())
        stack.enter_context(_signals_between_passes())
        stack.enter_context(event.install_listener("numba:compile", _Progress(function)))
        stack.enter_context(compiler_lock.global_compiler_lock)
        stack.enter_context(linking.remembered_signatures(dispatcher.typingctx))
        if gc.isenabled():  # The compiler makes millions of objects that stay, and little garbage.
            gc.disable()
            stack.callback(gc.enable)
        run = dispatcher.compile((numba.intp, *map(numba.typeof, example)))
    bound = functools.partial(run, words.ctypes.data)
    vars(bound)["keeps_alive"] = memory, words
    return bound


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Machine code is stored with its digest, since a damaged copy would load and then crash."""

    def _save_data(self, name: str, data: Any) -> None:
        code = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(code + hashlib.sha256(code).digest())

    def _load_data(self, name: str) -> Any:
        stored = Path(self._data_path(name)).read_bytes()
        code, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        return super()._load_data(name) if hashlib.sha256(code).digest() == digest else None

    def _load_index(self) -> Any:
        try:
            return dict(super()._load_index())
        except Exception:  # A damaged index can fail in any way, and is written anew.
            return {}


class _WithUnits(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, result: Any) -> Any:
        return result.library.units, super().reduce(result)

    def rebuild(self, context: Any, stored: Any) -> Any:
        linking.load_units(context.codegen(), stored[0])
        return super().rebuild(context, stored[1])


class _CheckedCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose faults cost only the time to compile again."""

    _impl_class = _WithUnits

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def turn(self) -> Any:
        """A lock, so that of several processes one compiles and the rest load what it saves."""
        return FileLock(Path(self._cache_path, f"{self._impl.filename_base}.lock")).acquire(LONGEST_TURN)

    def _guard_against_spurious_io_errors(self) -> Any:
        return contextlib.suppress(Exception)


class _AtStart(event.Listener):  # type: ignore[misc]
    """Makes the calls that are waiting, each once, when one of numba's events starts."""

    def __init__(self, waiting: list[Callable[[], Any]]) -> None:
        self.waiting = waiting

    def on_start(self, _: Any) -> None:
        while self.waiting:
            self.waiting.pop()()

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def _signals_between_passes() -> Iterator[None]:
    """Put off the handlers of Ctrl-C and the like until the compiler is between two passes.

    Raised inside one of LLVM's callbacks or finalisers, a KeyboardInterrupt is printed and then lost.
    """
    listener = _AtStart([])
    numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}

    def put_off(number: int, frame: Any) -> None:
        listener.waiting[:] = [functools.partial(handlers[number], number, frame)]

    try:
        for number in handlers:
            signal.signal(number, put_off)
        with event.install_listener("numba:run_pass", listener):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    listener.on_start(None)


class _Progress(event.Listener):  # type: ignore[misc]
    """Counts the functions that are compiled, out of those that the entry point names, however deep."""

    def __init__(self, entry: FunctionType) -> None:
        self._entry, self._left, self._total = entry, set[Any](), 0

    def on_start(self, _: Any) -> None:
        if not self._total:
            self._find(self._entry)
            self._total = len(self._left)
            self._tell()

    def on_end(self, ended: Any) -> None:
        if (function := ended.data["dispatcher"].py_func) is self._entry:
            self._left.clear()
        self._left.discard(function)
        self._tell()

    def _find(self, function: Any) -> None:
        self._left.add(function)
        names = function.__code__.co_names
        named = [function.__globals__.get(name) for name in names]
        modules = [vars(thing) for thing in named if isinstance(thing, ModuleType)]
        for callee in filter(is_jitted, named + [module.get(name) for module in modules for name in names]):
            if not callee.overloads and callee.py_func not in self._left:
                self._find(callee.py_func)

    def _tell(self) -> None:
        for listener in compile_progress.listeners:
            listener(1 - len(self._left) / self._total)


def _source_files(things: list[Any], seen: set[str]) -> Iterator[str]:
    """The files of our own modules that `things` come from, and those that they draw on in turn."""
    for thing in things:
        name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
        if isinstance(name, str) and name not in seen and (not seen or name.startswith("controller.")):
            seen.add(name)
            yield str(sys.modules[name].__file__)
            yield from _source_files(list(vars(sys.modules[name]).values()), seen)
