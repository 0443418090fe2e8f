"""The control loop: choose, send, and then learn in the time that the tick has left."""

import functools
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter as clock
from typing import Any

from controller.runtime.agent import Agent
from controller.runtime.commands.command import Command, Verb
from controller.runtime.cpu_yield import CpuYield, TrainingShare
from controller.runtime.goal import Goal
from controller.runtime.journal import CUT, MOST_TRAINING_SLICES, Journal
from protocol.connection import Connection
from protocol.controller_session import NO_STATE, Reading
from protocol.messages import FIRST, LAST

thread_time = clock if os.name == "nt" else time.thread_time  # Windows counts it in steps of 16 ms.
_IDLE_HOUSEKEEPING = 0.025  # It bounds how long a command waits.
_RESERVE = 60e-6  # Slack ends this long before the next state is due, since its way here may need the core,
_PLANNING_RESERVE, _TRAINING_RESERVE = 0.25, 0.4  # or this share of a short period.
_MOST_UNTRAINED = 4  # After this many ticks with no time to train, a slice is done anyway.


@dataclass
class Stop:
    """Set `requested`, from a signal handler say, to make the loop return."""

    requested: bool = False


class ControlLoop:
    def __init__(
        self, connection: Connection, agent: Agent, journal: Journal, stop: Stop | None = None
    ) -> None:
        self.connection, self.agent, self.journal, self._stop = connection, agent, journal, stop or Stop()
        self.housekeeping: Callable[[], None] = lambda: None
        """Called after every tick, and 40 times a second when there are none."""
        self.check_plant: Callable[[], None] = lambda: None
        """Called before an episode's first state is answered. It may raise to end the run."""
        self.ticks = self.episodes = 0
        """The plant's steps, and its whole episodes."""
        self.goal = Goal(agent.learner.spec)
        self.paused = False
        """Whether a command has made the plant safe."""
        self.being_copied = False
        """While it is set, actions are chosen but the learner's memory is left as it is."""
        self.slack_ends = math.inf
        """When work must end if the next state is to find the loop waiting."""
        self.skipped_slices = 0
        self.began = clock()
        self._plan_a_slice = functools.partial(agent.learner.plan, 1)
        self._share_out_work()
        self._share, self._cpu_yield = TrainingShare(), CpuYield()
        self._unsent: tuple[int, Any] | None = None
        self._untrained = 0
        self._piece = 0.0  # How long a piece of optional work has been taking.

    def _share_out_work(self) -> None:
        agent = self.agent
        self._slices = 0 if agent.frozen else agent.learner.slices
        self._trains_in_slack = agent.trains_in_slack and not agent.frozen
        self._reserve = _TRAINING_RESERVE if self._trains_in_slack else _PLANNING_RESERVE

    def obey(self, command: Command) -> None:
        """Call it from `housekeeping`.

        A pause ends the session, which makes any plant safe. The next one holds the lease and is never
        started. Resuming opens a third, since a board may have been flashed anew in between.
        """
        verb = command.verb
        if verb in (Verb.PAUSE, Verb.RESUME) and self.paused != (verb == Verb.PAUSE):
            self.connection.leave()
            self.paused, self.slack_ends = verb == Verb.PAUSE, math.inf
            if not self.paused:
                self.connection.start()
        elif verb == Verb.SET:
            self.goal.setpoints[command.dimension] = command.value
        elif verb == Verb.RELEASE:
            self.goal.setpoints.pop(command.dimension, None)
        self.agent.obey(verb)
        self._share_out_work()
        self.journal.write_command(clock() - self.began, command)

    def run(self, episodes: float = math.inf, steps: float = math.inf) -> None:
        """Go on until the totals reach either limit.

        The last state's answer is kept for the next call, so a plant never begins an episode that
        nobody will play, and its random state is that of an unbroken run.
        """
        connection, stop, goal = self.connection, self._stop, self.goal
        if self.ticks >= steps or self.episodes >= episodes:
            return
        connection.start()
        if self._unsent:
            connection.answer(*self._unsent)
        self._unsent = reading = None
        while not (stop.requested and reading is None):
            if reading is None and (reading := self._wait()) is None:
                self.housekeeping()
                continue
            if goal.reward or goal.setpoints:
                reading = goal.amend(reading)
            flags, newer = reading.flags, None
            if flags & FIRST:
                self.check_plant()
            elif flags & LAST and not flags & CUT:
                self.episodes += 1
            self.ticks += reading.steps
            done = self.ticks >= steps or self.episodes >= episodes or stop.requested
            if (
                self.paused
                or flags & (NO_STATE | LAST) == NO_STATE
                or (connection.may_be_behind and not done and (newer := connection.read(0.0)))
            ):
                self.agent.watch(reading)
                self.journal.write(connection.read_at - self.began, reading, None, marks=self.agent.marks)
                self.slack_ends = 0.0
            else:
                newer = self._tick(reading, done)
            self.housekeeping()
            if done:
                return
            reading = newer

    def _wait(self) -> Reading | None:
        """The next reading, or None if it is time for housekeeping first."""
        until = clock() + _IDLE_HOUSEKEEPING
        if self._trains_in_slack and (reading := self._train(until)):
            return reading
        if (reading := self.connection.read(until)) is None and clock() >= self.slack_ends:
            self.slack_ends = math.inf
        return reading

    def _tick(self, reading: Reading, done: bool) -> Reading | None:
        """Returns the next reading, if it came while there was work left."""
        connection, agent = self.connection, self.agent
        cpu, began = thread_time(), clock()
        chosen = agent.choose(reading)
        chose = clock()
        if done:
            self._unsent = reading.tick, chosen
        else:
            connection.answer(reading.tick, chosen)
        read_at, period = connection.read_at, connection.period
        hurried = bool(period) and not done
        self.slack_ends = read_at + period - min(_RESERVE, self._reserve * period) if hurried else math.inf
        # Where training fills the slack, one slice stands for this transition. The rest follow housekeeping.
        share = 1 if self._trains_in_slack and period else self._slices
        if share and hurried:
            self._cpu_yield.stand_by(period)
        learned, planned, newer, sent = 0, 0, None, clock()
        agent.note(reading, chosen)
        if agent.backlog and not self.being_copied:  # One is always learned, or a slow learner never would.
            agent.learn()
            learned = 1
        if agent.backlog and not self.being_copied:
            # Catching up is other states' work. In this step's time, it would tie a budget to the load.
            cpu_before, before = thread_time(), clock()
            more, newer = self._work(agent.learn, len(agent.backlog), self.slack_ends)
            learned, cpu, sent = learned + more, cpu + thread_time() - cpu_before, sent + clock() - before
        if share and not (self.being_copied or agent.backlog):
            if hurried and self._untrained < _MOST_UNTRAINED:
                planned, newer = self._work(self._plan_a_slice, share, self.slack_ends)
            else:
                agent.learner.plan(planned := share)
        step = clock() - sent + chose - began
        cpu = thread_time() - cpu
        self.skipped_slices += share - planned
        self._untrained = self._untrained + 1 if self._trains_in_slack and not planned else 0
        self.journal.write(
            read_at - self.began, reading, chosen, learned, planned, chose - began, step, min(cpu, step),
            agent.marks, agent.advice,
        )  # fmt: skip
        return newer

    def _train(self, until: float) -> Reading | None:
        """For what is left of the tick, or while the plant resets. Returns a reading that came meanwhile."""
        if self.being_copied or self.paused or not self.connection.period:
            return None
        now = clock()
        if self.connection.session.condition(now) != "resetting":
            until = min(until, self.slack_ends if self.slack_ends < math.inf else now)
        ends = now + (until - now) * self._share.value
        slices, reading = self._work(self._train_a_slice, MOST_TRAINING_SLICES, ends)
        if slices:
            self._share.adapt(overrun=clock() - until)
            self.journal.write_training(now - self.began, slices)
        return reading

    def _train_a_slice(self) -> None:
        self._plan_a_slice()
        self._cpu_yield.offer()  # ZeroMQ's thread, the worker or a simulated plant may want this core.

    def _work(self, piece: Callable[[], None], most: int, ends: float) -> tuple[int, Reading | None]:
        """Up to `most` pieces, until it is nearly `ends` or a state comes. Returns how many, and it."""
        done, now, period = 0, clock(), self.connection.period
        self._piece *= 0.99  # So that one slow piece doesn't stop the work for good.
        while done < most and now + self._piece < ends:
            if ends < math.inf and (newer := self.connection.read(0.0)):
                self.slack_ends = 0.0
                return done, newer
            piece()
            done, before, now = done + 1, now, clock()
            self._piece += (min(now - before, period) - self._piece) / 8
        return done, None
