"""The control loop and the agent, with a learner that only takes notes."""

import time
from collections import deque

import numpy as np
import pytest

from controller.metrics.histogram import Histogram
from controller.metrics.tally import Tally
from controller.runtime.agent import BACKLOG, Agent
from controller.runtime.journal import Journal
from controller.runtime.loop import ControlLoop
from protocol.controller_session import Reading
from protocol.messages import FIRST, TERMINATED, TRUNCATED
from protocol.spec import Spec


class Notes:
    """It chooses the tick's number, which the states here hold."""

    spec = Spec("notes", 100, (0,), (1,))

    def __init__(self, slices=0, slice_seconds=0.0):
        self.slices, self.slice_seconds = slices, slice_seconds
        self.chose, self.learned, self.planned, self.episodes = [], [], 0, 0

    def act(self, state, in_flight=()):
        self.chose.append((state[0], list(in_flight)))
        return state[0] % 100

    def learn(self, state, action, reward, next_state, next_action, terminated):
        self.learned.append((state[0], action, next_state[0], next_action, terminated))

    def plan(self, slices):
        self.planned += slices
        time.sleep(slices * self.slice_seconds)

    def end_episode(self):
        self.episodes += 1


class Script:
    """A connection on which each burst of readings arrives at once."""

    def __init__(self, bursts, period):
        self.bursts, self.queue, self.period, self.answers = deque(bursts), deque(), period, []

    may_be_behind = property(lambda self: bool(self.queue))

    def start(self):
        pass

    def read(self, until):
        if not self.queue and until:
            self.queue.extend(self.bursts.popleft())
        self.read_at = time.perf_counter()
        return self.queue.popleft() if self.queue else None

    def answer(self, tick, action):
        self.answers.append(tick)


def at(tick, flags=0, steps=1, action=7, age=1, reward=-1.0):
    first = flags & FIRST
    return Reading(tick, (tick,), reward, action, 0 if first else age, flags, 50, 0, 0 if first else steps)


def play(*bursts, learner=None, period=10.0):
    bursts = [burst if isinstance(burst, list) else [burst] for burst in bursts]
    learner, script = learner or Notes(), Script(bursts, period)
    journal, tally = Journal(1, bytearray(Journal.bytes_for(1, 1000))), Tally(True, 1 / period)
    loop = ControlLoop(script, Agent(learner), journal)
    loop.run(steps=sum(reading.steps for burst in bursts for reading in burst))
    tally.add(journal.rows(0, journal.count))
    return learner, script, tally.close() | {"shed": loop.agent.shed}


def test_it_learns_from_the_applied_action_and_the_one_just_chosen():
    learner, _, _ = play(at(0, FIRST), at(1, action=9), at(2, TRUNCATED), at(3, FIRST), at(4, TERMINATED))
    assert learner.learned == [(0, 9, 1, 1, False), (1, 7, 2, 2, False), (3, 7, 4, 0, True)]
    assert ([tick for tick, _ in learner.chose], learner.episodes) == ([0, 1, 2, 3], 2)


def test_nothing_is_learned_across_a_gap_or_a_restart():
    learner, _, figures = play(
        at(0, FIRST), at(1), at(5, FIRST), at(6), at(9, steps=3, age=3), at(10, TERMINATED)
    )
    assert [step[0] for step in learner.learned] == [0, 5, 9]
    assert figures["episodes"] == [{"steps": 5, "return": -5.0, "terminated": True, "lost": 2}]
    assert (figures["ticks"], figures["missed"], figures["lost"]) == (6, 2, 2)


def test_given_a_backlog_it_answers_the_newest_and_learns_from_all():
    learner, script, _ = play(at(0, FIRST), [at(1), at(2, age=2), at(3, age=3)], at(4))
    assert script.answers == [0, 3]
    assert [step[0] for step in learner.learned] == [0, 1, 2, 3]


def test_a_backlog_past_its_bound_sheds_the_oldest():
    learner, _, figures = play(at(0, FIRST), [at(tick) for tick in range(1, BACKLOG + 11)], at(BACKLOG + 11))
    assert (figures["shed"], learner.learned[0][0]) == (10, 10)


def test_planning_stops_when_the_tick_is_used_up():
    ticks = [at(0, FIRST), *map(at, range(1, 6))]
    assert play(*ticks, learner=Notes(20, 0.0))[0].planned == 120
    assert 20 < play(*ticks, learner=Notes(20, 0.002), period=0.01)[0].planned <= 20 + 5 * 5


def test_a_steady_delay_is_followed_and_one_late_tick_is_not():
    late = [at(tick, age=min(tick, 3)) for tick in range(1, 9)]
    learner, _, _ = play(at(0, FIRST), *late, at(9, TERMINATED, age=3), at(10, FIRST), at(11), at(12, age=2))
    assert learner.chose[8:] == [(8, [6, 7]), (10, []), (11, [10, 10]), (12, [10, 11])]
    learner, _, _ = play(at(0, FIRST), *(at(tick, age=1 + (tick == 4)) for tick in range(1, 9)))
    assert not any(in_flight for _, in_flight in learner.chose)


def test_percentiles_are_good_to_one_percent():
    times, histogram = np.random.default_rng(0).lognormal(4, 1.5, 50_000), Histogram()
    histogram.add(times)
    expected = {"p50": np.median(times), "p99": np.percentile(times, 99), "max": times.max()}
    assert histogram.figures() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("episodic", [True, False])
def test_the_figures_do_not_depend_on_batches_and_the_outline_is_bounded(episodic):
    journal, rng = Journal(1, bytearray(Journal.bytes_for(1, 40_000))), np.random.default_rng(0)
    for tick in range(40_000):
        flags = {0: FIRST, 19: TERMINATED}.get(tick % 20 if episodic else tick and 1, 0)
        journal.write(0.0, at(tick, flags, reward=10 ** rng.uniform(-9, 9)), 0, 0, 0, 0.0, 0.0, 0.0)
    whole, pieces = Tally(episodic, None), Tally(episodic, None)
    whole.add(journal.rows(0, 40_000))
    for start in range(0, 40_000, 250):
        pieces.add(journal.rows(start, start + 77))
        pieces.add(journal.rows(start + 77, start + 250))
    outline, stride, figures = pieces.curve.outline(), pieces.curve.stride, pieces.close()
    entries = figures["episodes"] or figures["windows"]
    assert figures == whole.close()
    assert (len(entries), entries[-1]["steps"]) == ((2000, 19) if episodic else (399, 100))
    assert len(outline) <= 256
    assert outline[3] == pytest.approx(
        np.mean([entry["return"] for entry in entries[3 * stride : 4 * stride]])
    )


def test_catching_up_is_not_counted_in_a_step():
    class Slow(Notes):
        def learn(self, *transition):
            super().learn(*transition)
            time.sleep(0.01)

    learner, _, figures = play(at(0, FIRST), [at(tick) for tick in range(1, 41)], at(41), learner=Slow())
    assert len(learner.learned) == 41
    assert figures["step_us"]["max"] < 200_000
