"""The controller's end of its scribe."""

from __future__ import annotations

import contextlib
import json
import subprocess
from typing import TYPE_CHECKING, Any, Self

from controller.children import spawn
from controller.scribe.shared import REPORTS_HANDLED, Shared, scratch_file
from protocol.errors import TickwiseError

if TYPE_CHECKING:
    from controller.learners.base import Learner


class Scribe:
    """Start it early, since it takes a moment to load. They talk in lines of JSON."""

    def __init__(self) -> None:
        self._process = spawn("controller.scribe.process", stdout=subprocess.PIPE)
        self._file, self._path = scratch_file()
        self._reports = 0

    def begin(self, learner: Learner, saves: bool, orders: dict[str, Any]) -> Shared:
        layout = [(name, a.dtype.str, a.size) for name, a in learner.whole_arrays().items()] if saves else []
        self.shared = Shared(self._file, learner.spec.dimensions, layout, create=True)
        self._send(orders | {"memory": self._path, "dimensions": learner.spec.dimensions, "layout": layout})
        if error := self._receive().get("error"):
            raise TickwiseError(error)
        return self.shared

    @property
    def idle(self) -> bool:
        """Whether it has handled every report. Only then is it sure that `report` won't block."""
        return bool(self.shared.marks[REPORTS_HANDLED] == self._reports)

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise TickwiseError("the process that saves and reports has died")

    def report(self, news: dict[str, Any]) -> None:
        self._reports += 1
        self._send(news | {"rows": self.shared.journal.count})

    def finish(self, news: dict[str, Any]) -> dict[str, Any]:
        """The closed tally, with any `error` that spoiled the recording."""
        self.report(news | {"last": True})
        return self._receive()

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()).endswith(b"\n"):
            raise TickwiseError("the process that saves and reports has died")
        return json.loads(line)  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(BrokenPipeError), self._process, self._file:
            pass  # Closes its input, and waits for it to end.
