"""Going through a recording again, with its own learner or with another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from controller.learners import YARDSTICKS, make_learner
from controller.learners.base import Learner
from controller.metrics.signals import Signals
from controller.metrics.summary import Summary, agent_counters, given, summarise
from controller.metrics.tally import Tally
from controller.numerics.memory import Array
from controller.runtime.agent import Agent, make_agent
from controller.runtime.commands.command import Verb
from controller.runtime.goal import Goal
from controller.runtime.journal import CUT, MOST_TRAINING_SLICES, STATELESS, column, commands_in, unpack
from controller.runtime.judge import Judge, standing
from controller.runtime.reward import HostReward, with_host_reward
from controller.storage.archive import refusing
from controller.storage.checkpoint import MEMORY_LIMIT, Arrays, copy_of
from controller.storage.history import History
from controller.storage.recording import Recording
from protocol.errors import UsageError
from protocol.messages import LAST

_UNKNOWN: Summary = {"rejected": None, "reconnects": None}  # A recording does not hold these.


class Replayed(NamedTuple):
    learner: Learner
    history: History
    summary: Summary
    best: Arrays | None = None


def replay(
    recording: Recording,
    learner: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    reward: HostReward | None = None,
) -> Replayed:
    """With no `learner`, `settings` or `reward`, the run's own learner, which does just what it did then.

    Otherwise a new learner, which learns from every transition and sheds nothing.
    """
    settings = dict(settings or {})
    if learner is None and not reward and settings.keys() <= {MEMORY_LIMIT}:
        replayed = _Repetition(recording, settings).play()
    else:
        replayed = _train_another(recording, learner, settings, seed, reward)
    replayed.summary.update(damaged_records=recording.damaged_records, unread_bytes=recording.unread_bytes)
    return replayed


class _Repetition:
    def __init__(self, recording: Recording, settings: dict[str, Any]) -> None:
        self._recording, start = recording, recording.start
        self._best: Arrays | None = start.best_arrays(settings)
        learner, self._advice = start.build(settings), None
        if not learner.takes_baseline if recording.baseline else learner.name == "baseline":
            with refusing(str(recording.path), "recording"):
                raise ValueError("its baseline does not go with its learner")
        baseline = (lambda _: self._advice) if recording.baseline else None  # As it was recorded.
        self._agent = make_agent(learner, "frozen" in recording.mode, start.history.delay_ticks, baseline)
        self._judge = Judge(start.spec.episodic, start.history)
        self._agent.judge = None if self._agent.frozen else self._judge
        self._ticks, self._episodes, self._differing = start.history.ticks, start.history.episodes, 0

    def play(self) -> Replayed:
        agent, start = self._agent, self._recording.start
        tally, signals = _counters(self._recording)
        commands: list[dict[str, Any]] = []
        for rows in self._recording.batches():
            tally.add(rows)
            signals.add(rows)
            commands += ({"time": round(t, 6), "command": text} for t, text in commands_in(rows, start.spec))
            with refusing(str(self._recording.path), "recording"):
                self._repeat(rows)
        agent.finish()
        history = replace(start.history, ticks=self._ticks, episodes=self._episodes, delay_ticks=agent.delay)
        history = self._judge.updated(history)
        figures: Summary = {
            "differing_choices": self._differing,
            "best": standing(history) if agent.judge else None,
        }
        figures |= given(self._recording.baseline, self._recording.reward.name) | {"command_log": commands}
        summary = summarise(agent.learner, self._recording.mode, tally, _UNKNOWN | agent_counters(agent))
        return Replayed(agent.learner, history, summary | figures | signals.close(), self._best)

    def _repeat(self, rows: Array) -> None:
        agent, learner = self._agent, self._agent.learner
        if rows["planned"].max() > (max(MOST_TRAINING_SLICES * agent.trains_in_slack, learner.slices)):
            raise ValueError("a row's count of slices is more than its learner would plan")
        for (reading, chosen, learned, planned), verb, self._advice in zip(  # noqa: B020
            unpack(rows), column(rows, "command"), column(rows, "baseline"), strict=True
        ):
            if verb:
                agent.obey(Verb(verb))
            elif chosen is not None:
                self._differing += agent.choose(reading) != chosen
                agent.note(reading, chosen)
            elif not reading.flags & STATELESS:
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


def _train_another(
    recording: Recording, name: str | None, settings: dict[str, Any], seed: int, reward: HostReward | None
) -> Replayed:
    """It has earned nothing, so the run's returns and times stand apart, under the name of their learner."""
    start = recording.start
    if name in YARDSTICKS:
        raise UsageError(f"--learner {name} learns nothing, so it has no use for a recording")
    if name is None and start.learner not in YARDSTICKS:
        name = start.learner
        limit = {key: value for key, value in settings.items() if key == MEMORY_LIMIT}
        settings = start.build(limit).settings | settings
    spec = with_host_reward(start.spec) if reward or recording.reward.name else start.spec
    agent, goal = make_agent(make_learner(spec, name, settings, seed)), Goal(spec, reward)
    scored_by = reward.identity(spec) if reward else recording.reward
    recorded, tally = as_recorded(recording, lambda rows: train(agent, goal, rows))
    agent.finish()
    summary = offline_summary(agent, tally, recorded | {"overrides": agent.overrides}, scored_by.name)
    history = replace(
        start.history, ticks=recorded["ticks"], episodes=tally.whole_episodes, delay_ticks=agent.delay
    )
    return Replayed(agent.learner, replace(history, recent=(), best=None, reward=scored_by), summary)


def _counters(recording: Recording) -> tuple[Tally, Signals]:
    spec, history = recording.start.spec, recording.start.history
    return Tally(spec.episodic, history.rate_hz), Signals(spec, history.step_seconds)


def as_recorded(recording: Recording, use: Callable[[Array], None] = lambda _: None) -> tuple[Summary, Tally]:
    """The run's figures, with no learner. `use` is given each batch of rows on the way."""
    start, (tally, signals) = recording.start, _counters(recording)
    for rows in recording.batches():
        tally.add(rows)
        signals.add(rows)
        with refusing(str(recording.path), "recording"):
            use(rows)
    recorded: Summary = {"learner": start.learner, "settings": start.settings, "seed": start.seed}
    recorded |= {"plant": start.spec.as_json(), "mode": recording.mode} | _UNKNOWN | tally.close()
    return recorded | given(recording.baseline, recording.reward.name) | signals.close(), tally


def offline_summary(agent: Agent, tally: Tally, recorded: Summary, reward: str) -> Summary:
    """For an agent that only watched the run that `tally` counted and `recorded` sums up."""
    nothing = Tally(agent.learner.spec.episodic, None)
    nothing.trail = tally.trail
    summary = summarise(agent.learner, "offline", nothing, _UNKNOWN | agent_counters(agent))
    summary |= {key: recorded[key] for key in ("ticks", "step_seconds")} | given(None, reward)
    return summary | {"total_reward": None, "differing_choices": None, "recorded": recorded}


def train(agent: Agent, goal: Goal, rows: Array) -> None:
    for reading, chosen, _, _ in unpack(rows):
        if not reading.flags & STATELESS:
            agent.watch(goal.amend(reading) if goal.reward else reading, chosen)
            while agent.backlog:
                agent.learn()
                agent.learner.note_watched()
            agent.learner.plan(agent.learner.slices)
