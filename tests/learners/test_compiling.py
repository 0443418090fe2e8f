"""Whatever befalls the cache of compiled code, or interrupts the compiler, a command ends cleanly."""

import ctypes
import itertools
import signal
import tempfile
import time

import numba
import pytest
from filelock import FileLock
from numba.core import caching, codegen

from controller.numerics import compiling
from controller.numerics.compile_progress import on_compile
from controller.numerics.compiling import entry_point, fetch
from controller.numerics.memory import Reserve, columns


def count(address, by):
    (total,) = fetch(address)
    total.so_far += by
    return total.so_far


def build():
    """Whether it had to compile."""
    compiled = []
    with on_compile(compiled.append):
        run = entry_point(count, {}, (Reserve(1).record(columns(so_far=int)),), (0,))
    assert (run(2), run(3)) == (2, 5)
    return bool(compiled)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 4]) + data[middle + 1 :]


def test_an_empty_or_damaged_cache_file_is_compiled_again_and_mended(cache):
    assert (build(), build()) == (True, False)
    damages = (lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data)))
    for kind, damage in (*itertools.product(("nbi", "nbc"), damages), ("nbc", flip_a_bit)):
        (file,) = cache.rglob(f"*.{kind}")
        file.write_bytes(damage(file.read_bytes()))
        assert (build(), build()) == (True, False)


def test_it_waits_for_another_that_compiles_the_same_code_but_not_for_ever(cache, monkeypatch):
    build()
    (lock,) = (file.with_suffix(".lock") for file in cache.rglob("*.nbi"))
    monkeypatch.setattr(compiling, "LONGEST_TURN", 0.3)
    with FileLock(lock):
        began = time.monotonic()
        build()
    assert time.monotonic() - began >= 0.3


def test_it_runs_uncached_where_nothing_is_writable(cache, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # How numba tries each folder.
    assert (build(), build()) == (True, True)


def test_it_runs_when_the_cache_cannot_be_saved(monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", lambda *_: open("/", "wb"))  # noqa: SIM115
    assert (build(), build()) == (True, True)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_inside_a_callback_of_llvm_stops_the_compiler(monkeypatch):
    finalize = codegen.JITCodeLibrary._finalize_specific
    press = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(
                codegen.JITCodeLibrary, "_finalize_specific", lambda self: press() or finalize(self)
            )
            build()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    build()
