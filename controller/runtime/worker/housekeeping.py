"""What the control loop does for its worker, in a tick's slack: commands, reports, and copies to save."""

import math
import time
from collections.abc import Callable
from time import perf_counter as clock
from typing import Any

from controller.display.names import state_names
from controller.metrics.summary import counters
from controller.runtime.journal import BY_BASELINE
from controller.runtime.loop import ControlLoop
from controller.runtime.worker.handle import Worker
from controller.runtime.worker.notes import Notes
from controller.runtime.worker.snapshots import Snapshots

REPORT_EVERY = 0.5
_NOTES_A_REPORT = 8  # Keeps a report within a pipe's buffer.


class Housekeeping:
    """The loop calls it after each tick. `watch` is called with each report, and may raise to end the run."""

    def __init__(
        self,
        loop: ControlLoop,
        worker: Worker,
        snapshots: Snapshots,
        save_every: float | None,
        watch: Callable[[], None],
    ) -> None:
        self._loop, self._worker, self.snapshots, self._watch = loop, worker, snapshots, watch
        self._journal, self._progress = worker.shared.journal, worker.shared.progress
        self._beat = worker.shared.beat
        self._names = state_names(loop.agent.learner.spec)
        self._save_every = save_every or math.inf
        self._report_at, self._report_by_row = 0.0, 0
        self._save_at, self._saved_row, self._saves = clock() + self._save_every, 0, 0
        self._mailbox, self.notes = worker.shared.mailbox, Notes(loop)

    def __call__(self) -> None:
        now, snapshots = clock(), self.snapshots
        self._beat.value = self._loop.connection.read_at
        if self._mailbox.posted != self._mailbox.taken:
            self._obey()
        elif snapshots.copying:
            self._copy()
        elif snapshots.judge.candidate:
            snapshots.start_best()
            if not self._loop.connection.period:  # In real time, the next episode's first state goes first.
                self._copy()
        elif now >= self._report_at or self._journal.count >= self._report_by_row:
            self._report(now)
        elif now >= self._save_at:
            self._start_save(now)

    def last_report(self) -> dict[str, Any]:
        return self._status("closed") | {"notes": list(self.notes.waiting)}

    def _obey(self) -> None:
        if command := self._mailbox.take():
            self._loop.obey(command)
            self._mailbox.obeyed, self._report_at = self._mailbox.taken, 0.0
            self.notes.waiting.append(f"command: {command.text(self._loop.agent.learner.spec)}")

    def _status(self, link: str) -> dict[str, Any]:
        loop = self._loop
        self.notes.notice_events(counts := counters(loop))
        steering = {"frozen": loop.agent.frozen, "baseline_drives": bool(loop.agent.marks & BY_BASELINE)}
        setpoints = {self._names[index]: value for index, value in loop.goal.setpoints.items()}
        return {"status": counts | steering | {"link": link, "setpoints": setpoints}, "began": loop.began}

    def _report(self, now: float) -> None:
        journal, worker, notes = self._journal, self._worker, self.notes
        # Rather than overwrite rows that the worker has not read, wait: the plant's watchdog covers that.
        while not worker.idle and journal.count - self._progress.rows > journal.capacity * 3 // 4:
            worker.check_alive()
            time.sleep(0.001)
        self._report_by_row = journal.count + journal.capacity // 8
        self._watch()
        if not worker.idle:
            worker.check_alive()
            self._report_at = now + REPORT_EVERY / 10
            return
        notes.notice_link()
        worker.report(
            self._status(notes.condition)
            | {
                "notes": [notes.waiting.popleft() for _ in range(min(len(notes.waiting), _NOTES_A_REPORT))],
                "save": self.snapshots.save,
            }
        )
        self._report_at, self.snapshots.save = now + REPORT_EVERY, None

    def _start_save(self, now: float) -> None:
        if self._progress.saves < self._saves or self._journal.count == self._saved_row:
            self._save_at = now + min(REPORT_EVERY, self._save_every) / 10
            return
        self._save_at, self._saved_row = now + self._save_every, self._journal.count
        self._saves += 1
        self.snapshots.start_newest()
        self._copy()

    def _copy(self) -> None:
        self.snapshots.copy(self._loop.slack_ends)
        if self.snapshots.save:
            self._report_at = 0.0
