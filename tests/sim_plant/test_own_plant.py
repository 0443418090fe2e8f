"""Plants that users bring: from Gymnasium, from a file, or served from their own code."""

import re
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protocol.errors import TickwiseError, UsageError
from sim_plant import TaskOptions, load_task, serve
from sim_plant.device import PlantDevice
from sim_plant.tasks.spaces import as_plant
from tests.helpers import controller, free_address, run, summary_of


class Echo:
    def __init__(self, observation_space, action_space, observation=None):
        self.observation_space, self.action_space, self.observation = (
            observation_space,
            action_space,
            observation,
        )
        self.calls = []

    def reset(self, seed=None):
        return self.observation, {}

    def step(self, action):
        self.calls.append(action)
        return self.observation, np.float32(1), np.False_, False, {}


@pytest.mark.parametrize(
    ("task", "flag"),
    [("gym:CartPole-v1", "--bounds 1=LOW:HIGH --bounds 3="), ("gym:Pendulum-v1", "--levels 3")],
)
def test_the_error_shows_the_flag_to_add(task, flag):
    with pytest.raises(UsageError, match=flag):
        load_task(task)


def test_a_gymnasium_task_steps_as_gymnasium_does():
    plant, theirs = load_task("gym:Pendulum-v1", TaskOptions(levels=3)), gymnasium.make("Pendulum-v1")
    assert plant.reset(seed=3)[0] == theirs.reset(seed=3)[0].tolist()
    for action, torque in enumerate((-2, 0, 2)):
        state, reward, *_ = theirs.step(np.float32([torque]))
        assert plant.step(action)[:2] == (state.tolist(), reward)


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


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def other(): pass", "no function or class 'make'; it defines: other"),
        ("def make(:", "SyntaxError"),
        ("\ndef make(): 1 / 0", r"ZeroDivisionError.*rig\.py, line 2"),
        ("def make(): return 3", "has no reset"),
    ],
)
def test_a_file_that_gives_no_plant_says_why(source, said, tmp_path):
    (tmp_path / "rig.py").write_text(source)
    with pytest.raises(TickwiseError, match=said):
        load_task(f"{tmp_path}/rig.py:make")


def test_a_plant_that_fails_or_prints_leaves_the_json_clean(tmp_path):
    (tmp_path / "rig.py").write_text(
        "from sim_plant.tasks.mountain_car import MountainCar\n"
        "class Rig(MountainCar):\n"
        "    def step(self, action):\n"
        "        print('chatter')\n"
        "        assert self.steps < 20, 'the belt slipped'\n"
        "        return super().step(action)\n"
    )
    words = (f"{tmp_path}/rig.py:Rig", "--learner", "lspi")
    assert summary_of("demo", *words, "--steps", 9, "--telemetry", "off")["ticks"] == 9
    for jobs in (1, 2):
        assert len(summary_of("trials", *words, "--steps", 9, "--trials", 2, "--jobs", jobs)) == 2
    for command in ("demo", "trials"):
        assert "the belt slipped" in controller(command, *words, status=1).stderr


def test_sensor_noise_is_seeded_and_scaled_to_each_range():
    device = PlantDevice(load_task("mountain-car"), 1, noise=0.01)
    states = [device.reset() for _ in range(2000)]
    assert np.std(states, axis=0) == pytest.approx([0.017, 0.0014], rel=0.06)
    assert PlantDevice(load_task("mountain-car"), 1, noise=0.01).reset() == states[0]


def test_serve_actuates_at_once_and_leaves_the_plant_safe():
    class Motor(Echo):
        def actuate(self, action):
            self.calls.append("actuate")

        def go_safe(self):
            self.calls.append("safe")

    motor, link, stop = (
        Motor(spaces.Box(0, 1, (1,)), spaces.Discrete(2), [0.5]),
        free_address(),
        threading.Event(),
    )
    server = threading.Thread(target=serve, args=(motor, link), kwargs={"stop": stop.is_set})
    server.start()
    try:
        summary = run(link, "--learner", "lspi", "--steps", 3)
    finally:
        stop.set()
        server.join()
    assert summary["total_reward"] == 3
    assert [call if isinstance(call, str) else "step" for call in motor.calls] == [
        "safe",
        *["actuate", "step"] * 3,
        "safe",
    ]


def test_the_python_in_the_manual_runs(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text(encoding="utf-8")
    own_loop = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0]
    monkeypatch.chdir(tmp_path)
    exec(own_loop, names := {})
    assert names["steps"] < 150


def test_hooks_on_and_under_wrappers_are_found_and_actions_pass_through_them():
    class Motor(Echo, gymnasium.Env):
        fault = RuntimeError("too hot")

        def actuate(self, action):
            self.calls.append(action.tolist())

    class Guard(gymnasium.Wrapper):
        def go_safe(self):
            motor.calls.append("safe")

    motor = Motor(spaces.Box(0, 1, (1,)), spaces.Box(0, 0.25, (1,)), [0.5])
    wrapped = Guard(gymnasium.wrappers.RescaleAction(motor, np.float32(-1), np.float32(1)))
    device = PlantDevice(as_plant(wrapped, "motor", TaskOptions(levels=2)), 0)
    device.actuate(1)
    device.go_safe()
    assert (motor.calls, device.fault()) == ([[0.25], "safe"], "too hot")
