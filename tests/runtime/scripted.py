"""A connection that follows a script, for driving the control loop with no plant."""

import time
from collections import deque
from types import SimpleNamespace

from controller.metrics.tally import Tally
from controller.runtime.agent import make_agent
from controller.runtime.journal import Journal
from controller.runtime.loop import ControlLoop
from protocol.controller_session import Reading
from protocol.messages import FIRST


class Script:
    """Each burst of readings arrives at once, as soon as the loop waits for it."""

    def __init__(self, bursts, period):
        self.bursts, self.queue, self.period, self.answers = deque(bursts), deque(), period, {}
        self.session = SimpleNamespace(condition=lambda now: "up")

    may_be_behind = property(lambda self: bool(self.queue))

    def start(self):
        pass

    def read(self, until):
        if not self.queue and until:
            self.queue.extend(self.bursts.popleft())
        self.read_at = time.perf_counter()
        return self.queue.popleft() if self.queue else None

    def answer(self, tick, action):
        self.answers[tick] = action


def at(tick, flags=0, steps=1, action=7, age=1, reward=-1.0):
    """A reading whose state is its tick's number."""
    first = flags & FIRST
    return Reading(tick, (tick,), reward, action, 0 if first else age, flags, 50, 0, 0 if first else steps)


def make_loop(learner, script, frozen=False):
    journal = Journal(learner.spec, bytearray(Journal.bytes_for(learner.spec, 1000)))
    return ControlLoop(script, make_agent(learner, frozen), journal)


def rows_in(journal):
    return next(journal.batches(0, journal.count, journal.capacity))


def play(learner, *bursts, period=10.0, frozen=False, **limit):
    """To the script's end, unless a limit is given. Returns the loop, and the tally's figures."""
    bursts = [burst if isinstance(burst, list) else [burst] for burst in bursts]
    loop = make_loop(learner, Script(bursts, period), frozen)
    loop.run(**limit or {"steps": sum(reading.steps for burst in bursts for reading in burst)})
    (tally := Tally(learner.spec.episodic, period and 1 / period)).add(rows_in(loop.journal))
    return loop, tally.close()
