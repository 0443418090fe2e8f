"""Which policy is the best so far, judged by the returns of whole episodes, or of windows of steps."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median, median_low
from typing import Any

from controller.metrics.curve import WINDOW
from controller.runtime.journal import BY_BASELINE, CUT, STEERED
from controller.storage.history import Best, History, Score
from protocol.controller_session import NO_REWARD
from protocol.messages import FIRST, LAST

FEWEST, JUDGED = 3, 5
"""A policy is judged on the episodes that led up to it: this many, at the least and at the most."""
_NOT_JUDGED = CUT | BY_BASELINE | STEERED  # The return is not the policy's own, or is for another task.
_REMEMBERED = 20  # How many episodes show how much the returns scatter.
_CLEAR_SCATTERS = 3  # A policy is clearly worse if each of its newest returns is this far below the best,
_CLEAR_SHARE = 0.1  # and their mean falls short by this share of it.


def _mean(scores: Sequence[Score]) -> Score:
    return fmean(total for total, _ in scores), fmean(rate for _, rate in scores)


class Judge:
    """Give it every reading. When it has a `candidate`, copy the learner and call `accept`."""

    def __init__(self, episodic: bool, history: History) -> None:
        self.best = history.best
        self.candidate: tuple[Score, ...] = ()
        """The scores of the learner as it is now, if they beat those of the best."""
        self._recent = deque(history.recent, maxlen=_REMEMBERED)
        self._length = math.inf if episodic else WINDOW
        self._return, self._steps, self._paid, self._flags = 0.0, 0, 0, 0

    def note(self, reward: float, flags: int, steps: int) -> None:
        if flags & FIRST:
            self._return, self._steps, self._paid, self._flags = 0.0, 0, 0, flags
            return
        self._return += reward
        self._steps += steps
        self._paid += not flags & NO_REWARD
        self._flags |= flags
        if self._steps >= self._length or flags & LAST:
            whole = self._length == math.inf or self._steps >= WINDOW
            if whole and not (self._flags & _NOT_JUDGED or flags & NO_REWARD):
                self._weigh(self._score(reward))
            self._return, self._steps, self._paid, self._flags = 0.0, 0, 0, 0

    def accept(self, ticks: int, episodes: int) -> None:
        self.best, self.candidate = Best(ticks, episodes, self.candidate), ()

    def updated(self, history: History) -> History:
        return replace(history, recent=tuple(self._recent), best=self.best)

    def _score(self, last_reward: float) -> Score:
        """Lost rewards are taken to be average, or a bad link would flatter a policy that pays costs."""
        usual = (self._return - last_reward) / max(self._paid - 1, 1)
        total = self._return + usual * (self._steps - self._paid)
        return total, total / self._steps

    def _weigh(self, score: Score) -> None:
        self._recent.append(score)
        scores = tuple(self._recent)[-JUDGED:]
        if self.best and not self.best.scores:  # It came with no scores, and has led to these.
            if len(scores) == JUDGED:
                self.best = replace(self.best, scores=scores)
        # If the newest episode is a poor one, the policy may have been spoiled since it earned the others.
        elif len(scores) >= FEWEST and score >= median_low(scores):
            record = self.candidate or (self.best.scores if self.best else ())
            if not record or _mean(scores) > _mean(record):
                self.candidate = scores


def standing(history: History) -> dict[str, Any] | None:
    """The summary's `best`."""
    if not (best := history.best) or not best.scores:
        return None
    returns, record = [total for total, _ in history.recent], _mean(best.scores)[0]
    scatter = median([abs(a - b) for a, b in itertools.pairwise(returns)] or [math.inf])
    newest = returns[-FEWEST:] or [record]
    worse = record - max(newest) > _CLEAR_SCATTERS * scatter
    return {
        "ticks": best.ticks,
        "episodes": best.episodes,
        "return": record,
        "newest_return": fmean(newest),
        "newest_is_worse": worse and record - fmean(newest) > _CLEAR_SHARE * abs(record),
    }
