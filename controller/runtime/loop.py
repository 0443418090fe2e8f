"""The control loop: choose, send, and then learn in the time that the tick has left."""

import functools
import math
from collections.abc import Callable
from time import perf_counter as clock
from time import thread_time

from controller.runtime.agent import Agent
from controller.runtime.journal import NOT_CHOSEN, Journal
from protocol.connection import Connection
from protocol.controller_session import Reading
from protocol.messages import LAST

_IDLE_HOUSEKEEPING = 0.05
_RESERVE = 20e-6  # Slack ends this long before the next state is due.


class ControlLoop:
    """`housekeeping` is called after every tick, and 20 times a second when there are none."""

    def __init__(
        self,
        connection: Connection,
        agent: Agent,
        journal: Journal,
        housekeeping: Callable[[], None] = lambda: None,
    ) -> None:
        self.connection, self.agent, self.journal, self.housekeeping = (
            connection,
            agent,
            journal,
            housekeeping,
        )
        self.ticks = self.episodes = 0
        self.stopping = False
        """Set it, from a signal handler say, to make `run` return."""
        self.paused = False
        """While it is set, actions are chosen but the learner's memory is left as it is."""
        self.slack_ends = math.inf
        """When work must end if the next state is to find the loop waiting."""
        self.skipped_slices = 0
        self._began = clock()
        self._slices = 0 if agent.frozen else agent.learner.slices
        self._plan_a_slice = functools.partial(agent.learner.plan, 1)
        self._unsent: tuple[int, int] | None = None
        self._piece = 0.0  # How long a piece of optional work has been taking.

    def run(self, episodes: float = math.inf, steps: float = math.inf) -> None:
        """Go on until the totals reach either limit.

        The last state's answer is kept for the next call, so a plant never begins an episode that
        nobody will play, and its random state is that of an unbroken run.
        """
        connection, agent = self.connection, self.agent
        if self.ticks >= steps or self.episodes >= episodes:
            return
        connection.start()
        if self._unsent:
            connection.answer(*self._unsent)
        self._unsent = reading = None
        while not (self.stopping and reading is None):
            if reading is None and (reading := connection.read(clock() + _IDLE_HOUSEKEEPING)) is None:
                self.slack_ends = math.inf
                self.housekeeping()
                continue
            self.ticks += reading.steps
            if reading.flags & LAST:
                self.episodes += 1
            done = self.ticks >= steps or self.episodes >= episodes or self.stopping
            if connection.may_be_behind and not done and (newer := connection.read(0.0)):
                agent.note(reading, NOT_CHOSEN)
                self.journal.write(connection.read_at - self._began, reading, NOT_CHOSEN, 0, 0, 0.0, 0.0, 0.0)
                self.slack_ends = 0.0
            else:
                newer = self._tick(reading, done)
            self.housekeeping()
            if done:
                return
            reading = newer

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
        read_at, hurried = connection.read_at, bool(connection.period) and not done
        self.slack_ends = read_at + connection.period - _RESERVE if hurried else math.inf
        sent = clock()
        agent.note(reading, chosen)
        learned, planned, newer = 0, 0, None
        if agent.backlog and not self.paused:  # One is always learned, or a slow learner never would.
            agent.learn()
            learned = 1
        if agent.backlog and not self.paused:
            # Catching up is other states' work. In this step's time, it would tie a budget to the load.
            cpu_before, before = thread_time(), clock()
            more, newer = self._work_in_slack(agent.learn, len(agent.backlog))
            learned, cpu, sent = learned + more, cpu + thread_time() - cpu_before, sent + clock() - before
        if self._slices and not (self.paused or agent.backlog):
            if hurried:
                planned, newer = self._work_in_slack(self._plan_a_slice, self._slices)
            else:
                agent.learner.plan(planned := self._slices)
        self.skipped_slices += self._slices - planned
        step = chose - began + clock() - sent
        cpu = thread_time() - cpu
        self.journal.write(
            read_at - self._began, reading, chosen, learned, planned, chose - began, step, min(cpu, step)
        )
        return newer

    def _work_in_slack(self, piece: Callable[[], None], most: int) -> tuple[int, Reading | None]:
        """Up to `most` pieces, until the tick is nearly over or a state comes. Returns how many, and it."""
        done, now, period = 0, clock(), self.connection.period
        self._piece *= 0.99  # So that one slow piece doesn't stop the work for good.
        while done < most and now + self._piece < self.slack_ends:
            if self.slack_ends < math.inf and (newer := self.connection.read(0.0)):
                self.slack_ends = 0.0
                return done, newer
            piece()
            done, before, now = done + 1, now, clock()
            self._piece += (min(now - before, period) - self._piece) / 8
        return done, None
