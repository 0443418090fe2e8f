import pytest

from controller.metrics.live_signals import MOST_A_SECOND, LiveSignals
from controller.runtime.journal import Journal
from protocol.controller_session import NO_REWARD, NO_STATE
from protocol.messages import FIRST
from protocol.spec import Spec
from tests.runtime.scripted import at, rows_in


def sampled(spec, period, readings):
    journal, signals = Journal(spec, bytearray(Journal.bytes_for(spec, len(readings)))), LiveSignals(spec)
    for reading in readings:
        journal.write(reading.tick * period, reading, None)
    for start in range(0, len(readings), 7):
        signals.add(rows_in(journal)[start : start + 7])
    return signals.take()


@pytest.mark.parametrize(("rate", "samples"), [(50, 50), (5000, MOST_A_SECOND)])
def test_a_slow_plant_is_sent_whole_and_a_fast_one_at_a_bounded_rate(rate, samples):
    assert len(sampled(Spec("plant", 8, (0,), (1,)), 1 / rate, list(map(at, range(rate))))) == samples


def test_signals_have_the_plants_names_and_what_is_not_known_is_left_out():
    spec = Spec("rig", low=(0,), high=(1,), drives=((0, 1),) * 2, names=("timestamp", "pwm", ""))
    readings = [at(t, flags, action=(0.5, 0.25)) for t, flags in enumerate([FIRST, NO_STATE, NO_REWARD])]
    drives = {"pwm": 0.5, "drive_1": 0.25}
    assert sampled(spec, 1, readings) == [
        (0, {"timestamp_": 0}),
        (1, drives | {"reward": -1}),
        (2, drives | {"timestamp_": 2}),
    ]
