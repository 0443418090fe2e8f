"""Going through a recording again, with its own learner or with another."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from controller.learners import make_learner
from controller.learners.base import Learner
from controller.metrics.summary import Summary, agent_counters, summarise
from controller.metrics.tally import Tally
from controller.numerics.memory import Array
from controller.runtime.agent import Agent, make_agent
from controller.runtime.journal import CUT, MOST_TRAINING_SLICES, TRAINING, unpack
from controller.runtime.judge import Judge, standing
from controller.storage.archive import refusing
from controller.storage.checkpoint import MEMORY_LIMIT, Arrays, copy_of
from controller.storage.history import History
from controller.storage.recording import Recording
from protocol.messages import LAST

_UNKNOWN: Summary = {"rejected": None, "reconnects": None}  # A recording does not hold these.


class Replayed(NamedTuple):
    learner: Learner
    history: History
    summary: Summary
    best: Arrays | None = None


def replay(
    recording: Recording, learner: str | None = None, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> Replayed:
    """With no `learner` and no `settings`, the run's own learner, which does just what it did then.

    Otherwise a new learner, which learns from every transition and sheds nothing.
    """
    settings = dict(settings or {})
    if learner is None and settings.keys() <= {MEMORY_LIMIT}:
        replayed = _Repetition(recording, settings).play()
    else:
        replayed = _train_another(recording, learner, settings, seed)
    replayed.summary.update(damaged_records=recording.damaged_records, unread_bytes=recording.unread_bytes)
    return replayed


class _Repetition:
    def __init__(self, recording: Recording, settings: dict[str, Any]) -> None:
        self._recording, start = recording, recording.start
        self._best: Arrays | None = start.best_arrays(settings)
        self._agent = make_agent(start.build(settings), "frozen" in recording.mode, start.history.delay_ticks)
        self._judge = Judge(start.spec.episodic, start.history)
        self._agent.judge = None if self._agent.frozen else self._judge
        self._ticks, self._episodes, self._differing = start.history.ticks, start.history.episodes, 0

    def play(self) -> Replayed:
        agent, start = self._agent, self._recording.start
        tally = Tally(start.spec.episodic, start.history.rate_hz)
        for rows in self._recording.batches():
            tally.add(rows)
            with refusing(str(self._recording.path), "recording"):
                self._repeat(rows)
        agent.finish()
        history = replace(start.history, ticks=self._ticks, episodes=self._episodes, delay_ticks=agent.delay)
        history = self._judge.updated(history)
        figures = {"differing_choices": self._differing, "best": None if agent.frozen else standing(history)}
        summary = summarise(agent.learner, self._recording.mode, tally, _UNKNOWN | agent_counters(agent))
        return Replayed(agent.learner, history, summary | figures, self._best)

    def _repeat(self, rows: Array) -> None:
        agent, learner = self._agent, self._agent.learner
        if rows["planned"].max() > (max(MOST_TRAINING_SLICES * agent.trains_in_slack, learner.slices)):
            raise ValueError("a row's count of slices is more than its learner would plan")
        for reading, chosen, learned, planned in unpack(rows):
            if chosen is not None:
                self._differing += agent.choose(reading) != chosen
                agent.note(reading, chosen)
            elif not reading.flags & TRAINING:
                agent.watch(reading)
            for _ in range(min(learned, len(agent.backlog))):  # It is shorter after damage.
                agent.learn()
            if planned:
                learner.plan(planned)
            self._ticks += reading.steps
            self._episodes += bool(reading.flags & LAST and not reading.flags & CUT)
            if self._judge.candidate:
                self._judge.accept(self._ticks, self._episodes)
                self._best = copy_of(learner)


def _train_another(recording: Recording, name: str | None, settings: dict[str, Any], seed: int) -> Replayed:
    """It has earned nothing, so the run's returns and times stand apart, under the name of their learner."""
    start = recording.start
    if name is None:
        limit = {key: value for key, value in settings.items() if key == MEMORY_LIMIT}
        settings = start.build(limit).settings | settings
    agent = make_agent(make_learner(start.spec, name or start.learner, settings, seed))
    tally, nothing = Tally(start.spec.episodic, start.history.rate_hz), Tally(start.spec.episodic, None)
    for rows in recording.batches():
        tally.add(rows)
        with refusing(str(recording.path), "recording"):
            _train(agent, rows)
    agent.finish()
    recorded: Summary = {"learner": start.learner, "settings": start.settings, "seed": start.seed}
    recorded |= {"plant": start.spec.as_json(), "mode": recording.mode} | _UNKNOWN | tally.close()
    nothing.trail, ticks = tally.trail, recorded["ticks"]
    summary = summarise(agent.learner, "offline", nothing, _UNKNOWN | agent_counters(agent))
    summary |= {"ticks": ticks, "total_reward": None, "differing_choices": None, "recorded": recorded}
    history = replace(start.history, ticks=ticks, episodes=tally.whole_episodes, delay_ticks=agent.delay)
    return Replayed(agent.learner, replace(history, recent=(), best=None), summary)


def _train(agent: Agent, rows: Array) -> None:
    for reading, chosen, _, _ in unpack(rows):
        if not reading.flags & TRAINING:
            agent.watch(reading, chosen)
            while agent.backlog:
                agent.learn()
            agent.learner.plan(agent.learner.slices)
