"""A board's library on a clock and a line that the tests control."""

from collections import deque

from protocol.framing import Deframer, frame
from protocol.messages import Action, Open, Run, decode, encode
from sim_plant.tasks.mountain_car import MountainCar

TOKEN = 0x12345678


class Board:
    """Hardware that moves between callbacks: `driven` is each action's time since the last sense.

    Its microsecond clock wraps a quarter of a second after it starts.
    """

    def __init__(self, spec=MountainCar.spec, period_us=10_000, **extra):
        self.spec, self.now, self.room = spec, 2**32 - 250_000, 10**9
        self.incoming, self.wire, self.line = deque(), b"", Deframer()
        self.motor, self.driven, self.intervals, self.resets = "unset", {}, [], []
        self.state, self.reward, self.terminated, self.ready = spec.low or 0, -1.0, False, True
        self.began = self.begin(period_us, **extra)

    def take(self, data):
        """As much of it as there is room for."""
        data = data[: self.room]
        self.room -= len(data)
        self.wire += data
        self.line.feed(data)
        return len(data)

    def reset(self, begin):
        self.resets.append(begin)
        return self.state if self.ready else None

    def actuate(self, action):
        if self.motor is None:
            self.driven = {}
        self.motor = action
        return action

    def sense(self, action):
        self.intervals.append(self.driven)
        self.driven = {}
        return self.state, self.reward, self.terminated, False, action

    def go_safe(self):
        self.motor = None

    def poll(self):
        """The messages that have come out."""
        self.spare_us = self.run()
        messages = [decode(payload) for payload in self.line.payloads]
        self.line.payloads.clear()
        return messages

    def feed(self, data):
        self.incoming.extend(data)
        messages = self.poll()
        while self.incoming:
            messages += self.poll()
        return messages

    def send(self, message):
        return self.feed(frame(encode(message)))

    def stall(self, micros):
        self.now += micros
        self.driven[self.motor] = self.driven.get(self.motor, 0) + micros

    def wait(self, micros, every=None):
        """It polls `every` so often, or else sleeps as long as the library allows, up to 1 ms."""
        messages = []
        while micros:
            step = min(every or max(min(self.spare_us, 1000), 100), micros)
            self.stall(step)
            micros -= step
            messages += self.poll()
        return messages

    def start(self, token=TOKEN):
        """The first state."""
        self.send(Open(1, token))
        return self.send(Run(token))[-1]

    def answer(self, state, action):
        return self.send(Action(state.session, state.tick, action))
