"""Going through a recording again, with its own learner or with another."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from controller.learners import make_learner
from controller.learners.base import Learner
from controller.metrics.summary import Summary, summarise
from controller.metrics.tally import Tally
from controller.runtime.agent import Agent
from controller.runtime.journal import NOT_CHOSEN, reading_of
from controller.storage.checkpoint import History
from controller.storage.recording import Recording


class Replayed(NamedTuple):
    learner: Learner
    history: History
    summary: Summary


def replay(
    recording: Recording, learner: str | None = None, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> Replayed:
    """With no `learner` and no `settings`, the run's own learner, which does just what it did then.

    Otherwise a new learner, which learns from every transition and sheds nothing.
    """
    start, exact = recording.start, learner is None and not settings
    if exact:
        agent = Agent(start.build(), recording.frozen, start.history.delay_ticks)
    else:
        settings = (start.settings if learner is None else {}) | dict(settings or {})
        agent = Agent(make_learner(start.spec, learner or start.learner, settings, seed))
    model, tally, differing = agent.learner, Tally(start.spec.episodic, start.history.rate_hz), 0
    for rows in recording.batches():
        tally.add(rows)
        for row, chosen, learned, planned in zip(
            rows.tolist(), *(rows[name].tolist() for name in ("chosen", "learned", "planned")), strict=True
        ):
            reading = reading_of(row)
            if exact and chosen != NOT_CHOSEN:
                differing += agent.choose(reading) != chosen
            agent.note(reading, chosen)
            for _ in range(learned if exact else len(agent.backlog)):
                agent.learn()
            model.plan(planned if exact else model.slices)
    agent.finish()
    counts = {
        "rejected": None,
        "reconnects": None,
        "shed": agent.shed,
        "dictionary_size": model.dictionary_size,
        "dictionary_capacity": model.dictionary_capacity,
        "differing_choices": differing if exact else None,
    }
    summary, before = summarise(model, tally.close(), counts), start.history if exact else History()
    history = dataclasses.replace(
        start.history,
        ticks=before.ticks + summary["ticks"],
        episodes=before.episodes + len(summary["episodes"]),
        delay_ticks=agent.delay,
    )
    return Replayed(model, history, summary)
