"""The episodes of a run that a report shows, in bounded memory: the first, the best and the last few."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from controller.metrics import responses
from controller.numerics.memory import Array
from controller.runtime.journal import BY_BASELINE, CUT, STEERED, state_rows
from protocol.controller_session import NO_STATE
from protocol.errors import UsageError
from protocol.messages import FIRST, LAST
from protocol.spec import Spec

if TYPE_CHECKING:
    from controller.learners.base import Learner

LONGEST = 10_000
"""How many of an episode's states are kept, from its start."""
STRETCH = 1000
"""On a plant with no episodes, this many states stand in for one."""
JUDGED = 5
"""The figures of control are those of this many last episodes."""
_PREDICTIONS = 10  # An episode is predicted in this many pieces.

Trace = dict[str, Any]
"""An episode's signals, as the summary holds them."""


class _Episode:
    def __init__(self) -> None:
        self.number = 0
        self.pieces: list[Array] = []
        self.states = self.flags = self.by_baseline = self.by_learner = 0
        self.total = 0.0

    def add(self, rows: Array) -> None:
        if self.states < LONGEST:
            self.pieces.append(np.frombuffer(rows[: LONGEST - self.states].tobytes(), rows.dtype))
        stepped, flags = rows["steps"] > 0, rows["flags"]
        self.by_baseline += (by_baseline := int(np.count_nonzero(flags[stepped] & BY_BASELINE)))
        self.by_learner += int(np.count_nonzero(stepped)) - by_baseline
        self.states, self.flags = self.states + len(rows), self.flags | int(np.bitwise_or.reduce(flags))
        self.total += float(rows["reward"][stepped].sum(dtype=float))

    @property
    def driver(self) -> str:
        return "baseline" if self.by_baseline and not self.by_learner else "learner"

    def lead(self, spec: Spec) -> _Episode | None:
        """If a baseline began it and handed over: the setpoints that the baseline saw through."""
        if not (self.by_baseline and self.by_learner):
            return None
        rows = np.concatenate(self.pieces)
        led = rows[: 1 + int((rows["flags"][1:] & BY_BASELINE == 0).argmax())]
        moves = np.diff(led["state"][:, [setpoint for _, setpoint in spec.follows]], axis=0).any(axis=1)
        if not moves.any():
            return None
        (lead := _Episode()).add(led[: np.flatnonzero(moves)[-1] + 1])
        return lead

    def columns(self) -> tuple[Array, Array]:
        """Each state's step since the start, and its row. Those that were not valid are left out."""
        rows = np.concatenate(self.pieces)
        steps, known = (
            np.cumsum(rows["steps"], dtype=int) - int(rows["steps"][0]),
            rows["flags"] & NO_STATE == 0,
        )
        return steps[known], rows[known]

    def trace(self) -> Trace:
        steps, rows = self.columns()
        return {
            "episode": self.number,
            "return": self.total,
            "steps": steps.tolist(),
            "states": _short(rows["state"].T),
            "applied": _short(np.atleast_2d(rows["action"].T)),
            "by_baseline": np.flatnonzero(rows["flags"] & BY_BASELINE).tolist(),
        }


def _merit(episode: _Episode) -> tuple[bool, float]:
    """A setpoint that was sent by hand may be an easy one."""
    return not episode.flags & STEERED, episode.total


def _short(columns: Array) -> list[list[float]]:
    return [[float(f"{value:.6g}") for value in column] for column in columns.tolist()]


class Signals:
    """Give it every row of a run in turn. Episodes that were cut short count only for their limit hits."""

    def __init__(
        self, spec: Spec, step_seconds: float | None, pause: Callable[[], None] = lambda: None
    ) -> None:
        self._pause = pause
        self._spec, self._step_seconds, self._hits = spec, step_seconds, responses.LimitHits(spec)
        self._current, self._whole = _Episode(), 0
        self._shown: dict[str, _Episode] = {}
        self._last = {driver: deque[_Episode](maxlen=JUDGED) for driver in ("baseline", "learner")}
        self._hits_by = dict.fromkeys(self._last, 0)

    def add(self, rows: Array) -> None:
        if self._spec.discrete:
            return
        rows = state_rows(rows)
        for part in filter(len, np.split(rows, np.flatnonzero(rows["flags"] & FIRST))):
            if part["flags"][0] & FIRST:
                self._end(whole=False)
            while len(part):
                self._pause()
                room = len(part) if self._spec.episodic else STRETCH - self._current.states
                self._current.add(piece := part[:room])
                self._hits.add(piece["state"], bool(piece["flags"][0] & FIRST))
                if piece["flags"][-1] & LAST if self._spec.episodic else self._current.states == STRETCH:
                    self._end(whole=not self._current.flags & CUT)
                part = part[room:]

    def _end(self, whole: bool) -> None:
        episode, self._current = self._current, _Episode()
        self._hits_by[episode.driver] += self._hits.take()
        if whole and episode.states > 1:
            episode.number = self._whole = self._whole + 1
            best = max(self._shown.get("best", episode), episode, key=_merit)
            self._shown = {"first": self._shown.get("first", episode), "best": best, "last": episode}
            self._last[episode.driver].append(episode)
            self._last["baseline"].extend(filter(None, [episode.lead(self._spec)]))

    def close(self, traces: bool = True) -> dict[str, Any]:
        """Its keys of the summary. If no episode ended, they are of the one under way."""
        self._end(whole=not self._whole)
        control = [
            {"driver": driver, "episodes": len(episodes), "limit_hits": self._hits_by[driver]}
            | responses.figures(self._spec, [episode.columns() for episode in episodes])
            for driver, episodes in self._last.items()
            if episodes
        ]
        signals = {name: episode.trace() for name, episode in self._shown.items() if traces}
        return {"step_seconds": self._step_seconds, "signals": signals or None, "control": control or None}


def predictions(learner: Learner, signals: dict[str, Trace] | None) -> list[dict[str, Any]] | None:
    """Pieces of the last episode as the learner's model has them, given only the drives after each start."""
    if not signals:
        return None
    trace, pieces = signals["last"], []
    states, applied = np.transpose(trace["states"]), np.transpose(trace["applied"])
    applied, length = applied if learner.spec.drives else applied[:, 0].astype(int), len(states)
    gaps = np.flatnonzero(np.diff(trace["steps"]) != 1) + 1
    with contextlib.suppress(UsageError):  # It has seen too few steps to have a model.
        for since, until in zip((0, *gaps), (*gaps, length), strict=True):
            for start in range(since, until - 1, horizon := -(-length // _PREDICTIONS)):
                end = min(start + horizon + 1, until)
                predicted = learner.predict(states[since:end], applied[since:end], start - since)
                if predicted is not None and np.isfinite(predicted).all():
                    pieces.append({"start": int(start), "states": _short(np.transpose(predicted))})
    return pieces or None
