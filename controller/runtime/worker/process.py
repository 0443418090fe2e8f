"""The worker's own process."""

import contextlib
import io
import json
import math
import os
import signal
import sys
from pathlib import Path
from typing import Any

from controller.display.progress import Progress
from controller.metrics.tally import Tally
from controller.metrics.telemetry import Publisher
from controller.runtime.worker.cpu_yield import CpuYield
from controller.runtime.worker.shared import REPORTS_HANDLED, ROWS_READ, SAVES_DONE, Shared, open_scratch
from controller.storage.checkpoint import write_checkpoint
from controller.storage.recording import records
from protocol.errors import TickwiseError

_BATCH = 2048  # Bounds the working arrays, however far behind it has fallen.


class Desk:
    def __init__(self, orders: dict[str, Any], stack: contextlib.ExitStack, cpu_yield: CpuYield) -> None:
        self._orders, self._run = orders, orders["run"]
        with open_scratch(orders["memory"]) as file:
            self._shared = Shared(file, orders["dimensions"], orders["layout"], create=False)
        self.tally = Tally(self._run["plant"]["episodic"], self._run["rate_hz"])
        self._news: dict[str, Any] = {}
        self._notes: list[str] = []
        self._save_error = self.recording_error = ""
        self._recording = stack.enter_context(io.FileIO(orders["record"], "a")) if orders["record"] else None
        self._publisher = Publisher(
            **orders["telemetry"], say=self._notes.append, in_one_go=cpu_yield.between_exchanges
        )
        stack.callback(self._publisher.close)
        self._progress = stack.enter_context(Progress(orders["display"]))
        self._progress.say(self._notes)
        self._notes.clear()

    def handle(self, news: dict[str, Any]) -> None:
        self._notes += news.pop("notes", [])
        ended, save, last = self._read_rows(news.pop("rows")), news.pop("save", None), news.pop("last", False)
        self._news |= news
        status = self.tally.figures() | self._news | self.tally.curve.figures()
        view = (
            self._run
            | status
            | {"curve": self.tally.curve.outline(), "curve_stride": self.tally.curve.stride}
        )
        self._publisher.publish(status, view, ended, self._notes, last)
        self._progress.say(self._notes)
        self._progress.show(view)
        self._notes.clear()
        if save:
            self._save(save)
        self._shared.marks[REPORTS_HANDLED] += 1

    def salvage(self) -> None:
        """The controller is gone without a word. What it wrote last still belongs in the recording."""
        self._read_rows(self._shared.journal.written)

    def _read_rows(self, end: int) -> list[dict[str, Any]]:
        marks, ended = self._shared.marks, []
        while marks[ROWS_READ] < end:
            rows = self._shared.journal.rows(marks[ROWS_READ], min(end, marks[ROWS_READ] + _BATCH))
            if self._recording:
                self._record(records(rows))
            ended += self.tally.add(rows)
            marks[ROWS_READ] += len(rows)
        return ended

    def _record(self, data: bytes) -> None:
        try:
            while data and self._recording:
                data = data[self._recording.write(data) :]
        except OSError as error:
            self._recording = None
            self.recording_error = f"the recording {self._orders['record']} stops short: {error.strerror}"
            self._notes.append(f"{self.recording_error}; learning goes on")

    def _save(self, save: dict[str, Any]) -> None:
        shadow = self._shared.shadow
        arrays = {name: shadow[name][:length] for name, length in zip(shadow, save["lengths"], strict=True)}
        try:
            write_checkpoint(
                Path(self._orders["checkpoint"]), self._orders["header"] | save["header"], arrays
            )
            problem = ""
        except TickwiseError as error:
            problem = f"{error}; the last good checkpoint stands, and saving will be tried again"
        if problem != self._save_error:
            self._notes.append(problem or "saving works again")
        self._save_error = problem
        self._shared.marks[SAVES_DONE] += 1


def _reply(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGTTOU"):  # The controller says when to stop.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # A line with no end is the last gasp of a controller that was killed.
    messages = (json.loads(line) for line in sys.stdin.buffer if line.endswith(b"\n"))
    with contextlib.suppress(BrokenPipeError, StopIteration):
        _reply(_serve(next(messages), messages))
    os._exit(0)  # The display's thread may be stuck on a terminal that takes no output.


def _serve(orders: dict[str, Any], reports: Any) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        cpu_yield = CpuYield(1 / (orders["run"]["rate_hz"] or math.inf))
        try:
            desk = Desk(orders, stack, cpu_yield)
        except (TickwiseError, OSError) as error:
            return {"error": str(error)}
        _reply({})
        if hasattr(os, "nice"):
            os.nice(10)
        for news in reports:
            last, cpu_yield.beat = "last" in news, news.pop("beat", 0.0)
            desk.handle(news)
            if last:
                break
        cpu_yield.stop()
        desk.salvage()
        return desk.tally.close() | {"error": desk.recording_error or None}
