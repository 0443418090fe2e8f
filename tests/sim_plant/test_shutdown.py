"""However a Python plant's program ends, the plant is left safe."""

import ctypes
import signal
import time
import types
from time import perf_counter as clock

import pytest

from protocol.errors import UsageError
from sim_plant import exits, load_task
from sim_plant.local import LocalLink
from tests.helpers import Background, controller, free_address, link_ends, start_plant
from tests.sim_plant.driving import connected, drive

RIG = """
import ctypes, os, sys, threading, time
from protocol import Spec

def say(text):
    os.write(2, f"{text}\\n".encode())

class Rig:
    spec = Spec("rig", 2, states=2)
    moved = threading.Event()
    def reset(self, seed=None):
        return 0, {}
    def step(self, action):
        say("moving")
        self.moved.set()
        return 0, 0, False, False, {}
    def go_safe(self):
        say("ramping")
        time.sleep(0.1 * self.moved.is_set())
        say("safe")
    def close(self):
        say("closed")

class Homing(Rig):
    def reset(self, seed=None):
        say("moving")
        time.sleep(100)

class Deaf(Rig):
    def step(self, action):
        super().step(action)
        while True:
            try:
                time.sleep(100)
            except BaseException:
                pass

class Broken(Rig):
    def step(self, action):
        say("moving")
        raise OSError("the belt slipped")

class Hardware(Rig):
    def actuate(self, action):
        pass

if __name__ == "__main__":
    from sim_plant import serve

    link, kind, main = sys.argv[1:]
    server = threading.Thread(target=serve, args=(globals()[kind](), link), daemon=main != "joins")
    server.run() if main == "serves" else server.start()
    if main == "joins":
        server.join()
    Rig.moved.wait()
    if main == "forks":
        if not (child := os.fork()):
            os.kill(os.getpid(), 15)
            os._exit(0)
        say(f"the child ended with {os.waitpid(child, 0)[1]}")
    mutex = ctypes.create_string_buffer(256)
    while main in ("waits in C", "forks"):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)  # The second time, no signal makes it return.
"""
QUICK = ("--learner", "q-learning")


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.py").write_text(RIG)
    return lambda name="Rig": f"{tmp_path}/rig.py:{name}"


@pytest.fixture(autouse=True)
def signals_as_at_a_terminal():
    """A shell has its background jobs ignore these two, and their children would too."""
    before = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGINT, signal.SIGQUIT)
    }
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def after_moving(said):
    return [word for word in said.rpartition("moving")[2].split() if word in ("ramping", "safe", "closed")]


def drive_to_the_end(connection, plant):
    """The controller stays, so that it is not the lease that makes the plant safe."""
    drive(connection, lambda: plant.process.poll() is not None)


def test_ctrl_z_is_refused_and_a_second_ctrl_c_does_not_cut_go_safe_short(rig):
    with start_plant(rig(), link := free_address(), "--lockstep") as plant, connected(link) as connection:
        drive(connection, lambda: "moving" in plant.said)
        plant.process.send_signal(signal.SIGTSTP)
        drive(connection, lambda: "not suspending" in plant.said)
        plant.process.send_signal(signal.SIGQUIT)
        drive(connection, lambda: after_moving(plant.said))
        plant.process.send_signal(signal.SIGINT)
        plant.finish()
    assert after_moving(plant.said)[-3:] == ["ramping", "safe", "closed"]
    assert plant.said.count("ramping") == plant.said.count("safe\n")


@pytest.mark.parametrize(
    ("kind", "main", "stop"),
    [
        ("Rig", "serves", signal.SIGTERM),
        ("Rig", "joins", signal.SIGTERM),
        ("Rig", "waits in C", signal.SIGHUP),
        ("Rig", "forks", signal.SIGQUIT),
        ("Rig", "ends", None),
        ("Deaf", "joins", signal.SIGTERM),
    ],
)
def test_serve_goes_safe_in_any_thread_and_then_the_program_ends(kind, main, stop, rig, tmp_path):
    link, no_core = free_address(), ("sh", "-c", 'ulimit -c 0; exec "$@"', "sh")
    with (
        Background("rig", link, kind, main, cwd=tmp_path, prefix=no_core) as plant,
        connected(link) as connection,
    ):
        drive(connection, lambda: ("ended with 15" if main == "forks" else "moving") in plant.said)
        if stop:
            plant.process.send_signal(stop)
        drive_to_the_end(connection, plant)
        plant.finish(-(stop or 0))
    assert after_moving(plant.said)[-2:] == ["ramping", "safe"]


def test_ctrl_c_ends_a_program_that_waits_for_its_serving_thread(rig, tmp_path):
    with Background("rig", link := free_address(), "Rig", "joins", cwd=tmp_path) as plant:
        with connected(link) as connection:
            drive(connection, lambda: "moving" in plant.said)
            plant.process.send_signal(signal.SIGINT)
            drive_to_the_end(connection, plant)
        plant.wait_for("KeyboardInterrupt")
    assert after_moving(plant.said)[-2:] == ["ramping", "safe"]


def test_a_windows_console_event_halts_the_plant_and_then_has_its_usual_effect(monkeypatch):
    handlers, halts = {}, []
    kernel32 = types.SimpleNamespace(SetConsoleCtrlHandler=lambda call, add: handlers.update({add: call}))
    monkeypatch.setattr(ctypes, "windll", types.SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    monkeypatch.setattr(exits, "sys", types.SimpleNamespace(platform="win32"))
    with exits.before_exit(lambda: halts.append("safe")):
        assert (handlers[True](2), halts) == (False, ["safe"])
    assert handlers[False] is handlers[True]


def test_a_plant_that_swallows_the_interruption_is_made_safe_all_the_same(rig):
    with (
        start_plant(rig("Deaf"), link := free_address(), "--lockstep") as plant,
        connected(link) as connection,
    ):
        drive(connection, lambda: "moving" in plant.said)
        plant.process.send_signal(signal.SIGTERM)
        drive(connection, lambda: after_moving(plant.said)[:2] == ["ramping", "safe"])


@pytest.mark.parametrize("kind", ["zeromq", "serial"])
def test_a_plant_killed_during_its_reset_is_shown_as_lost(kind, rig, tmp_path):
    listens, connects = link_ends(kind, tmp_path)
    with start_plant(rig("Homing"), listens) as plant, connected(connects) as connection:
        drive(
            connection,
            lambda: "moving" in plant.said and connection.session.condition(clock()) == "resetting",
        )
        plant.process.kill()
        drive(connection, lambda: connection.session.condition(clock()) == "lost")
        assert not connection.session.connected


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_demo_that_ends_during_a_long_reset(stop, rig):
    with Background("controller", "demo", rig("Homing"), *QUICK, "--telemetry", "off") as demo:
        demo.wait_for("moving")
        began = time.monotonic()
        demo.finish(0 if stop == signal.SIGINT else -stop, stop)
    assert time.monotonic() - began < 20
    assert after_moving(demo.said)[-3:] == ["ramping", "safe", "closed"]


def test_trials_leave_a_failed_plant_safe(rig):
    said = controller("trials", rig("Broken"), *QUICK, "--trials", 1, status=1).stderr
    assert after_moving(said) == ["ramping", "safe", "closed"]
    assert "the belt slipped" in said


def test_trials_refuse_hardware(rig):
    with pytest.raises(UsageError, match="taken to be hardware"):
        LocalLink(load_task(rig("Hardware")), 0)
