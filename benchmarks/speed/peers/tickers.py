"""Keeping a rate with no learner and no link. Each function returns the share of ticks that failed."""

import os
import warnings
from time import perf_counter as clock

import gymnasium
import numpy as np
import rtgym


def empty_ticker(count, rate):
    """It only spins. A deadline is missed if the next one has come before it is seen."""
    missed, deadline = 0, clock()
    for _ in range(count):
        deadline += 1 / rate
        while (now := clock()) < deadline:
            os.sched_yield()
        missed += (skipped := int((now - deadline) * rate))
        deadline += skipped / rate
    return missed / (count + missed)


class _Empty(rtgym.RealTimeGymInterface):
    def send_control(self, control):
        pass

    def reset(self, seed=None, options=None):
        return [np.zeros(2, np.float32)], {}

    def get_obs_rew_terminated_info(self):
        return [np.zeros(2, np.float32)], -1.0, False, {}

    def get_observation_space(self):
        return gymnasium.spaces.Tuple([gymnasium.spaces.Box(0, 1, (2,))])

    def get_action_space(self):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def get_default_action(self):
        return np.zeros(1, np.float32)


def rtgym_timeouts(count, rate):
    """rtgym times out only when a step is a whole period late."""
    timing = {"interface": _Empty, "time_step_duration": 1 / rate, "start_obs_capture": 1 / rate}
    environment = gymnasium.make("real-time-gym-v1", config=rtgym.DEFAULT_CONFIG_DICT | timing).unwrapped
    action = np.zeros(1, np.float32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        environment.reset()
        for _ in range(count):
            environment.step(action)
    return sum("timed out" in str(warning.message) for warning in caught) / count
