"""`controller check --move` fails a plant that does not respond, and no sound one."""

import dataclasses
import math
import random

import pytest

from protocol.errors import UsageError
from protocol.spec import Spec
from sim_plant import load_task
from tests.check.bench import examine_plant

pytestmark = pytest.mark.usefixtures("bench_time")
SEEDS = range(1)


class Cart:
    """`motors` is how well each drive, or the one motor of a discrete cart, is connected."""

    def __init__(self, motors, own_motion=lambda t, draw: 0.0, steps=None, drives=(), gain=0.02, **declared):
        self.spec = Spec("cart", 0 if drives else 3, (-9, -9), (9, 9), drives=drives, **declared)
        self.motors, self.own_motion, self.steps, self.gain = motors, own_motion, steps, gain
        self.x, self.sent, self.seen = 0.0, [], []

    def reset(self, *, seed=None):
        self.draw = self.draw if seed is None else random.Random(seed)
        self.x, self.t = self.home(), 0
        return (self.x, 0.0), {}

    def home(self):
        return 0.0

    def push(self, action):
        drives = action if self.spec.drives else [action - 1]
        return sum(motor * drive for motor, drive in zip(self.motors, drives, strict=True))

    def second(self, action):
        return self.draw.gauss(0, 0.01)

    def step(self, action):
        self.sent.append(action)
        self.x, self.t = self.x + self.gain * self.push(action), self.t + 1
        self.seen.append(self.x + self.own_motion(self.t, self.draw))
        effort = -abs(self.sent[-1][0] if self.spec.drives else action)
        return (self.seen[-1], self.second(action)), effort, False, self.t == self.steps, {}


def cart_with(**methods):
    return type("Changed", (Cart,), methods)


OWN_MOTIONS = {
    "still": lambda t, draw: 0.0,
    "noisy": lambda t, draw: draw.gauss(0, 0.02),
    "drifting": lambda t, draw: 0.004 * t + draw.gauss(0, 0.01),
    "swinging": lambda t, draw: 2 * math.sin(0.37 * t),
    "ringing down": lambda t, draw: 3 * 0.99**t * math.cos(0.1 * t) + draw.gauss(0, 0.005),
}


@pytest.mark.parametrize("own_motion", OWN_MOTIONS)
@pytest.mark.parametrize(("drives", "steps"), [((), None), (((-1, 1),), 100)])
def test_it_tells_a_disconnected_motor_from_a_connected_one(own_motion, drives, steps):
    for seed in SEEDS:
        dead, sound = (
            examine_plant(Cart([m], OWN_MOTIONS[own_motion], steps, drives), seed=seed) for m in (0, 1)
        )
        assert (dead["response"].verdict, sound["response"].verdict) == ("fail", "ok"), (
            dead["text"] + sound["text"]
        )
        assert "not connected" in dead["response"].cause
        assert dead["text"].endswith("The plant failed: response.")
        assert sound["text"].endswith("The plant passed.")


@pytest.mark.parametrize(
    ("task", "rate", "noise"),
    [
        ("mountain-car", 50, 0.05), ("puddle-world", 50, 0), ("loop", 50, 0), ("grid5", None, 0),
        ("mini-maze", 50, 0), ("gym:FrozenLake-v1", 100, 0), ("gym:Pendulum-v1", 20, 0), ("servo", 200, 0),
        ("ball-beam", 50, 0), ("heater", 50, 0), ("flywheel", 100, 0), ("furuta", 100, 0),
    ],
)  # fmt: skip
def test_every_kind_of_task_passes_and_fails_once_unplugged(task, rate, noise):
    found = examine_plant(load_task(task), rate, noise=noise, seconds=3 if rate else 0.2)
    assert found["text"].endswith("The plant passed."), found["text"]
    assert "went past" not in found["text"]
    plant = load_task(task)
    step = plant.step
    plant.step = lambda _: (*step(plant.spec.idle_action)[:4], {})
    assert examine_plant(plant, rate, noise=noise, seconds=3 if rate else 0.2)["response"].verdict == "fail"


@pytest.mark.parametrize("rate", [0.2, 1, 10, 50])
def test_a_heater_in_real_time_is_not_failed_for_being_slow(rate):
    for seed in SEEDS:
        heater = load_task("heater")
        heater.step_seconds, heater.steps = 1 / rate, round(1200 * rate)
        found = examine_plant(heater, rate, seed)
        assert found["response"].verdict != "fail", found["text"]
        assert found["response"].verdict == "ok" or "could not tell" in found["text"].splitlines()[-1]


def test_given_time_it_does_tell_on_the_heater():
    assert examine_plant(load_task("heater"), 0.2, seconds=600)["response"].verdict == "ok"


def test_a_state_that_repeats_the_action_or_a_moving_setpoint_is_no_response():
    echo = cart_with(second=lambda cart, action: 2 * action[0] + 1)
    aimed = cart_with(second=lambda cart, action: cart.t // 50 % 2)
    for kind, declared in [(echo, {}), (aimed, {"follows": [(0, 1)]})]:
        verdicts = [
            examine_plant(kind([m], drives=[(-1, 1)], **declared))["response"].verdict for m in (0, 1)
        ]
        assert verdicts == ["fail", "ok"]


def test_the_one_dead_drive_is_named_and_the_live_one_stays_gentle():
    cart = Cart([1, 0], drives=[(-1, 1), (0, 12)], names=["x", "y", "belt", "pump"])
    found = examine_plant(cart)["response"]
    assert (found.verdict, "respond to pump in" in found.seen) == ("fail", True)
    assert [max(map(abs, column)) for column in zip(*cart.sent, strict=True)] == [0.25, 9]


def test_a_drive_rises_only_as_far_as_its_dead_band_needs():
    sticky = cart_with(push=lambda cart, action: action[0] * (abs(action[0]) > 0.3))
    for strength, verdict, most in [(0.75, "ok", 0.5), (0.25, "fail", 0.25)]:
        found = examine_plant(cart := sticky([1], drives=[(-1, 1)]), strength=strength)["response"]
        assert (found.verdict, max(abs(drive) for (drive,) in cart.sent)) == (verdict, most)
    assert "--strength" in found.cause


@pytest.mark.parametrize("homes", [True, False])
def test_it_keeps_clear_of_a_limit(homes):
    kind = Cart if homes else cart_with(home=lambda cart: cart.x)
    for limits, past in [({}, True), ({0: (-math.inf, 1)}, False)]:
        found = examine_plant(cart := kind([1], drives=[(0, 10)], limits=limits))
        assert (max(cart.seen) > 1, found["response"].verdict != "fail") == (past, True), found["text"]
    assert found["limits"].verdict == ("ok" if homes else "warn")


def test_with_one_action_allowed_it_says_that_it_could_not_tell():
    found = examine_plant(Cart([0]), actions=[1])["response"]
    assert (found.verdict, found.seen.startswith("could not tell")) == ("warn", True)


def test_named_actions_are_refused_for_drives():
    with pytest.raises(UsageError, match="a drive in"):
        examine_plant(Cart([1], drives=[(-1, 1)]), actions=[0])


def test_a_state_with_no_bounds_is_checked():
    cart = Cart([1], drives=[(-1, 1)])
    cart.spec = dataclasses.replace(cart.spec, low=[-math.inf] * 2, high=[math.inf] * 2)
    assert examine_plant(cart)["text"].endswith("The plant passed.")
