# mypy: ignore-errors
"""For the tests, under MicroPython: another process supplies the plant's methods and its clock."""

import json
import sys

import tickwise

PERIOD = 1 << 30  # Of the clock on a Pico or an ESP32.
tickwise.ticks_us = lambda: Remote.now % PERIOD
tickwise.ticks_add = lambda time, wait: (time + wait) % PERIOD
tickwise.ticks_diff = lambda a, b: (a - b + PERIOD // 2) % PERIOD - PERIOD // 2


def receive():
    Remote.now, Remote.fault, message = json.loads(sys.stdin.readline() or sys.exit())
    return message


def call(*message):
    print(json.dumps(message))
    return receive()[1]


class Remote(tickwise.Plant):
    def __init__(self):
        for name in ("reset", "actuate", "sense", "go_safe"):
            setattr(self, name, lambda *arguments, name=name: call(name, *arguments))

    def begin(self, attributes):
        self.limits = {index: span for index, *span in attributes.pop("limits")}
        for name, value in attributes.items():
            setattr(self, name, value)
        try:
            self.session = tickwise.Session(
                self, lambda: self.incoming, lambda data: call("write", data.hex())
            )
        except ValueError:
            return False
        return True

    def poll(self, data):
        self.incoming = bytes.fromhex(data)
        return self.session.poll()

    def rejected(self):
        return self.session.rejected

    def set_tick(self, tick):
        self.session._tick = tick


while True:
    name, *arguments = receive()
    if name == "begin":
        plant = Remote()
    try:
        print(json.dumps(["return", getattr(plant, name)(*arguments)]))
    except Exception as error:
        print(json.dumps(["raise", repr(error)]))
