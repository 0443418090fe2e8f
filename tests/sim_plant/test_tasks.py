"""The built-in tasks against their definitions, and the reading of text maps."""

import math
import random

import gymnasium
import numpy as np
import pytest

from protocol.errors import UsageError
from sim_plant.tasks.grid import Grid, grid5, grid10, mini_maze
from sim_plant.tasks.loop import Loop
from sim_plant.tasks.map_file import read_map
from sim_plant.tasks.mountain_car import MountainCar
from sim_plant.tasks.puddle_world import PuddleWorld, depth

EAST, SOUTH, WEST, NORTH = range(4)
MAZE = "S#F#G\n.....\n#...#\nF.#F#\n"


def test_mountain_car_agrees_with_gymnasium_up_to_the_goal():
    chance, ours, theirs = random.Random(0), MountainCar(), gymnasium.make("MountainCar-v0").unwrapped
    goals = walls = 0
    for _ in range(40):
        ours.reset()
        ours.state = theirs.state = chance.uniform(-1.2, 0.4), chance.uniform(-0.07, 0.07)
        for _ in range(400):
            action = chance.randrange(3) if chance.random() < 0.3 else 2 * (ours.state[1] > 0)
            state, reward, terminated, *_ = ours.step(action)
            _, their_reward, their_end, *_ = theirs.step(action)
            assert terminated == their_end
            if terminated:
                goals += 1
                break
            assert state == pytest.approx(theirs.state, abs=1e-12)
            assert reward == their_reward
            walls += state[0] == -1.2
    assert goals == 40 and walls > 5


@pytest.mark.parametrize(("task", "action", "limit"), [(MountainCar, 1, 500), (PuddleWorld, SOUTH, 200)])
def test_a_time_limit_truncates(task, action, limit):
    plant = task()
    plant.reset(seed=0)
    assert [plant.step(action)[2:4] for _ in range(limit)] == [(False, False)] * (limit - 1) + [(False, True)]


def test_puddles_and_the_goal():
    depths = [depth(0.3, 0.75), depth(0.3, 0.7), depth(0.42, 0.7), depth(0.48, 0.36), depth(0.2, 0.6)]
    assert depths == pytest.approx([0.1, 0.05, 0.07, 0.05, 0])
    plant = PuddleWorld()
    plant.reset(seed=0)
    plant.state = (0.3, 0.7)
    state, reward, *_ = plant.step(NORTH)
    assert reward == pytest.approx(-1 - 200 * (0.1 - abs(state[1] - 0.75)))
    plant.state = (1.0, 0.95)
    state, reward, terminated, *_ = plant.step(EAST)
    assert (state[0], reward, terminated) == (1.0, 0.0, True)


def walk(plant, actions):
    plant.reset(seed=0)
    return [plant.step(action)[:3] for action in actions]


def test_the_loop():
    assert [step[:2] for step in walk(Loop(), [0, 1, 0, 1, 0])] == [(1, 0), (2, 0), (3, 0), (4, 0), (0, 1)]
    assert [step[:2] for step in walk(Loop(), [1, 1, 1, 1, 0])] == [(5, 0), (6, 0), (7, 0), (8, 0), (0, 2)]
    for ones in (1, 2, 3):
        assert walk(Loop(), [1] * ones + [0])[-1] == (0, 0, False)


@pytest.mark.parametrize(
    ("task", "states", "steps", "best"),
    [(grid5, 25, 2000, 232.7), (grid10, 100, 5000, 260.7), (mini_maze, 112, 5000, 739.7)],
)
def test_a_grids_best_possible_total(task, states, steps, best):
    plant = task()
    assert plant.spec.states == states
    following, reward, ended = np.array([[plant.move(s, d) for d in range(4)] for s in range(states)]).T
    following, total = np.where(ended, plant.start, following).astype(int), np.zeros(states)
    for _ in range(steps):
        moves = reward + total[following]
        total = (0.9 * moves + 0.1 * np.roll(moves, -1, axis=0)).max(axis=0)
    assert total[plant.start] == pytest.approx(best, abs=0.05)


def test_a_move_slips_clockwise_one_time_in_ten():
    plant = Grid("open", ["...", ".S.", "..G"])
    plant.reset(seed=0)
    for action, (meant, slipped) in enumerate([(5, 7), (7, 3), (3, 1), (1, 5)]):
        landed = [plant.reset() and plant.step(action)[0] for _ in range(4000)]
        assert set(landed) == {meant, slipped}
        assert landed.count(slipped) / 4000 == pytest.approx(0.1, abs=0.015)


def test_walls_block_and_each_flag_counts_once():
    assert [step[0] for step in walk(mini_maze(0), [EAST, NORTH, WEST])] == [0, 0, 0]
    direct = [SOUTH, EAST, EAST, EAST, EAST, NORTH]
    assert walk(mini_maze(0), direct)[-1][1:] == (0, True)
    assert walk(mini_maze(0), direct[:3] + [NORTH, SOUTH] * 2 + direct[3:])[-1][1:] == (1, True)


@pytest.mark.parametrize("slip", [-0.1, 1.5, math.nan])
def test_a_slip_must_be_a_chance(slip):
    with pytest.raises(UsageError, match="from 0 to 1"):
        grid5(slip)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="maze.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def spaced(separator):
    return "\n".join(separator.join(row) for row in MAZE.split())


@pytest.mark.parametrize(
    "text",
    [
        MAZE,
        MAZE.lower().rstrip(),
        "\ufeff" + MAZE.replace("\n", "\r\n"),
        MAZE.replace("\n", "\r"),
        "\n\n  " + MAZE.replace("\n", " \t\u00a0\n\n  "),
        "\n".join(f'"{row}"' for row in spaced('","').split()),
        *map(spaced, [" ", "\t", ",", "; "]),
        spaced(",").replace("\n", ",,\n") + "\n,,,,\n",
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(saved, text):
    plant = read_map(saved(text), slip=0.25)
    assert (plant.rows, plant.slip, plant.spec.name) == (mini_maze().rows, 0.25, "maze.txt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it has no S"),
        ("S..\n...", "it has no G"),
        ("\nS..\n.G", "line 3 has 2 cells, but line 2 has 3"),
        ("S..\n.xG", "line 2 holds 'x'"),
        ("S.\x1b\n..G", r"line 1 holds '\\x1b'"),
        ("S.G\n..S", "line 2 holds a second S"),
        ("####\n#S G#", "line 2 has a gap"),
        ("S,,G\n.,.,.", "line 1 has a gap"),
        ("S,.,\n,.,G", "line 2 has a gap"),
        ("S#G", "cut the start off"),
        ("S" + "F" * 30 + "G", "limit of 16,777,216 states"),
        pytest.param("S" + "." * 70_000 + "G", "limit is 65,536", id="many cells"),
        pytest.param("\n" * 2_000_000, "limit of 1,000,000 characters", id="long file"),
        (MAZE.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_map_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(UsageError, match=f"maze.txt.*{cause}"):
        read_map(saved(content))


def test_a_missing_map_and_a_long_name(saved, tmp_path):
    with pytest.raises(UsageError, match="cannot read the map .*No such file"):
        read_map(tmp_path / "absent.txt")
    assert read_map(saved(MAZE, "a" + "é" * 50)).spec.name == "a" + "é" * 31
