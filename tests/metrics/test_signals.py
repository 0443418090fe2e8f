"""The episodes that a summary keeps, and the figures of control, on signals whose figures are known."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from controller.metrics.signals import JUDGED, LONGEST, STRETCH, Signals, predictions
from controller.runtime.journal import BY_BASELINE, row_type
from protocol.controller_session import NO_STATE
from protocol.messages import FIRST, TRUNCATED, WATCHDOG
from protocol.spec import Spec

SPEC = Spec("arm", low=(-3, -2), high=(3, 2), drives=[(-1, 1)], follows=[(0, 1)], limits={0: (-3, 3)})


def episode(readings, setpoint=1.0, drives=0.0, reward=0.0, flags=0):
    rows = np.zeros(len(readings), row_type(SPEC))
    rows["state"][:, 0], rows["state"][:, 1], rows["action"][:, 0] = readings, setpoint, drives
    rows["steps"][1:], rows["reward"][1:], rows["flags"][1:] = 1, reward, flags
    rows["flags"][[0, -1]] = FIRST, flags | TRUNCATED
    return rows


def summed_up(*episodes, spec=SPEC, batch=10**6):
    signals, rows = Signals(spec, None), np.concatenate(episodes)
    for at in range(0, len(rows), batch):
        signals.add(rows[at : at + batch])
    return json.loads(json.dumps(signals.close(), allow_nan=False))


def loop(*episodes, **options):
    return summed_up(*episodes, **options)["control"][0]["loops"][0]


def test_a_first_order_lag_rises_in_its_time_constant_times_ln_9():
    lag = 1 - np.exp(-np.arange(500) / 20)
    found = loop(episode(np.append(lag, 1 - 3 * lag), np.repeat([1, -2], 500)))
    assert found["rise_steps"] == pytest.approx(20 * math.log(9), rel=0.002)
    assert (found["responses"], found["risen"]) == (2, 2)
    assert (found["overshoot"], found["settled_error"]) == pytest.approx((0, 0), abs=1e-6)
    assert found["error"] == pytest.approx((1 + 3) * 20.5 / 1000, rel=0.002)


def test_a_second_order_loop_overshoots_as_its_damping_says():
    damping, t = 0.4, np.arange(2000) / 50
    turning = math.sqrt(1 - damping**2)
    response = 1 - np.exp(-damping * t) * np.sin(turning * t + math.acos(damping)) / turning
    assert loop(episode(-response, -1))["overshoot"] == pytest.approx(
        math.exp(-math.pi * damping / turning), rel=1e-3
    )


def test_a_loop_that_falls_short_has_no_rise_time_and_a_small_or_moving_setpoint_is_no_step():
    short = loop(episode(np.minimum(np.arange(100) / 10, 0.7)))
    assert (short["responses"], short["risen"], short["rise_steps"]) == (1, 0, None)
    assert short["settled_error"] == pytest.approx(0.3)
    ramp = np.linspace(0, 2, 100)
    assert loop(episode(np.zeros(100), 0.1), episode(ramp - 0.5, ramp))["responses"] == 0


def test_an_angles_error_is_the_short_way_round():
    spec = replace(SPEC, wraps=(0,), limits=())
    assert loop(episode(np.full(20, 2.9), -2), spec=spec)["error"] == pytest.approx(1.1)


def test_effort_travel_and_limit_hits_however_the_rows_are_batched():
    bouncing = episode([3, 2, 3, 2.95, 3.01, 0, -2.9, -3, 0], drives=[9, *[0.5, -0.5] * 4])
    for batch in (1, 2, 100):
        (control,) = summed_up(bouncing, bouncing, batch=batch)["control"]
        assert (control["limit_hits"], control["drives"]) == (4, [{"effort": 0.5, "travel": 1}])


def test_the_first_best_and_last_whole_episodes_are_kept():
    episodes = [episode([i] * 3, reward=reward) for i, reward in enumerate((-5, -1, -3))]
    cut, unfinished = episode([9] * 3, flags=WATCHDOG), episode([9] * 4)[:-1]
    signals = summed_up(cut, *episodes[:2], unfinished, episodes[2], cut, unfinished, batch=4)["signals"]
    assert {role: (s["episode"], s["return"], s["states"][0]) for role, s in signals.items()} == {
        "first": (1, -10, [0] * 3),
        "best": (2, -2, [1] * 3),
        "last": (3, -6, [2] * 3),
    }
    assert summed_up(unfinished)["signals"]["last"]["steps"] == [0, 1, 2]


def test_the_baselines_episodes_are_judged_apart_from_the_learners_last():
    by_baseline = episode([0.0] * 20, flags=BY_BASELINE)
    learning = [episode([reading] * 20) for reading in (-2, -2, *[0.75] * JUDGED)]
    summary = summed_up(by_baseline, *learning)
    assert [(c["driver"], c["episodes"], c["loops"][0]["error"]) for c in summary["control"]] == [
        ("baseline", 1, 1),
        ("learner", JUDGED, 0.25),
    ]
    assert summary["signals"]["first"]["by_baseline"] == list(range(1, 20))


def test_a_baseline_that_hands_over_within_an_episode_is_judged_on_the_setpoints_that_it_saw_through():
    rows = episode(np.zeros(60), np.repeat([1, 2], 30))
    rows["flags"][1:45] |= BY_BASELINE
    baseline, learner = summed_up(rows)["control"]
    assert [(c["loops"][0]["error"], c["loops"][0]["responses"]) for c in (baseline, learner)] == [
        (1, 1),
        (1.5, 2),
    ]


def test_a_long_episode_is_kept_in_bounded_memory_and_an_endless_run_in_stretches():
    rows = episode(np.arange(LONGEST + 500) / 1e5, reward=1)
    trace = summed_up(rows, batch=999)["signals"]["last"]
    assert (len(trace["steps"]), trace["return"]) == (LONGEST, LONGEST + 499)
    trace = summed_up(rows[:-1], spec=replace(SPEC, episodic=False), batch=777)["signals"]["last"]
    assert (trace["episode"], len(trace["steps"])) == (LONGEST // STRETCH, STRETCH)


def test_a_model_predicts_in_pieces_that_span_no_lost_state():
    class Integrator:
        spec = SPEC

        def predict(self, states, drives, start):
            return states[start] + np.cumsum(drives[start + 1 :], axis=0) * [1, 0]

    rows = episode(np.arange(41) / 8, drives=1 / 8)
    rows["flags"][18] |= NO_STATE
    signals = summed_up(rows)["signals"]
    pieces, real = predictions(Integrator(), signals), signals["last"]["states"][0]
    assert sum(len(piece["states"][0]) for piece in pieces) == 38
    for piece in pieces:
        assert piece["states"][0] == real[piece["start"] + 1 :][: len(piece["states"][0])]
