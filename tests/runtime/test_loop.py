"""The control loop and the agent, with a learner that only takes notes."""

import time

import pytest

from controller.runtime.agent import BACKLOG
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE
from protocol.messages import FIRST, TERMINATED, TRUNCATED, WATCHDOG
from protocol.spec import Spec
from tests.runtime.scripted import at, play


class Notes:
    """It chooses the tick's number, which the states here hold."""

    spec = Spec("notes", 100, (0,), (1,))
    trains_in_slack, changes, learns = False, 0, True

    def __init__(self, slices=0, slice_seconds=0.0):
        self.slices, self.slice_seconds = slices, slice_seconds
        self.chose, self.learned, self.rewards, self.planned, self.episodes = [], [], [], 0, 0

    def act(self, state, in_flight=()):
        self.chose.append((state[0], list(in_flight)))
        return state[0] % 100

    def learn(self, state, action, reward, next_state, next_action, terminated):
        self.learned.append((state[0], action, next_state[0], next_action, terminated))
        self.rewards.append(reward)

    def plan(self, slices):
        self.planned += slices
        time.sleep(slices * self.slice_seconds)

    def end_episode(self):
        self.episodes += 1


def test_it_learns_from_the_applied_action_and_the_one_just_chosen():
    play(learner := Notes(), at(0, FIRST), at(1, action=9), at(2, TRUNCATED), at(3, FIRST), at(4, TERMINATED))
    assert learner.learned == [(0, 9, 1, 1, False), (1, 7, 2, 2, False), (3, 7, 4, 0, True)]
    assert ([tick for tick, _ in learner.chose], learner.episodes) == ([0, 1, 2, 3], 2)


def test_nothing_is_learned_across_a_gap_or_a_restart_and_no_reward_is_made_up():
    readings = at(0, FIRST), at(1), at(5, FIRST), at(6), at(9, steps=3, age=3), at(10, TERMINATED)
    _, figures = play(learner := Notes(), *readings)
    assert [step[0] for step in learner.learned] == [0, 5, 9]
    assert figures["episodes"] == [
        {"steps": 1, "return": -1.0, "terminated": False, "cut": True},
        {"steps": 5, "return": -3.0, "terminated": True, "lost": 2},
    ]
    assert (figures["ticks"], figures["missed"], figures["lost"], figures["total_reward"]) == (6, 2, 2, -4)


def test_a_crash_whose_last_state_is_not_valid_is_learned_and_counted():
    _, figures = play(learner := Notes(), at(0, FIRST), at(1), at(2, TERMINATED | NO_STATE, reward=-100))
    assert (learner.learned[-1][::4], learner.rewards) == ((1, True), [-1, -100])
    assert figures["episodes"] == [{"steps": 2, "return": -101.0, "terminated": True, "lost": 1}]


@pytest.mark.parametrize(
    ("flags", "learned_from", "answered"),
    [(NO_STATE, [0, 3], False), (NO_REWARD, [0, 2, 3], True), (NO_ACTION, [0, 2, 3], True)],
)
def test_what_is_valid_in_a_state_is_used_and_the_rest_is_not(flags, learned_from, answered):
    loop, _ = play(learner := Notes(), at(0, FIRST), at(1), at(2, flags), at(3), at(4))
    assert ([step[0] for step in learner.learned], 2 in loop.connection.answers) == (learned_from, answered)


def test_a_time_limit_with_no_valid_state_is_answered_but_not_learned():
    loop, _ = play(learner := Notes(), at(0, FIRST), at(1, TRUNCATED | NO_STATE), at(2, FIRST), at(3))
    assert ([step[0] for step in learner.learned], 1 in loop.connection.answers) == ([2], True)


def test_episodes_that_were_cut_short_do_not_count_towards_the_limit():
    stopped, lost, whole = (
        [at(0, FIRST), at(1, TRUNCATED | WATCHDOG)],
        [at(2, FIRST), at(3)],
        [at(4, FIRST), at(5, TRUNCATED)],
    )
    _, figures = play(Notes(), *stopped, *lost, *whole, at(6, FIRST), episodes=1)
    assert ([entry.get("cut") for entry in figures["episodes"]], figures["cut"]) == ([True, True, None], 2)


def test_given_a_backlog_it_answers_the_newest_and_learns_from_all():
    loop, _ = play(learner := Notes(), at(0, FIRST), [at(1), at(2, age=2), at(3, age=3)], at(4))
    assert list(loop.connection.answers) == [0, 3]
    assert [step[0] for step in learner.learned] == [0, 1, 2, 3]


def test_a_backlog_past_its_bound_sheds_the_oldest():
    loop, _ = play(learner := Notes(), at(0, FIRST), list(map(at, range(1, BACKLOG + 11))), at(BACKLOG + 11))
    assert (loop.agent.shed, learner.learned[0][0]) == (10, 10)


def test_planning_stops_when_the_tick_is_used_up():
    ticks = [at(0, FIRST), *map(at, range(1, 6))]
    play(quick := Notes(20, 0.0), *ticks)
    play(slow := Notes(20, 0.002), *ticks, period=0.01)
    assert 20 < slow.planned <= 20 + 5 * 5 < quick.planned == 120


def test_a_steady_delay_is_followed_and_one_late_tick_is_not():
    late = [at(tick, age=min(tick, 3)) for tick in range(1, 9)]
    play(
        learner := Notes(),
        at(0, FIRST),
        *late,
        at(9, TERMINATED, age=3),
        at(10, FIRST),
        at(11),
        at(12, age=2),
    )
    assert learner.chose[8:] == [(8, [6, 7]), (10, []), (11, [10, 10]), (12, [10, 11])]
    play(learner := Notes(), at(0, FIRST), *(at(tick, age=1 + (tick == 4)) for tick in range(1, 9)))
    assert not any(in_flight for _, in_flight in learner.chose)


def test_catching_up_is_not_counted_in_a_step():
    class Slow(Notes):
        def learn(self, *transition):
            super().learn(*transition)
            time.sleep(0.01)

    _, figures = play(learner := Slow(), at(0, FIRST), [at(tick) for tick in range(1, 41)], at(41))
    assert len(learner.learned) == 41
    assert figures["step_us"]["max"] < 200_000
