"""The sketches and their class, on a mock of each way in which the Arduino cores differ."""

import ctypes as c
import functools
import itertools
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlparse

import pytest

from firmware_stub.build import LIBRARY, MICROPYTHON, STRICT
from protocol.messages import FIRST, TRUNCATED, WATCHDOG, Hello, Open, Run, State
from tests.firmware_stub.board import TOKEN, Board
from tests.helpers import need

MOCK = Path(__file__).parent / "mock_core"
UART = {"buffer": 63, "most_room": 10**6, "byte_us": 87, "adc_bits": 10}
USB = UART | {"buffer": 256, "byte_us": 1}
CORES = {
    "AVR and STM32": UART,
    "Uno R4 WiFi": UART | {"buffer": 1, "most_room": 0},
    "mbed USB": USB | {"most_room": 0, "write_us": 1000},
    "ESP32": UART | {"buffer": 128, "adc_bits": 12},
    "ESP32-S2": UART | {"buffer": 128, "adc_bits": 13},
    "RP2040 UART": UART | {"buffer": 32, "most_room": 1},
    "Renesas, RP2040 and STM32 USB": USB,
    "Teensy 3": USB | {"hold_us": 5000},
}
FORWARD, LOOP_US = 5, 500


class Mock(c.Structure):
    _fields_ = [
        *((name, c.c_int) for name in ("buffer", "most_room", "byte_us", "write_us", "hold_us", "closed")),
        ("adc_bits", c.c_int), ("millivolts", c.c_int), ("duty", c.c_int * 8),
        *((name, c.c_int) for name in ("now", "waited_us", "queued", "held_until", "line_at", "sent_count")),
        ("received_count", c.c_int), ("taken", c.c_int),
        ("sent", c.c_uint8 * 2**16), ("received", c.c_uint8 * 2**16),
    ]  # fmt: skip


class Sketch(Board):
    """Each poll is one pass of loop()."""

    def begin(self, _, library, core):
        self.library = library
        self.mock = Mock.in_dll(library, "mock")
        for name, value in core.items():
            setattr(self.mock, name, value)
        library.power_up()

    def run(self):
        mock = self.mock
        while self.incoming:
            mock.received[mock.received_count] = self.incoming.popleft()
            mock.received_count += 1
        self.library.run_loop(LOOP_US)
        self.take(bytes(mock.sent[len(self.wire) : mock.sent_count - mock.queued]))

    def next(self, kind, message=None):
        messages, until = self.send(message) if message else [], self.mock.now + 800_000
        while not (found := [m for m in messages if type(m) is kind]):
            assert self.mock.now < until, f"no {kind.__name__} came"
            messages = self.send(Run(TOKEN)) if self.mock.now % 200_000 < LOOP_US else self.poll()
        return found[0]

    def start(self):
        self.hello = self.next(Hello, Open(1, TOKEN))
        return self.next(State, Run(TOKEN))

    def step(self, state, action):
        self.answer(state, action)
        return self.next(State)


@pytest.fixture(scope="module")
def power_up(tmp_path_factory):
    need(shutil.which("c++"), "a C++ compiler: sudo apt install g++")
    folder, numbers = tmp_path_factory.mktemp("cores"), itertools.count()

    @functools.cache
    def build(sketch, *flags):
        output = folder / f"{next(numbers)}.so"
        line = "-shared", "-fPIC", "-fno-gnu-unique", f"-I{LIBRARY}/src", f"-I{MOCK}", *STRICT, *flags
        sources = (
            "-xc",
            LIBRARY / "src/tickwise.c",
            *sketch.parent.glob("*.c"),
            "-xc++",
            MOCK / "main.cpp",
            sketch,
        )
        subprocess.run(["cc", *line, *sources, "-lstdc++", "-o", output], check=True)
        return output

    def load(sketch, core):
        sketch = LIBRARY / f"examples/{sketch}/{sketch}.ino" if isinstance(sketch, str) else sketch
        built = build(sketch, *["-DTEENSYDUINO"] * core.startswith("Teensy"))
        return Sketch(library=c.CDLL(shutil.copy(built, folder / f"{next(numbers)}.so")), core=CORES[core])

    return load


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("sketch", ["Template", "Servo", "MountainCar"])
def test_each_state_is_on_its_way_at_once(sketch, core, power_up):
    b = power_up(sketch, core)
    state = b.start()
    began = b.mock.now
    for tick in range(1, 11):
        state = b.step(state, (0.5,) if b.hello.drives else 2)
        on_the_line = 50 * b.mock.byte_us + b.mock.write_us
        assert b.mock.now - began - tick * b.hello.period_us < on_the_line + 4 * LOOP_US
    assert (b.line.damaged, state.flags) == (0, 0)
    assert b.mock.waited_us == 0 or not b.mock.most_room


