"""Learning that the program is about to end, from any thread and whatever its main thread is doing.

Only the main thread can set one of Python's signal handlers, and it runs only when that thread next
runs Python. So on POSIX `faulthandler` takes the signals: any thread may register it, and it writes
to a pipe straight from the signal. Windows calls a console's handlers in a thread of their own.
"""

import atexit
import contextlib
import ctypes
import faulthandler
import functools
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

from protocol.command_line import say, stop_signals

_halts: list[Callable[[], None]] = []
_changing = threading.Lock()
_listening = contextlib.ExitStack()
_taken: dict[int, object] = {}  # Each signal that we hold, and the Python handler that it had then.


@contextlib.contextmanager
def before_exit(halt: Callable[[], None]) -> Iterator[None]:
    """Within the block, `halt` is called on a stop signal, on a console's closing and at exit.

    A signal that would kill the program waits for it. Ctrl-Z is refused.
    """
    with _changing:
        if not _halts:
            _listening.enter_context(_console_events() if sys.platform == "win32" else _signals())
        _halts.append(halt)
    try:
        yield
    finally:
        with _changing:
            _halts.remove(halt)
            if not _halts:
                _listening.close()


@atexit.register
def halt_all() -> None:
    for halt in list(_halts):
        halt()


@functools.cache  # It must outlive any call of it that is under way.
def _console_handler() -> object:
    def on_event(_: int) -> bool:
        halt_all()
        return False  # The event goes on to have its usual effect.

    return ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(on_event)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _console_events() -> Iterator[None]:
    """Ctrl-C, Ctrl-Break, a closed window, logging off and shutting down."""
    set_handler = ctypes.windll.kernel32.SetConsoleCtrlHandler  # type: ignore[attr-defined]
    set_handler(_console_handler(), True)
    try:
        yield
    finally:
        set_handler(_console_handler(), False)


@contextlib.contextmanager
def _signals() -> Iterator[None]:
    wanted = [n for n in (*stop_signals(), signal.SIGTSTP) if signal.getsignal(n) != signal.SIG_IGN]
    pipes = {number: os.pipe() for number in (0, *wanted)}  # That of 0 ends the listener.
    deadly = [number for number in stop_signals() if signal.getsignal(number) == signal.SIG_DFL]
    for number in wanted:
        _taken[number] = signal.getsignal(number)
        os.set_blocking(pipes[number][1], False)
        pass_on = number not in (*deadly, signal.SIGTSTP)
        faulthandler.register(number, pipes[number][1], all_threads=False, chain=pass_on)
        signal.siginterrupt(number, True)  # As with Python's own handlers.
    readers = {reader: number for number, (reader, _) in pipes.items()}
    listener = threading.Thread(target=_listen, args=(readers, deadly), name="tickwise signals", daemon=True)
    listener.start()
    try:
        yield
    finally:
        _give_signals_back()
        os.write(pipes[0][1], b"\0")
        listener.join()
        for descriptor in sum(pipes.values(), ()):
            os.close(descriptor)


def _listen(readers: dict[int, int], deadly: list[int]) -> None:
    while True:
        for reader in sorted(select.select(readers, (), ())[0], key=readers.__getitem__, reverse=True):
            if not (number := readers[reader]):
                return
            if number == signal.SIGTSTP:
                say("not suspending: the action would stay on, with no watchdog")
                time.sleep(0.05)  # What faulthandler writes comes in many pieces.
            else:
                halt_all()
                if number in deadly:
                    faulthandler.unregister(number)
                    os.kill(os.getpid(), number)
            os.read(reader, 65_536)


def _give_signals_back() -> None:
    for number, handler in _taken.items():
        if signal.getsignal(number) == handler:  # Else the program has since set a handler of its own.
            faulthandler.unregister(number)
    _taken.clear()


def _forget() -> None:
    """A forked child serves no plant, and its signals are not its parent's."""
    _give_signals_back()
    _halts.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
