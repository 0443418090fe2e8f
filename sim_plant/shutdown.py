"""A clean-up that runs whole, whichever signal stops the main thread."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from protocol.command_line import stop_signals
from sim_plant.exits import halt_all


class _Stopped(BaseException):
    """Unwinds to the clean-up, past any `except Exception` in a user's plant."""


@contextlib.contextmanager
def always_finally(clean_up: Callable[[], None]) -> Iterator[None]:
    """A stop signal interrupts the block but never `clean_up`, and has its usual effect afterwards."""
    caught: list[int] = []
    interruptible = True

    def on_stop(number: int, _: object) -> None:
        nonlocal interruptible
        caught.append(number)
        if interruptible:
            interruptible = False
            raise _Stopped

    with contextlib.ExitStack() as stack:
        stack.callback(_resend, caught)
        for number in stop_signals():
            stack.enter_context(_handling(number, on_stop))
        try:
            yield
            interruptible = False
        except _Stopped:
            pass
        finally:
            interruptible = False
            clean_up()


def _resend(caught: list[int]) -> None:
    if caught:
        halt_all()  # Other threads may be serving plants too.
        signal.raise_signal(caught[0])


@contextlib.contextmanager
def _handling(number: int, handler: Callable[[int, object], None]) -> Iterator[None]:
    """Only the main thread can handle a signal, and one that is ignored stays so."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(number) == signal.SIG_IGN
    ):
        yield
        return
    old = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, old)
