"""Progress on standard error: a live picture on a terminal, and plain lines in a pipe."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments

from controller.display.dashboard import dashboard
from controller.display.lines import progress_line

_LINE_EVERY = 2.0


class Progress:
    """It writes from a thread of its own, so a paused terminal or a full pipe holds nothing up."""

    def __init__(
        self, enabled: bool, file: TextIO | None = None, pause: Callable[[], None] = lambda: None
    ) -> None:
        """If it is not `enabled`, only notes are written. `pause` is called between a picture's lines."""
        self._enabled, self._pause = enabled, pause
        self._console = Console(stderr=True, file=file, markup=False, highlight=False, emoji=False)
        self._view: dict[str, Any] | None = None
        self._notes: deque[str] = deque(maxlen=200)
        self._changed, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def say(self, notes: Iterable[str]) -> None:
        self._notes.extend(notes)
        if self._notes:
            self._changed.set()

    def show(self, view: dict[str, Any]) -> None:
        if self._enabled:
            self._view = view
            self._changed.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._changed.set()
        self._thread.join(2)

    def _draw(self) -> None:
        console, line_at, closing = self._console, time.monotonic() + _LINE_EVERY, False
        with (
            contextlib.suppress(OSError, SystemExit),
            contextlib.ExitStack() as stack,
        ):  # The reader may be gone.
            live = None
            if console.is_interactive and self._enabled:
                live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
                stack.enter_context(live)
            while not closing:
                self._changed.wait()
                self._changed.clear()
                closing = self._closing
                while self._notes:
                    console.print(self._notes.popleft(), soft_wrap=True)
                if self._view and live:
                    live.update(Segments(self._picture(self._view)), refresh=True)
                elif self._view and time.monotonic() >= line_at:
                    line_at = time.monotonic() + _LINE_EVERY
                    self._pause()
                    console.out(progress_line(self._view))

    def _picture(self, view: dict[str, Any]) -> Iterator[Segment]:
        console = self._console
        for line in dashboard(view, console.width, console.height):
            self._pause()
            line.plain = line.plain.encode(console.encoding, "replace").decode(console.encoding)
            yield from line.render(console, end="\n")
        self._pause()
