"""A plant and its link in one, on a clock that moves only while the check waits."""

import math
from collections import deque

from controller.check.plan import Plan
from controller.check.report import check
from protocol.links import Link
from protocol.messages import State, decode, encode
from protocol.plant_session import PlantSession
from protocol.spec import Spec
from sim_plant.device import PlantDevice

PERIOD = 0.02


class Time:
    now = 0.0


class Rig(Link):
    """A sound one. Each subclass breaks one thing."""

    spec, stepped = Spec("rig", 3, (-1, -1), (1, 1), reward_range=(-1, 0)), True
    speed, delay = 1.0, 0.0

    def __init__(self, device=None, period=PERIOD):
        super().__init__("rig")
        self.session = PlantSession(device or self, period, lambda: Time.now * self.speed)
        self.queue, self.actions, self.steps, self.position = deque(), [], 0, 0.0

    def send(self, payload, to=b""):
        self._post(self.take(decode(payload)))

    def receive(self, timeout):
        event = min(self.session.due / self.speed, self.queue[0][0] if self.queue else math.inf)
        Time.now = max(Time.now, min(Time.now + timeout, event)) + 1e-4
        self._post(self.session.advance())
        return self.queue.popleft()[1] if self.queue and self.queue[0][0] <= Time.now else None

    def _post(self, message):
        if type(message) is State:
            message = self.alter(message)
        if message:
            self.queue.append((Time.now + self.delay, encode(message)))

    def take(self, message):
        return self.session.receive(message)

    def alter(self, state):
        return state

    def reset(self):
        return 0.0, 0.0

    def actuate(self, action):
        self.actions.append(action)

    def sense(self, action):
        self.steps += 1
        self.position += (action - 1 - self.position) / 4
        return (math.sin(self.steps), self.position), -1.0, False, False, action

    def go_safe(self):
        pass

    def fault(self):
        return None


def examine(rig, move=True, **options):
    return check(rig, Plan(lambda _: move, **{"seconds": 1.0, "patience": 2.0} | options))


def examine_plant(plant, rate=50, seed=0, noise=0.0, **options):
    """The findings by name, with the default durations."""
    report = examine(
        Rig(PlantDevice(plant, seed, noise), 1 / rate if rate else 0), **{"seconds": 3.0} | options
    )
    return {finding.name: finding for finding in report.findings} | {"text": report.as_text()}
