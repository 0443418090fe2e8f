"""The controller's end of its worker."""

from __future__ import annotations

import contextlib
import json
import subprocess
import threading
import time
from typing import TYPE_CHECKING, Any, NoReturn, Self

from controller.runtime.children import spawn
from controller.runtime.worker.shared import REPORTS_HANDLED, Shared, scratch_file
from protocol.errors import TickwiseError

if TYPE_CHECKING:
    from controller.learners.base import Learner

PATIENCE = 30.0


def _parse(reply: bytes) -> dict[str, Any]:
    if not reply.endswith(b"\n"):
        raise TickwiseError("the process that saves and reports has died")
    return json.loads(reply)  # type: ignore[no-any-return]


class Worker:
    """Start it early, since it takes a moment to load. They talk in lines of JSON."""

    def __init__(self) -> None:
        self._process = spawn("controller.runtime.worker.process", stdout=subprocess.PIPE)
        self._file, self._path = scratch_file()
        self._reports, self._reported_at = 0, 0.0

    def begin(self, learner: Learner, saves: bool, orders: dict[str, Any]) -> Shared:
        layout = [(name, a.dtype.str, a.size) for name, a in learner.whole_arrays().items()] if saves else []
        self.shared = Shared(self._file, learner.spec.dimensions, layout, create=True)
        self._send(orders | {"memory": self._path, "dimensions": learner.spec.dimensions, "layout": layout})
        if error := _parse(self._read_line()).get("error"):
            raise TickwiseError(error)
        return self.shared

    @property
    def idle(self) -> bool:
        """Whether it has handled every report. Only then is it sure that `report` won't block."""
        return bool(self.shared.marks[REPORTS_HANDLED] == self._reports)

    def check_alive(self) -> None:
        """Call it while the worker is not idle."""
        if self._process.poll() is not None:
            raise TickwiseError("the process that saves and reports has died")
        if time.monotonic() - self._reported_at > PATIENCE:
            self._give_up()

    def _give_up(self) -> NoReturn:
        self._process.kill()
        raise TickwiseError(f"saving and reporting were stuck for {PATIENCE:g} s; does a disk hang?")

    def report(self, news: dict[str, Any]) -> None:
        self._reports, self._reported_at = self._reports + 1, time.monotonic()
        self._send(news | {"rows": self.shared.journal.count})

    def finish(self, news: dict[str, Any]) -> dict[str, Any]:
        """The closed tally, with any `error` that spoiled the recording."""
        replies: list[bytes] = []

        def ask() -> None:
            self.report(news | {"last": True})
            replies.append(self._read_line())

        (asking := threading.Thread(target=ask, daemon=True)).start()
        asking.join(PATIENCE)
        return _parse(replies[0]) if replies else self._give_up()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def _read_line(self) -> bytes:
        assert self._process.stdout
        return self._process.stdout.readline()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(BrokenPipeError), self._process, self._file:
            pass  # Closes its input, and waits for it to end.
