"""What reaches `actuate` is what reaches `step`, or the plant is refused."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from protocol.errors import TickwiseError, UsageError
from sim_plant import TaskOptions
from sim_plant.device import PlantDevice
from sim_plant.tasks.environments import as_plant
from tests.sim_plant.echo import Echo


class Motor(Echo):
    def __init__(self):
        super().__init__(spaces.Box(0, 1, (1,)), spaces.Box(-10, 10, (1,)), np.float32([0.5]))
        self.actuated = []

    def actuate(self, action):
        self.actuated.append(action)


class Limit(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(np.clip(action, -1, 1))


class WholeLimit(Limit):
    def actuate(self, action):
        self.unwrapped.actuate(np.clip(action, -1, 1))


class Slew(gymnasium.ActionWrapper):
    last = 0

    def action(self, action):
        self.last = np.clip(action, self.last - 1, self.last + 1)
        return self.last


class SlewAndMore(Slew):
    step = Limit.step


class Forwarder:
    step = Limit.step

    def __init__(self, env):
        self.env = env

    def __getattr__(self, name):
        return getattr(self.env, name)


def standard(env):
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(wrappers.OrderEnforcing(env), 99))
    return wrappers.FrameStackObservation(wrappers.ClipReward(env, -1, 1), 2)


def rescaled(env):
    return wrappers.RescaleAction(env, np.float32(-20), np.float32(20))


def device_of(environment):
    device = PlantDevice(as_plant(environment, "motor", TaskOptions()), 0)
    device.reset()
    return device


@pytest.mark.parametrize(
    ("wrap", "applied"),
    [
        (standard, [10, 10, 10]),
        (rescaled, [5, 5, 5]),
        (WholeLimit, [1, 1, 1]),
        (lambda env: rescaled(standard(Slew(env))), [1, 2, 3]),
    ],
)
def test_actuate_and_step_get_the_same_action(wrap, applied):
    device = device_of(wrap(motor := Motor()))
    for _ in applied:
        device.actuate((10.0,))
        device.sense((10.0,))
    assert np.ravel(motor.actuated).tolist() == np.ravel(motor.calls).tolist() == applied


@pytest.mark.parametrize(
    "wrap",
    [
        Limit, SlewAndMore, Forwarder, wrappers.MaxAndSkipObservation, lambda env: standard(Limit(env)),
        lambda env: WholeLimit(Slew(env)), lambda env: Limit(WholeLimit(env)),
    ],
)  # fmt: skip
def test_a_wrapper_whose_change_cannot_reach_actuate_is_refused(wrap):
    with pytest.raises(UsageError, match="cannot reach actuate"):
        device_of(wrap(Motor()))


def test_with_no_actuate_any_wrapper_will_do():
    echo = Echo(spaces.Discrete(1), spaces.Box(-10, 10, (1,)), 0)
    device_of(Limit(echo)).sense((10.0,))
    assert echo.calls == [[1]]


def test_an_override_in_the_units_under_a_wrapper_is_refused():
    motor = Motor()
    motor.step = lambda action: ([0.5], 0.0, False, False, {"applied_action": action})
    assert device_of(wrappers.TimeLimit(motor, 9)).sense((3.0,))[4] == (3.0,)
    with pytest.raises(TickwiseError, match="other units"):
        device_of(rescaled(motor)).sense((3.0,))


def test_hooks_on_and_under_wrappers_are_found():
    class Brake(gymnasium.Wrapper):
        def go_safe(self):
            motor.calls.append("safe")

    motor = Motor()
    motor.fault = RuntimeError("too hot")
    device = device_of(standard(Brake(motor)))
    device.go_safe()
    assert (motor.calls, device.fault()) == (["safe"], "too hot")
