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

from controller.display.compiling import CompileProgress
from controller.numerics import compiling, linking
from controller.numerics.compile_progress import on_compile
from controller.numerics.compiling import compiled, entry_point, fetch
from controller.numerics.memory import Reserve, columns


def count(address, by):
    (total,) = fetch(address)
    total.so_far += by
    return total.so_far


def build():
    """Whether it had to compile."""
    shares = []
    with on_compile(shares.append):
        run = entry_point(count, {}, (Reserve(1).record(columns(so_far=int)),), (0,))
    assert (run(2), run(3)) == (2, 5)
    return bool(shares)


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


@compiled
def _add_to(total, by):
    total.so_far += by


def count_in_a_unit(address, by):
    (total,) = fetch(address)
    _add_to(total, by)
    return total.so_far


def test_a_unit_from_the_second_process_is_linked_and_cached_and_progress_runs_to_the_end(monkeypatch):
    monkeypatch.setattr(linking, "UNIT", 0)
    sent, shares, object_code = [], [], linking.object_code
    monkeypatch.setattr(linking, "object_code", lambda *given: sent.append(given) or object_code(*given))
    with on_compile(shares.append):
        for _ in range(2):
            run = entry_point(count_in_a_unit, {}, (Reserve(1).record(columns(so_far=int)),), (0,))
            assert (run(2), run(3)) == (2, 5)
    assert (len(sent), shares) == (1, [0, 0.5, 1])


def test_progress_is_a_few_lines_in_a_pipe(capsys):
    show = CompileProgress()
    for hundredths in range(101):
        show(hundredths / 100)
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == [
        "0%",
        "25%",
        "50%",
        "75%",
        "100%",
    ]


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
