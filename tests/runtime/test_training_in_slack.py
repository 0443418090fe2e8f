"""The loop with a learner of drives that trains in all the slack, on a clock of the test's own."""

import math

import pytest

from controller.runtime import loop as loop_module
from controller.runtime.cpu_yield import TrainingShare
from controller.runtime.journal import STATELESS, unpack
from protocol.controller_session import NO_REWARD, NO_STATE
from protocol.messages import FIRST, TERMINATED
from protocol.spec import Spec
from tests.runtime.scripted import Script, at, make_loop, play, rows_in

SLICE, PERIOD = 100e-6, 0.01


class Trainee:
    """Its first drive says how many readings it has observed."""

    spec = Spec("trainee", low=(0,), high=(1,), drives=((0, 100), (1, 2)))
    trains_in_slack, slices, changes, learns = True, 6, 0, True
    act = greedy = None

    def __init__(self):
        self.now, self.observed, self.chose, self.planned = 0.0, [], [], 0

    def observe(self, *reading):
        self.observed.append(reading)

    def choose(self, in_flight, explore, baseline):
        self.chose.append((list(in_flight), explore))
        return float(len(self.observed)), 1.1

    def plan(self, slices):
        self.planned += slices
        self.now += slices * SLICE


class Timetable(Script):
    """Each reading comes at its own time. Time passes only as the learner trains, or the loop waits."""

    def __init__(self, learner, arrivals, while_resetting):
        super().__init__(arrivals, PERIOD)
        self.learner, self.waits = learner, []
        self.session.condition = lambda now: while_resetting if self.bursts[0][1].flags & FIRST else "up"

    def read(self, until):
        due, reading = self.bursts[0]
        self.learner.now = now = max(self.learner.now, min(due, until))
        if now < due:
            return None
        self.read_at, self.due = now, self.bursts.popleft()[0]
        return reading

    def answer(self, tick, action):
        self.waits.append(self.learner.now - self.due)


def drives(tick, flags=0, **fields):
    return at(tick, flags, action=(0.5, 1.5), **fields)


def timed_run(monkeypatch, while_resetting="resetting", being_copied=False):
    """Ten ticks, a reset of one second, and one more tick."""
    learner = Trainee()
    monkeypatch.setattr(loop_module, "clock", lambda: learner.now)
    flags = {0: FIRST, 10: TERMINATED, 11: FIRST}
    arrivals = [(tick * PERIOD + (tick > 10), drives(tick, flags.get(tick, 0))) for tick in range(13)]
    loop = make_loop(learner, Timetable(learner, arrivals, while_resetting))
    loop.being_copied = being_copied
    loop.run(steps=11)
    return learner, loop


def test_it_trains_through_ticks_and_resets_and_journals_every_slice(monkeypatch):
    learner, loop = timed_run(monkeypatch)
    rows = rows_in(loop.journal)
    assert learner.planned * SLICE > 0.95 * learner.now > 1
    assert (rows["planned"].sum(), (rows["flags"] & STATELESS == 0).sum()) == (learner.planned, 13)
    assert max(loop.connection.waits[:11]) == 0, "no action in an episode waits for a slice"
    assert max(loop.connection.waits) <= SLICE


def test_it_does_not_train_while_the_plant_is_lost_or_the_learner_is_being_copied(monkeypatch):
    assert timed_run(monkeypatch, "lost")[0].planned * SLICE < 13 * PERIOD
    assert timed_run(monkeypatch, being_copied=True)[0].planned == 0


def test_on_a_crowded_machine_it_leaves_more_of_the_slack_until_that_passes():
    share = TrainingShare()
    for overrun in [0.004] * 10:
        share.adapt(overrun)
    assert 0 < share.value < 0.5
    for overrun in [-0.001, SLICE] * 50:
        share.adapt(overrun)
    assert share.value == 1


def test_in_lockstep_it_takes_its_fixed_share_and_frozen_it_takes_none():
    readings = drives(0, FIRST), drives(1), drives(2)
    play(learner := Trainee(), *readings, period=0)
    play(frozen := Trainee(), *readings, frozen=True)
    assert (learner.planned, learner.chose[0]) == (3 * Trainee.slices, ([], True))
    assert (frozen.planned, frozen.chose[0], len(frozen.observed)) == (0, ([], False), 3)


def test_it_observes_every_reading_once_and_the_journal_gives_them_back():
    readings = [
        drives(0, FIRST),
        drives(1),
        drives(2, NO_STATE),
        drives(5, NO_REWARD, steps=3),
        drives(6, TERMINATED),
    ]
    loop, _ = play(learner := Trainee(), readings[0], readings[1:4], readings[4], period=0)
    states, applied, steps, rewards, terminated = zip(*learner.observed, strict=True)
    assert (states, steps, set(applied)) == (((0,), (1,), None, (5,), (6,)), (0, 1, 1, 3, 1), {(0.5, 1.5)})
    assert (rewards[2:], terminated[3:]) == (pytest.approx((-1, math.nan, -1), nan_ok=True), (False, True))
    journalled = list(unpack(rows_in(loop.journal)))
    assert [row[0][:5] for row in journalled] == [reading[:5] for reading in readings]
    assert [row[1] for row in journalled] == [(1, 1.1), None, None, (4, 1.1), (0, 1)]


def test_with_a_delay_it_is_told_the_drives_in_flight():
    play(learner := Trainee(), drives(0, FIRST), *(drives(t, age=min(t, 2)) for t in range(1, 8)), period=0)
    assert learner.chose[-1] == ([(7, 1.1)], True)
