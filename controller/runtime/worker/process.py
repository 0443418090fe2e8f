"""The worker's own process. Its first message is its configuration, and the rest are reports."""

import contextlib
import io
import json
import math
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from controller.display.plots import SAMPLES
from controller.display.progress import Progress
from controller.metrics.curve import Outline, comparable
from controller.metrics.live_signals import LiveSignals
from controller.metrics.signals import Signals
from controller.metrics.tally import Tally
from controller.metrics.telemetry import Publisher
from controller.numerics.memory import Array
from controller.runtime.commands.server import CommandServer
from controller.runtime.worker.pacing import Pacer
from controller.runtime.worker.shared import Shared, open_scratch
from controller.storage.checkpoint import members, write_checkpoint
from controller.storage.recording import records
from protocol.errors import TickwiseError
from protocol.spec import Spec

_BATCH = 4096  # Rows. It bounds a piece of work, however far behind the worker has fallen.


class Outputs:
    """The statistics, telemetry, display, recording and checkpoint of one run."""

    def __init__(self, config: dict[str, Any], stack: contextlib.ExitStack) -> None:
        self._config, self._run = config, config["run"]
        spec, rate_hz = Spec.from_json(self._run["plant"]), self._run["rate_hz"]
        self._pacer = Pacer(1 / (rate_hz or math.inf), lambda: self._shared.beat.value)
        self._pause = self._pacer.pause
        with open_scratch(config["memory"]) as file:
            self._shared = Shared(file, spec, config["layouts"], create=False)
        self._entries = stack.enter_context(open_scratch(config["entries"]))
        self._tally, self._outline = Tally(spec.episodic, rate_hz, self._pause), Outline()
        self._notes: list[str] = []
        self._save_error = self._recording_error = ""
        self._recording = stack.enter_context(io.FileIO(config["record"], "a")) if config["record"] else None
        self._publisher = Publisher(**config["telemetry"], say=self._notes.append, pause=self._pause)
        stack.callback(self._publisher.close)
        self._run["commands_at"] = self._take_commands(spec, stack, **config["commands"])
        self._signals = LiveSignals(spec)
        self._episodes = (
            Signals(spec, config["header"]["history"]["step_seconds"], self._pause)
            if config["json"]
            else None
        )
        self._drawn: deque[dict[str, float]] = deque(maxlen=SAMPLES if spec.drives else 0)
        self._progress = stack.enter_context(Progress(config["display"], pause=self._pause))
        self._progress.say(self._notes)
        self._notes.clear()

    def _take_commands(
        self, spec: Spec, stack: contextlib.ExitStack, address: str | None, key: str | None, learns: bool
    ) -> dict[str, Any] | None:
        if address == "off":
            return None
        try:
            server = CommandServer(self._shared.mailbox, spec, learns, address, key)
            return server.start(stack, self._run["address"], self._publisher.address)
        except OSError as error:
            if address:
                raise
            self._notes.append(f"no commands, since their key cannot be written: {error}; set XDG_STATE_HOME")
            return None

    def handle(self, report: dict[str, Any]) -> None:
        self._pacer.begin()
        self._notes += report["notes"]
        self._pause()
        ended = self._read_rows(report["rows"])
        status = self._tally.figures() | report["status"] | self._outline.figures()
        status["episode"] = self._tally.whole_entries
        self._pause()
        samples = [{"timestamp": report["began"] + time} | values for time, values in self._signals.take()]
        view = self._run | status | {"curve": self._outline.points(), "curve_stride": self._outline.stride}
        self._publisher.publish(status, view, ended, self._notes, "last" in report, samples)
        self._pause()
        self._progress.say(self._notes)
        self._drawn += samples
        self._progress.show(view | {"samples": list(self._drawn)})
        self._notes.clear()
        if save := report.get("save"):
            self._save(**save)
        self._shared.progress.reports += 1

    def close(self) -> dict[str, Any]:
        """If the controller is gone without a word, what it wrote last still belongs in the recording."""
        self._read_rows(self._shared.journal.written)
        episodes = self._episodes.close() if self._episodes else {}
        return {"entries": self._tally.entries.hex(), "episodes": episodes, "error": self._recording_error}

    def _read_rows(self, end: int) -> list[dict[str, Any]]:
        """Returns the whole episodes, or windows, that they complete."""
        shared, tally, ended = self._shared, self._tally, []
        for rows in shared.journal.batches(shared.progress.rows, end, _BATCH):
            self._record(rows)
            self._pause()
            ended += [entry for entry in tally.add(rows) if "cut" not in entry]
            self._pause()
            if self._publisher.address or self._config["display"]:
                self._signals.add(rows)
            if self._episodes:
                self._pause()
                self._episodes.add(rows)
            self._pause()
            with contextlib.suppress(OSError):  # With the temporary folder full, they stay in memory.
                while tally.entries:
                    del tally.entries[: self._entries.write(tally.entries)]
            self._pause()
            shared.totals[slot := 1 - shared.progress.totals_slot] = tally.totals
            shared.progress.totals_slot = slot
            shared.progress.rows += len(rows)
        for entry in filter(comparable, ended):
            self._outline.add(entry["return"])
        return ended

    def _record(self, rows: Array) -> None:
        if not self._recording:
            return
        self._pause()
        try:
            data = records(rows)
            while data:
                data = data[self._recording.write(data) :]
        except OSError as error:
            self._recording = None
            self._recording_error = f"the recording {self._config['record']} stops short: {error.strerror}"
            self._notes.append(f"{self._recording_error}; learning goes on")

    def _save(
        self, history: dict[str, Any], shapes: dict[str, Any], best_slot: int, best_shapes: dict[str, Any]
    ) -> None:
        newest, *best = self._shared.snapshots
        arrays = members(newest.arrays(shapes), best[best_slot].arrays(best_shapes))
        try:
            header = self._config["header"] | {"history": history}
            write_checkpoint(Path(self._config["checkpoint"]), header, arrays, self._pause)
            problem = ""
        except TickwiseError as error:
            problem = f"{error}; the last good checkpoint stands, and saving will be tried again"
        if problem != self._save_error:
            self._notes.append(problem or "saving works again")
        self._save_error = problem
        self._shared.progress.saves += 1


def _reply(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGTTOU"):
        if hasattr(signal, name):  # The controller says when to stop.
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # A line with no end is from a controller that was killed as it wrote.
    messages = (json.loads(line) for line in sys.stdin.buffer if line.endswith(b"\n"))
    with contextlib.suppress(BrokenPipeError, StopIteration):
        _reply(_serve(next(messages), messages))
    os._exit(0)  # The display's thread may be stuck on a terminal that takes no output.


def _serve(config: dict[str, Any], reports: Iterator[dict[str, Any]]) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        try:
            outputs = Outputs(config, stack)
        except (TickwiseError, OSError) as error:
            return {"error": str(error)}
        _reply({})
        if hasattr(os, "nice"):
            os.nice(10)  # Not SCHED_IDLE, under which two spinning loops would starve saving.
        for report in reports:
            outputs.handle(report)
            if "last" in report:
                break
        return outputs.close()
