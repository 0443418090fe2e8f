"""What the control loop does for its worker, in a tick's slack: a short report, and a copy to save."""

import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter as clock
from typing import Any

from controller.display.units import pace
from controller.metrics.summary import counters
from controller.runtime.loop import ControlLoop
from controller.runtime.worker.handle import Worker
from controller.runtime.worker.shared import ROWS_READ, SAVES_DONE
from controller.storage.checkpoint import History

REPORT_EVERY = 0.5
_PIECE_BYTES = 1 << 17  # About 10 µs of copying.
_NOTES_A_REPORT = 8  # Keeps a report within the smallest pipe's buffer.


class Housekeeping:
    """The loop calls it after each tick. `watch` is called with each report, and may raise to end the run."""

    def __init__(
        self,
        loop: ControlLoop,
        worker: Worker,
        before: History,
        save_every: float | None,
        watch: Callable[[], None],
    ) -> None:
        self._loop, self._worker, self._before, self._watch = loop, worker, before, watch
        self._journal, self._marks = worker.shared.journal, worker.shared.marks
        self._save_every = save_every or math.inf
        self._report_at, self._report_by_row = 0.0, 0
        self._save_at, self._saved_row, self._saves = clock() + self._save_every, 0, 0
        self._copying: Iterator[bool] | None = None
        self._save: dict[str, Any] | None = None
        self._notes: deque[str] = deque(maxlen=64)
        self._told: set[str] = set()
        self._condition, self._rate_hz = "up", before.rate_hz

    def __call__(self) -> None:
        now = clock()
        if self._copying:
            self._copy()
        elif now >= self._save_at:
            self._start_save(now)
        elif now >= self._report_at or self._journal.count >= self._report_by_row:
            self._report(now)

    def history(self) -> History:
        loop, before = self._loop, self._before
        return dataclasses.replace(
            before,
            ticks=before.ticks + loop.ticks,
            episodes=before.episodes + loop.episodes,
            delay_ticks=loop.agent.delay,
        )

    def last_notes(self) -> list[str]:
        self._notice_events(counters(self._loop))
        return list(self._notes)

    def _news(self) -> dict[str, Any]:
        counts = counters(self._loop)
        self._notice_link()
        self._notice_events(counts)
        notes = [self._notes.popleft() for _ in range(min(len(self._notes), _NOTES_A_REPORT))]
        return counts | {"link": self._condition, "notes": notes}

    def _report(self, now: float) -> None:
        journal, worker = self._journal, self._worker
        # Rather than overwrite rows that the worker has not read, wait: the plant's watchdog covers that.
        while not worker.idle and journal.count - self._marks[ROWS_READ] > journal.capacity * 3 // 4:
            worker.check_alive()
            time.sleep(0.001)
        self._report_by_row = journal.count + journal.capacity // 8
        self._watch()
        if not worker.idle:
            worker.check_alive()
            self._report_at = now + REPORT_EVERY / 10
            return
        worker.report(self._news() | {"save": self._save, "beat": self._loop.connection.read_at})
        self._report_at, self._save = now + REPORT_EVERY, None

    def _start_save(self, now: float) -> None:
        if self._marks[SAVES_DONE] < self._saves or self._journal.count == self._saved_row:
            self._save_at = now + min(REPORT_EVERY, self._save_every) / 10
            return
        self._save_at, self._saved_row, self._saves = (
            now + self._save_every,
            self._journal.count,
            self._saves + 1,
        )
        self._loop.paused, self._copying = True, self._pieces()
        self._copy()

    def _copy(self) -> None:
        """At least one piece, and more while the tick has time. Learning waits, so the copy is whole."""
        assert self._copying
        while next(self._copying, False):
            if clock() >= self._loop.slack_ends:
                return
        self._loop.paused, self._copying, self._report_at = False, None, 0.0

    def _pieces(self) -> Iterator[bool]:
        history, arrays = self.history(), self._loop.agent.learner.arrays()
        shadow = self._worker.shared.shadow
        for name, array in arrays.items():
            piece = _PIECE_BYTES // array.itemsize
            for start in range(0, len(array), piece):
                yield True
                part = array[start : start + piece]
                shadow[name][start : start + len(part)] = part
        self._save = {"lengths": [len(arrays[name]) for name in shadow], "header": {"history": vars(history)}}

    def _notice_link(self) -> None:
        connection = self._loop.connection
        condition = connection.session.condition(clock())
        if condition == "lost":
            trouble = connection.link.trouble(greeted=True)
            if self._condition != "lost":
                self._notes.append(f"the link is lost, and learning waits: {trouble}")
        elif condition.startswith("fault") and condition != self._condition:
            self._notes.append(f"waiting for the plant to clear its {condition}")
        elif self._condition == "lost" or (
            self._condition.startswith("fault") and condition != self._condition
        ):
            self._notes.append("the plant is back")
        self._condition = condition
        if (hello := connection.session.hello) and hello.rate_hz != self._rate_hz:
            self._rate_hz = hello.rate_hz
            self._notes.append(f"the plant now runs {pace(hello.rate_hz)}")

    def _notice_events(self, counts: dict[str, Any]) -> None:
        connection = self._loop.connection
        while connection.link.log:
            self._notes.append(f"plant: {connection.link.log.popleft()}")
        if connection.last_invalid:
            self._once("invalid", f"rejected a message, and will count any more: {connection.last_invalid}")
        if (size := counts["dictionary_size"]) and size == counts["dictionary_capacity"]:
            spec = self._loop.agent.learner.spec
            if size != spec.states * spec.actions:  # With every pair in it, nothing is left out.
                self._once("full", f"the dictionary is full at {size:,} points; learning goes on with those")
        if counts["shed"]:
            self._once("shed", "some transitions are skipped, since there is no time to learn from them")

    def _once(self, subject: str, note: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self._notes.append(note)