@pytest.mark.parametrize("core", CORES)
def test_the_templates_end_stops_do_not_depend_on_the_adc(core, power_up):
    b = power_up("Template", core)
    state = b.start()
    for millivolts, duty in [(500, 128), (940, 128), (960, 0)]:
        b.mock.millivolts = millivolts
        state = b.step(state, 2)
        assert (state.state[0], b.mock.duty[FORWARD]) == (pytest.approx(millivolts / 1000, abs=0.002), duty)


@pytest.mark.parametrize(
    ("core", "trouble"),
    [*((core, {"byte_us": 0}) for core in CORES if CORES[core]["most_room"]), ("mbed USB", {"closed": 1})],
)
def test_a_host_that_takes_nothing_does_not_hold_up_the_watchdog(core, trouble, power_up):
    b = power_up("Servo", core)
    b.answer(b.start(), (1.0,))
    assert b.mock.duty[FORWARD] == 255
    for name, value in trouble.items():
        setattr(b.mock, name, value)
    began = b.mock.now
    while b.mock.duty[FORWARD] and b.mock.now - began < 200_000:
        b.poll()
    assert b.mock.now - began < 112_000
    b.mock.byte_us, b.mock.closed = 1, 0
    while (state := b.next(State)).flags == 0:
        pass
    assert state.flags == TRUNCATED | WATCHDOG


def test_the_class_declares_the_servo_and_counts_its_episodes(power_up):
    b = power_up("Servo", "AVR and STM32")
    state, steps = b.start(), 0
    spec = b.hello.spec()
    assert (spec.drives, spec.follows, spec.limits) == (((-1, 1),), ((0, 1),), ((0, -3, 3),))
    assert (spec.names, spec.units) == (("angle", "target", "duty"), ("rad", "rad", ""))
    while not steps or not state.flags:
        state, steps = b.step(state, (0.25,)), steps + 1
    assert (steps, state.flags, state.action, b.mock.duty[FORWARD]) == (200, TRUNCATED, (0.25,), 0)
    assert b.step(state, (0.0,)).flags == FIRST
    assert len((LIBRARY / "examples/Servo/Servo.ino").read_text().splitlines()) < 40


def test_a_sketch_that_adds_too_much_says_so_and_stays_safe(power_up, tmp_path):
    source = (LIBRARY / "examples/Servo/Servo.ino").read_text()
    (tmp_path / "a.ino").write_text(
        source.replace("  servo.begin", 'servo.addDrive("", "", 0, 1); servo.begin')
    )
    b = power_up(tmp_path / "a.ino", "Renesas, RP2040 and STM32 USB")
    assert b.send(Open(1, TOKEN)) + b.poll() == []
    assert list(b.line.log) == ["what was added does not match TickwisePlant<DIMENSIONS, DRIVES>"]


def test_the_metadata_keeps_arduinos_rules_and_states_one_version():
    """The rules are arduino-lint's."""
    fields = dict(line.split("=", 1) for line in (LIBRARY / "library.properties").read_text().splitlines())
    assert all(fields[name] for name in ("author", "maintainer", "sentence", "paragraph", "architectures"))
    assert (fields["name"], fields["category"]) == (LIBRARY.name, "Device Control")
    assert not fields["paragraph"].startswith(fields["sentence"])
    assert urlparse(fields["url"]).scheme == "https" and urlparse(fields["url"]).netloc
    assert all((LIBRARY / name).exists() for name in ("README.md", "LICENSE", f"src/{fields['includes']}"))
    assert all(file.stem == file.parent.name for file in LIBRARY.glob("examples/*/*.ino"))
    header = (LIBRARY / "src/tickwise.h").read_text()
    assert {
        json.loads((LIBRARY / "library.json").read_text())["version"],
        ".".join(re.findall(r"#define TICKWISE_VERSION_[A-Z]+ (\d+)", header)),
        re.search(r'#define TICKWISE_VERSION "(.*)"', header)[1],
        re.search(r'__version__ = "(.*)"', (MICROPYTHON / "tickwise.py").read_text())[1],
    } == {fields["version"]}
