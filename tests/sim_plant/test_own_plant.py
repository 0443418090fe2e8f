"""Plants that users bring: from Gymnasium, from a file, or served from their own code."""

import argparse
import math
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protocol.connection import Connection
from protocol.controller_session import NO_STATE
from protocol.errors import TickwiseError, UsageError
from protocol.messages import TERMINATED
from sim_plant import TaskOptions, flags, load_task
from sim_plant.device import PlantDevice
from sim_plant.faults import Faults
from sim_plant.local import LocalLink
from sim_plant.tasks.environments import as_plant
from tests.helpers import controller, summary_of
from tests.sim_plant.driving import connected, served
from tests.sim_plant.echo import Echo


def readings_of(plant, actions, **faults):
    """The first reading, and one more for each action, through the messages and both sessions."""
    connection = Connection(LocalLink(plant, 0, Faults(**faults)))
    connection.greet()
    connection.start()
    readings = [connection.read(math.inf)]
    for action in actions:
        connection.answer(readings[-1].tick, action)
        readings.append(connection.read(math.inf))
    return readings


def test_a_box_action_needs_no_levels_and_a_state_no_bounds():
    cart, pendulum = load_task("gym:CartPole-v1"), load_task("gym:Pendulum-v1")
    assert (cart.spec.bounded, cart.spec.high[1], pendulum.spec.drives) == (False, math.inf, ((-2, 2),))
    readings = readings_of(pendulum, [(0.5,), (9.0,), (0.0,), (0.0,)], delay_ticks=1)
    assert [reading.action for reading in readings] == [(0,), (0.5,), (0.5,), (2,), (0,)]
    with pytest.raises(UsageError, match="--bounds"):
        PlantDevice(cart, 0, noise=0.01)


def test_only_a_known_simulation_or_a_plant_that_says_so_has_a_fixed_step():
    tasks = ["gym:CartPole-v1", "gym:Pendulum-v1", "gym:FrozenLake-v1", "grid5", "examples/crane.py:Crane"]
    assert [PlantDevice(load_task(task), 0).step_seconds for task in tasks] == [0.02, 0.05, 0.01, 0.01, 0.05]
    echo = Echo(spaces.Discrete(2), spaces.Discrete(2))
    echo.dt = 0.5
    assert PlantDevice(as_plant(echo, "echo", TaskOptions()), 0).step_seconds is None
    echo.step_seconds, echo.actuate = 0.5, print
    assert PlantDevice(as_plant(echo, "echo", TaskOptions()), 0).step_seconds is None


def test_setpoints_limits_names_and_units_are_picked_up(capsys):
    echo = Echo(spaces.Box(-3, 3, (2,)), spaces.Box(-1, 1, (1,)))
    echo.follows, echo.limits, echo.names, echo.units = (
        [(0, 1)],
        {0: (-2, 2)},
        ["x", "aim", "duty"],
        ["m", "m"],
    )
    spec = as_plant(echo, "echo", TaskOptions()).spec
    assert (spec.follows, spec.limits, spec.units) == (((0, 1),), ((0, -2, 2),), ("m", "m", ""))
    assert as_plant(echo, "echo", TaskOptions(levels=3)).spec.names == ("x", "aim")
    echo.limits = np.ones(2)
    with pytest.raises(UsageError, match="limits must be a dict"):
        as_plant(echo, "echo", TaskOptions())
    assert as_plant(echo, "echo", TaskOptions(), foreign=True).spec.limits == ()
    assert "`limits` of echo is not used" in capsys.readouterr().err


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (1,)), spaces.Discrete(2)])
def test_a_crash_keeps_its_reward_and_an_override_is_reported(space):
    echo = Echo(space, spaces.Box(-1, 1, (1,)), [0])
    echo.step = lambda _: ([math.nan], np.array([-100.0]), True, False, {"applied_action": 0.25})
    last = readings_of(as_plant(echo, "echo", TaskOptions()), [(1.0,)])[1]
    assert (last.reward, last.action, last.flags) == (-100, (0.25,), TERMINATED | NO_STATE)


def test_keyword_arguments_reach_gymnasium_and_a_factory(tmp_path):
    def load(task, *arguments):
        flags.add_task_flags(parser := argparse.ArgumentParser())
        return load_task(task, flags.task_options(parser.parse_args([f"--arg={a}" for a in arguments])))

    lake = load("gym:FrozenLake-v1", "map_name=8x8", "is_slippery=false")
    lake.reset(seed=0)
    assert (lake.spec.states, [lake.step(2)[0] for _ in range(7)]) == (64, [1, 2, 3, 4, 5, 6, 7])
    (tmp_path / "rig.py").write_text("from sim_plant.tasks.grid import grid5")
    assert load(f"{tmp_path}/rig.py:grid5", "slip=0.5").slip == 0.5
    for task in ("gym:Pendulum-v1", f"{tmp_path}/rig.py:grid5"):
        with pytest.raises(TickwiseError, match="unexpected keyword argument 'moon'"):
            load(task, "moon=1")


def test_a_gymnasium_task_steps_as_gymnasium_does():
    plant, theirs = load_task("gym:Pendulum-v1", TaskOptions(levels=3)), gymnasium.make("Pendulum-v1")
    assert plant.reset(seed=3)[0] == theirs.reset(seed=3)[0].tolist()
    for action, torque in enumerate((-2, 0, 2)):
        state, reward, *_ = theirs.step(np.float32([torque]))
        assert plant.step(action)[:2] == (state.tolist(), reward)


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
    assert "the belt slipped" in controller("demo", *words, "--telemetry", "off", status=1).stderr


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

    motor = Motor(spaces.Box(0, 1, (1,)), spaces.Discrete(2), [0.5])
    with served(motor) as address, connected(address) as connection:
        for _ in range(3):
            connection.answer(connection.read(math.inf).tick, 1)
        assert connection.read(math.inf).reward == 1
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
