"""Gymnasium's spaces as states and actions."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from protocol.errors import UsageError
from sim_plant import TaskOptions
from sim_plant.tasks.environments import as_plant
from tests.sim_plant.echo import Echo

ONE = Discrete(1)
NESTED = Tuple([Discrete(2, start=-1), Tuple([MultiDiscrete([2, 3], start=[5, 0]), MultiBinary(2)])])
PART_FIXED = Box(np.float32([0, 5, -1]), np.float32([1, 5, 1]))
COUNTED = [
    (NESTED, 48), (Dict(a=Discrete(3), b=MultiBinary([2, 2])), 48), (MultiBinary(3), 8),
    (MultiDiscrete([[2, 2], [3, 1]]), 12),
]  # fmt: skip


def plant_of(observation_space=ONE, action_space=ONE, **options):
    echo = Echo(observation_space, action_space, 0)
    return echo, as_plant(echo, "echo", TaskOptions(**options))


def test_discrete_spaces_of_several_parts_and_other_starts():
    echo = Echo(
        spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(4)]), spaces.Discrete(3, start=-1), (2, 3)
    )
    plant = as_plant(echo, "echo", TaskOptions())
    assert (plant.spec.states, plant.step(0)[0], echo.calls) == (12, 7, [-1])


def test_two_continuous_actions_become_a_grid_of_levels():
    echo = Echo(
        spaces.Box(0, 1, (2, 2)), spaces.Box(np.float32([0, -1]), np.float32([1, 1])), np.zeros((2, 2))
    )
    plant = as_plant(echo, "echo", TaskOptions(levels=3, wrap=(3,), endless=True))
    plant.step(5)
    assert (plant.spec.actions, plant.spec.dimensions, plant.spec.wraps, plant.spec.episodic) == (
        9,
        4,
        (3,),
        False,
    )
    assert echo.calls[0].tolist() == [0.5, 1]


@pytest.mark.parametrize(("space", "count"), COUNTED)
def test_each_discrete_action_is_in_its_space_and_is_its_own_state(space, count):
    echo, plant = plant_of(space, space)
    echo.step = lambda action: (action, float(space.contains(action)), False, False, {})
    assert (plant.spec.states, plant.spec.actions) == (count, count)
    assert [plant.step(action)[:2] for action in range(count)] == [(action, 1) for action in range(count)]


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 1, ()), PART_FIXED, MultiBinary(30), spaces.OneOf([Discrete(2), Box(0, 1, (2,))]),
        Dict(joint=Box(-np.inf, 1, (2, 2)), more=Tuple([NESTED, Box(0, 9, (), int)])),
    ],
)  # fmt: skip
def test_any_other_state_is_flattened_as_gymnasium_does(space):
    echo, plant = plant_of(space)
    space.seed(0)
    echo.observation = space.sample()
    state = plant.reset()[0]
    assert state == spaces.flatten(space, echo.observation).tolist()
    assert all(low <= x <= high for low, x, high in zip(plant.spec.low, state, plant.spec.high, strict=True))


@pytest.mark.parametrize(
    ("space", "action", "flat"),
    [
        (Box(-1, 1, ()), (0.5,), [0.5]),
        (PART_FIXED, (0.5, -1.0), [0.5, 5, -1]),
        (Box(0, 255, (1,), np.uint8), (99.7,), [100]),
        (Dict(a=Box(0, 1, (1, 1)), b=Tuple([Box(0, 9, (), np.float64)])), (0.5, 0.1), [0.5, 0.1]),
    ],
)
def test_drives_arrive_inside_their_space(space, action, flat):
    echo, plant = plant_of(action_space=space)
    plant.step(action)
    assert len(plant.spec.drives) == len(action)
    assert space.contains(echo.calls[0])
    assert spaces.flatten(space, echo.calls[0]).tolist() == flat


def test_an_action_that_is_part_discrete_takes_levels():
    space = Tuple([Discrete(2), Box(0, 1, (1,))])
    with pytest.raises(UsageError, match="--levels 3"):
        plant_of(action_space=space)
    echo, plant = plant_of(action_space=space, levels=3)
    plant.step(4)
    assert echo.calls == [(1, [0.5])]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"observation_space": Box(0, 255, (96, 96, 3), np.uint8)}, "27,648 numbers, and the limit is 32"),
        ({"observation_space": spaces.Sequence(Discrete(2))}, "flattens"),
        ({"action_space": Box(0, 1, (17,))}, "17 drives, and the limit is 8"),
        ({"action_space": MultiBinary(100)}, "the limit is 128"),
        ({"action_space": Box(0, np.inf, (1,))}, "finite range"),
        ({"action_space": spaces.Text(3)}, "the limit is Box"),
    ],
)
def test_a_space_past_a_limit_is_refused(given, said):
    with pytest.raises(UsageError, match=said):
        plant_of(**given)


@pytest.mark.parametrize(("levels", "action"), [(3, 2), (None, (2.0,))])
def test_an_environment_that_changes_its_action_in_place_changes_no_later_one(levels, action):
    def double(torque):
        seen.append(torque.tolist())
        torque *= 2
        return 0, 0.0, False, False, {}

    seen, echo = [], Echo(Discrete(1), Box(-2, 2, (1,)))
    echo.step = echo.actuate = double
    plant = as_plant(echo, "echo", TaskOptions(levels=levels))
    for _ in range(3):
        plant.actuate(action)
        plant.step(action)
    assert seen == [[2.0]] * 6
