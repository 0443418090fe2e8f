"""The C library as a `Board`."""

import ctypes as c
import functools
import subprocess
import tempfile

from firmware_stub.build import LIBRARY, STRICT
from firmware_stub.toolchain import missing_tools
from tests.firmware_stub.board import Board
from tests.helpers import need

EXTRAS = LIBRARY.parent / "extras"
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
        ("watchdog_ticks", c.c_uint16), ("endless", c.c_bool), ("stepped", c.c_bool), ("step_us", c.c_uint32),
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


class Limit(c.Structure):
    _fields_ = [("dimension", c.c_uint8), ("low", c.c_float), ("high", c.c_float)]


class Rig(c.Structure):
    _fields_ = [
        ("drive_count", c.c_uint8), ("drives", Floats), ("follow_count", c.c_uint8),
        ("follows", c.POINTER(c.c_uint8)), ("limit_count", c.c_uint8), ("limits", c.POINTER(Limit)),
        ("names", c.POINTER(c.c_char_p)), ("units", c.POINTER(c.c_char_p)),
    ]  # fmt: skip


def array(kind, values):
    return (kind * len(values))(*values) if values else None


def rig_of(spec):
    return Rig(
        len(spec.drives), array(c.c_float, sum(spec.drives, ())), len(spec.follows),
        array(c.c_uint8, sum(spec.follows, ())), len(spec.limits), array(Limit, spec.limits),
        *(array(c.c_char_p, [text.encode() for text in texts]) for texts in (spec.names, spec.units)),
    )  # fmt: skip


class CBoard(Board):
    def begin(self, period_us, spare_floats=0, **extra):
        spec, library = self.spec, _library()
        self.library, self.plant = library, c.byref(c.c_char.in_dll(library, "plant"))
        library.tickwise_drives.restype = Floats
        self._hooks = Hooks(*(kind(getattr(self, f"_{name}")) for name, kind in HOOKS.items()))
        c.memmove(c.byref(Hooks.in_dll(library, "hooks")), c.byref(self._hooks), c.sizeof(Hooks))
        self._spec = CSpec(
            spec.name.encode(), period_us, spec.actions, len(spec.low), array(c.c_float, spec.low),
            array(c.c_float, spec.high), sum(1 << i for i in spec.wraps), spec.states,
            *(spec.reward_range or (0, 0)), spec.discount or 0, endless=not spec.episodic, **extra,
        )  # fmt: skip
        self._rig, floats = (
            rig_of(spec),
            library.memory_floats(len(spec.low), len(spec.drives)) + spare_floats,
        )
        self._memory = (c.c_float * floats)()
        memory = self._memory, c.c_size_t(4 * floats)
        if spec.drives or spec.follows or spec.limits or spec.names or spec.units:
            return bool(
                library.tickwise_begin_rig(self.plant, c.byref(self._spec), c.byref(self._rig), *memory) & 1
            )
        return bool(library.tickwise_begin(self.plant, c.byref(self._spec), *memory) & 1)

    def _read(self):
        return self.incoming.popleft() if self.incoming else -1

    def _write(self, address, count):
        return self.take(c.string_at(address, count))

    def _micros(self):
        return self.now % 2**32

    def _reset(self, begin, first):
        if (state := self.reset(begin)) is not None:
            self._fill(first.contents, state)
        return state is not None

    def _actuate(self, action):
        return self._report(action, self.actuate(self._meaning(action)))

    def _sense(self, pointer):
        r = pointer.contents
        state, r.reward, r.terminated, r.truncated, applied = self.sense(self._meaning(r.action))
        r.action = self._report(r.action, applied)
        self._fill(r, state)

    def _go_safe(self):
        self.go_safe()

    def _meaning(self, action):
        count = len(self.spec.drives)
        return tuple(self.library.tickwise_drives(self.plant, action)[:count]) if count else action

    def _report(self, action, applied):
        for i in range(len(self.spec.drives)):
            self.library.tickwise_drives(self.plant, action)[i] = applied[i]
        return action if self.spec.drives else applied

    def _fill(self, reading, state):
        if self.spec.discrete:
            reading.index = state
        for i in range(len(self.spec.low)):
            reading.state[i] = state[i]

    def run(self):
        return self.library.tickwise_poll(self.plant) & 0xFFFF

    def rejected(self):
        return self.library.rejected()

    def set_tick(self, tick):
        self.library.set_tick(tick)

    def fault(self, text):
        self._fault = text.encode()
        self.library.tickwise_fault(self.plant, self._fault)

    def clear_fault(self):
        self.library.tickwise_clear_fault(self.plant)
