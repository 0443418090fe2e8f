"""The controller's end of its worker."""

from __future__ import annotations

import contextlib
import json
import subprocess
import threading
import time
from typing import TYPE_CHECKING, Any, NoReturn, Self

from controller.children import spawn
from controller.metrics.policy_maps import TRAIL_ROWS
from controller.metrics.tally import Tally
from controller.runtime.journal import state_rows
from controller.runtime.worker.shared import Layout, Shared, scratch_file
from protocol.errors import TickwiseError

if TYPE_CHECKING:
    from protocol.spec import Spec

PATIENCE = 30.0
_DIED = "the process that saves and reports has died"


def _parse(reply: bytes) -> dict[str, Any]:
    if not reply.endswith(b"\n"):
        raise TickwiseError(_DIED)
    return json.loads(reply)  # type: ignore[no-any-return]


class Worker:
    """Start it early, since it takes a moment to load. They talk in lines of JSON."""

    def __init__(self) -> None:
        self._memory, memory_path = scratch_file(in_memory=True)  # So no write to it waits for a disk.
        self._entries, entries_path = scratch_file(in_memory=False)
        self._paths = {"memory": memory_path, "entries": entries_path}
        self._process = spawn("controller.runtime.worker.process", stdout=subprocess.PIPE)
        self._reports, self._reported_at = 0, 0.0
        self._unwritten_entries, self._begun = b"", False
        self.episodes: dict[str, Any] = dict.fromkeys(("step_seconds", "signals", "control"))
        """What `metrics.signals` adds to a summary in JSON, once the worker has finished."""

    def begin(self, spec: Spec, layouts: list[Layout], config: dict[str, Any]) -> Shared:
        self.shared = Shared(self._memory, spec, layouts, create=True)
        self._begun = True
        self._send(config | self._paths | {"layouts": layouts})
        if error := _parse(self._read_line()).get("error"):
            raise TickwiseError(error)
        return self.shared

    @property
    def idle(self) -> bool:
        """Whether it has handled every report. Only then is it sure that `report` won't block."""
        return bool(self.shared.progress.reports == self._reports)

    def check_alive(self) -> None:
        """Call it while the worker is not idle."""
        if self._process.poll() is not None:
            raise TickwiseError(_DIED)
        if time.monotonic() - self._reported_at > PATIENCE:
            self._give_up()

    def _give_up(self) -> NoReturn:
        self._process.kill()
        raise TickwiseError(f"saving and reporting were stuck for {PATIENCE:g} s; does a disk hang?")

    def report(self, report: dict[str, Any]) -> None:
        self._reports, self._reported_at = self._reports + 1, time.monotonic()
        self._send(report | {"rows": self.shared.journal.count})

    def finish(self, report: dict[str, Any]) -> None:
        """Raises if the worker has failed, or could not finish the recording."""
        replies: list[bytes] = []

        def ask() -> None:
            self.report(report | {"last": True})
            replies.append(self._read_line())

        (asking := threading.Thread(target=ask, daemon=True)).start()
        asking.join(PATIENCE)
        reply = _parse(replies[0]) if replies else self._give_up()
        self._unwritten_entries = bytes.fromhex(reply["entries"])
        self.episodes |= reply["episodes"]
        if reply["error"]:
            raise TickwiseError(reply["error"])

    def hand_over(self, tally: Tally) -> None:
        """Give a new tally what the worker has counted, and the rows that it has not, if it died."""
        shared, journal = self.shared, self.shared.journal
        self._entries.seek(0)
        tally.take_over(
            shared.totals[shared.progress.totals_slot], self._entries.read() + self._unwritten_entries
        )
        counted = int(tally.totals["rows"])
        for rows in journal.batches(max(counted - 2 * TRAIL_ROWS, 0), counted):
            tally.trail.add(state_rows(rows))
        for rows in journal.batches(counted, journal.count):
            tally.add(rows)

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
        if not self._begun:  # A refusal need not wait for it to load.
            self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._memory, self._entries, self._process:
            pass  # Closes its input, and waits for it to end.
