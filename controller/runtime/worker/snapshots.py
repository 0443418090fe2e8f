"""Copying the learner for the worker to save, a piece at a time: the newest, and the best so far."""

import dataclasses
import math
from collections.abc import Iterator
from time import perf_counter as clock
from typing import Any

from controller.learners.base import Learner
from controller.learners.restoring import lasting
from controller.runtime.judge import Judge
from controller.runtime.loop import ControlLoop
from controller.runtime.worker.shared import Layout, Shared, Snapshot, layout_of
from controller.storage.archive import as_bytes
from controller.storage.checkpoint import Arrays
from controller.storage.history import History

_PIECE_BYTES = 1 << 17  # About 10 µs of copying.


def layouts(learner: Learner) -> list[Layout]:
    whole = learner.whole_arrays()
    return [layout_of(whole), *[layout_of(lasting(whole))] * 2]


def _pieces(arrays: Arrays, snapshot: Snapshot) -> Iterator[bool]:
    for name, array in arrays.items():
        source, target = as_bytes(array), snapshot.bytes[name]
        for start in range(0, len(source), _PIECE_BYTES):
            yield True
            part = source[start : start + _PIECE_BYTES]
            target[start : start + len(part)] = part


def _shapes(arrays: Arrays) -> dict[str, Any]:
    return {name: array.shape for name, array in arrays.items()}


class Snapshots:
    """Learning waits while a copy is under way, so that the copy is whole."""

    def __init__(self, loop: ControlLoop, shared: Shared, history: History, best: Arrays | None) -> None:
        self._loop, self._snapshots = loop, shared.snapshots
        self.before = history
        """The history at the run's start, with the plant's present rate."""
        self.judge = Judge(loop.agent.learner.spec.episodic, history)
        self.copying: Iterator[bool] | None = None
        self.save: dict[str, Any] | None = None
        """What to tell the worker, once the newest is copied."""
        self._best_slot = self._slot_in_save = 0
        self._best_shapes = _shapes(best or {})
        if best:
            all(_pieces(best, self._snapshots[1]))

    def history(self) -> History:
        loop, before = self._loop, self.before
        return dataclasses.replace(
            self.judge.updated(before),
            ticks=before.ticks + loop.ticks,
            episodes=before.episodes + loop.episodes,
            delay_ticks=loop.agent.delay,
        )

    def start_newest(self) -> None:
        """Only once the worker has written the last save."""
        self.copying = self._copy_newest()

    def start_best(self) -> None:
        self._loop.being_copied, self.copying = True, self._copy_best()

    def copy(self, until: float) -> None:
        """At least one piece, and more while there is time."""
        assert self.copying
        self._loop.being_copied = True
        while next(self.copying, False):
            if clock() >= until:
                return
        self._loop.being_copied, self.copying = bool(self.judge.candidate), None

    def finish(self) -> Arrays | None:
        """Returns the best learner's arrays. Call it before the learner changes."""
        while self.copying or self.judge.candidate:
            if not self.copying:
                self.start_best()
            self.copy(math.inf)
        return self._snapshots[1 + self._best_slot].arrays(self._best_shapes) if self._best_shapes else None

    def _copy_newest(self) -> Iterator[bool]:
        history, arrays = self.history(), self._loop.agent.learner.arrays()
        yield from _pieces(arrays, self._snapshots[0])
        self._slot_in_save = self._best_slot
        self.save = {
            "history": history.as_json(),
            "shapes": _shapes(arrays),
            "best_slot": self._best_slot,
            "best_shapes": self._best_shapes,
        }

    def _copy_best(self) -> Iterator[bool]:
        self.judge.accept(self.before.ticks + self._loop.ticks, self.before.episodes + self._loop.episodes)
        arrays = lasting(self._loop.agent.learner.arrays())
        self._best_slot, self._best_shapes = 1 - self._slot_in_save, _shapes(arrays)
        yield from _pieces(arrays, self._snapshots[1 + self._best_slot])
