"""The C library on a clock and a line that the tests control."""

import ctypes as c
import functools
import subprocess
import tempfile
from collections import deque

from firmware_stub.build import LIBRARY, STRICT
from firmware_stub.toolchain import missing_tools
from protocol.framing import Deframer, frame
from protocol.messages import Action, Open, Run, decode, encode
from sim_plant.tasks.mountain_car import MountainCar
from tests.helpers import need

EXTRAS = LIBRARY.parent / "extras"
TOKEN = 0x12345678
Floats = c.POINTER(c.c_float)


def need_board(board):
    need(not (advice := missing_tools(board)), f"other tools: {advice}")


def compile_with_library(harness, output, *flags):
    need_board("host")
    sources = LIBRARY / "src/tickwise.c", EXTRAS / harness
    subprocess.run(
        ["cc", "-std=c99", *STRICT, *flags, f"-I{LIBRARY}/src", *sources, "-o", output], check=True
    )
    return output


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        return c.CDLL(compile_with_library("hooks.c", f"{folder}/tickwise.so", "-O1", "-shared", "-fPIC"))


class CSpec(c.Structure):
    _fields_ = [
        ("name", c.c_char_p), ("period_us", c.c_uint32), ("actions", c.c_uint8), ("dimensions", c.c_uint8),
        ("low", Floats), ("high", Floats), ("wraps", c.c_uint32), ("states", c.c_uint32),
        ("reward_low", c.c_float), ("reward_high", c.c_float), ("discount", c.c_float),
        ("watchdog_ticks", c.c_uint16), ("endless", c.c_bool), ("stepped", c.c_bool),
    ]  # fmt: skip


class Reading(c.Structure):
    _fields_ = [
        ("state", Floats), ("index", c.c_uint32), ("reward", c.c_float), ("action", c.c_uint8),
        ("terminated", c.c_bool), ("truncated", c.c_bool),
    ]  # fmt: skip


HOOKS = {
    "read": c.CFUNCTYPE(c.c_int),
    "write": c.CFUNCTYPE(c.c_size_t, c.c_void_p, c.c_size_t),
    "micros": c.CFUNCTYPE(c.c_uint32),
    "reset": c.CFUNCTYPE(c.c_bool, c.c_bool, c.POINTER(Reading)),
    "actuate": c.CFUNCTYPE(c.c_uint8, c.c_uint8),
    "sense": c.CFUNCTYPE(None, c.POINTER(Reading)),
    "go_safe": c.CFUNCTYPE(None),
}


class Hooks(c.Structure):
    _fields_ = list(HOOKS.items())


class Board:
    """Hardware that moves between callbacks: `driven` is each action's time since the last sense.

    Its microsecond clock wraps a quarter of a second after it starts.
    """

    def __init__(self, spec=MountainCar.spec, period_us=10_000, spare_floats=0, **extra):
        self.library = library = _library()
        self.spec, self.plant = spec, c.byref(c.c_char.in_dll(library, "plant"))
        self.now, self.room, self.incoming, self.wire, self.line = (
            2**32 - 250_000,
            10**9,
            deque(),
            b"",
            Deframer(),
        )
        self.motor, self.driven, self.intervals, self.resets = "unset", {}, [], []
        self.state, self.reward, self.terminated, self.ready = spec.low or 0, -1.0, False, True
        self._hooks = Hooks(*(kind(self._caller(name)) for name, kind in HOOKS.items()))
        c.memmove(c.byref(Hooks.in_dll(library, "hooks")), c.byref(self._hooks), c.sizeof(Hooks))
        low, high = ((c.c_float * len(bounds))(*bounds) for bounds in (spec.low, spec.high))
        self._spec = CSpec(
            spec.name.encode(), period_us, spec.actions, len(low), low, high, sum(1 << i for i in spec.wraps),
            spec.states, *(spec.reward_range or (0, 0)), spec.discount or 0, endless=not spec.episodic,
            **extra,
        )  # fmt: skip
        floats = library.memory_floats(len(low), len(spec.name.encode()) + 1) + spare_floats
        self._memory = (c.c_float * floats)()
        size = c.c_size_t(4 * floats)
        self.began = bool(library.tickwise_begin(self.plant, c.byref(self._spec), self._memory, size) & 1)

    def _caller(self, name):
        return lambda *arguments: getattr(self, name)(*arguments)

    def read(self):
        return self.incoming.popleft() if self.incoming else -1

    def write(self, address, count):
        data = c.string_at(address, min(count, self.room))
        self.room -= len(data)
        self.wire += data
        self.line.feed(data)
        return len(data)

    def micros(self):
        return self.now % 2**32

    def reset(self, begin, first):
        self.resets.append(begin)
        self._fill(first.contents)
        return self.ready

    def actuate(self, action):
        if self.motor is None:
            self.driven = {}
        self.motor = action
        return action

    def sense(self, pointer):
        self._fill(reading := pointer.contents)
        reading.reward, reading.terminated = self.reward, self.terminated
        self.intervals.append(self.driven)
        self.driven = {}

    def go_safe(self):
        self.motor = None

    def _fill(self, reading):
        if self.spec.discrete:
            reading.index = self.state
        for i in range(len(self.spec.low)):
            reading.state[i] = self.state[i]

    def poll(self):
        """The messages that have come out."""
        self.spare_us = self.library.tickwise_poll(self.plant) & 0xFFFF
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

    def wait(self, micros, every=100):
        messages = []
        for _ in range(micros // every):
            self.stall(every)
            messages += self.poll()
        return messages

    def start(self, token=TOKEN):
        """The first state."""
        self.send(Open(1, token))
        return self.send(Run(token))[-1]

    def answer(self, state, action):
        return self.send(Action(state.session, state.tick, action))

    def fault(self, text):
        self._fault = text.encode()
        self.library.tickwise_fault(self.plant, self._fault)
