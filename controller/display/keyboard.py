"""The monitor's keys, and the commands that they stand for."""

import contextlib
import os
import select
import sys
from collections.abc import Callable, Iterator

_COMMANDS = {"p": "pause", " ": "pause", "r": "resume", "f": "freeze", "l": "learn"}
_HELP = "p pause   r resume   f freeze   l learn   s setpoint   q quit"
_ESCAPE, _ERASE = "\x1b", "\x7f\b"


def is_foreground() -> bool:
    """Whether the input is a terminal, and a job in the background would not be stopped for reading it."""
    try:
        return sys.stdin.isatty() and (sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp())
    except (AttributeError, OSError):
        return False


@contextlib.contextmanager
def key_presses() -> Iterator[Callable[[], str]]:
    """Yields a function that returns what has been typed since its last call. The input is a terminal."""
    if sys.platform == "win32":
        import msvcrt

        yield lambda: "".join(msvcrt.getwch() for _ in iter(msvcrt.kbhit, 0))
    else:
        import termios
        import tty

        before = termios.tcgetattr(terminal := sys.stdin.fileno())
        tty.setcbreak(terminal)
        try:
            yield (
                lambda: (
                    os.read(terminal, 256).decode(errors="ignore")
                    if select.select([terminal], [], [], 0)[0]
                    else ""
                )
            )
        finally:
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


class Keys:
    def __init__(self) -> None:
        self._typed: str | None = None  # A setpoint that is being entered.

    @property
    def prompt(self) -> str:
        return (
            _HELP if self._typed is None else f"VALUE or NAME=VALUE, then Enter; Esc cancels: {self._typed}"
        )

    def commands(self, pressed: str) -> Iterator[str]:
        """Raises KeyboardInterrupt on q. Text that is pasted by mistake must not start the plant."""
        if self._typed is None and len(set(pressed)) > 1 and not pressed.startswith("s"):
            return
        for key in pressed:
            if key == _ESCAPE:  # An arrow key's letters follow it.
                self._typed = None
                return
            if self._typed is None:
                if key.lower() == "q":
                    raise KeyboardInterrupt
                if key.lower() == "s":
                    self._typed = ""
                elif key.lower() in _COMMANDS:
                    yield _COMMANDS[key.lower()]
            elif key in "\r\n":
                typed, self._typed = self._typed.strip(), None
                if typed:
                    yield typed if "=" in typed else f"setpoint={typed}"
                return
            else:
                self._typed = self._typed[:-1] if key in _ERASE else self._typed + key * key.isprintable()
