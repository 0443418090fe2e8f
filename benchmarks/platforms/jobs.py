"""What users mainly do, through the real commands. Each job raises if something is wrong."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from controller.runtime.demo import free_address

PATIENCE = 1800
"""In seconds, for one command. An emulator compiles slowly."""


class Computer:
    """Runs commands under one Python, in one folder. Wine takes only pipes for their three streams."""

    def __init__(self, python, folder):
        self.python, self.folder = python, folder
        apart = os.environ | {"XDG_STATE_HOME": str(folder / "state")}  # From the user's own runs.
        self._options = {"cwd": folder, "env": apart, "text": True, "errors": "replace"}

    def run(self, *words, statuses=(0,)):
        line = [self.python, "-m", *map(str, words)]
        done = subprocess.run(line, input="", capture_output=True, timeout=PATIENCE, **self._options)
        sound = done.returncode in statuses and "Traceback" not in done.stderr
        assert sound, f"`{' '.join(line[2:])}` gave status {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def controller(self, *words):
        return json.loads(self.run("controller", *words, "--json").stdout)

    @contextlib.contextmanager
    def background(self, sign, *words):
        """It runs inside this, from when it has printed `sign`."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process, said = subprocess.Popen([self.python, "-m", *map(str, words)], **pipes, **self._options), ""
        try:
            while sign not in said:
                said += (line := process.stdout.readline())
                assert line, said
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield
        finally:
            process.terminate()
            process.wait()

    def plant(self, *words):
        return self.background("listens", "sim_plant", *words)

    @property
    def host(self):
        return Computer(sys.executable, self.folder)


def _learns(computer, name, learner, least, *words):
    """The best of its last three episodes earns at least `least`, and a replay gives the same episodes."""
    files = "--checkpoint", f"{name}.ckpt", "--record", f"{name}.ticks"
    summary = computer.controller("demo", *words, "--lockstep", *files)
    best = max(episode["return"] for episode in summary["episodes"][-3:])
    assert (summary["learner"], summary["rejected"], best >= least) == (learner, 0, True), summary
    assert computer.controller("replay", f"{name}.ticks")["episodes"] == summary["episodes"]
    return f"{learner} earned {best:.4g}"


def planner_on_a_continuous_plant(computer):
    return _learns(computer, "car", "planner", -130, "mountain-car", "--episodes", 8)


def planner_on_a_discrete_plant(computer):
    return _learns(computer, "maze", "planner", 1, "mini-maze", "--episodes", 10)


def rig_learner(computer):
    """With little training, which an emulator does hundreds of times slower. At rest it earns about -100."""
    return _learns(computer, "servo", "rig", -40, "servo", "--episodes", 2, "--set", "slices=4")


def bayesian_sarsa_for_many_actions(computer):
    (computer.folder / "many.py").write_text((Path(__file__).parent / "plants.py").read_text())
    return _learns(computer, "keys", "bayesian-sarsa", 15, "many.py:ManyActions", "--episodes", 40)


def q_learning_for_many_states(computer):
    (computer.folder / "many.py").write_text((Path(__file__).parent / "plants.py").read_text())
    return _learns(computer, "states", "q-learning", 15, "many.py:ManyStates", "--episodes", 40)


def real_time_with_a_key_over_ipv6(computer):
    """Both ends are on that computer, and the run resumes a checkpoint."""
    computer.run("controller", "keygen", "lab.key")
    link = "--link", free_address().replace("127.0.0.1", "[::1]"), "--key", "lab.key"
    with computer.plant("mountain-car", *link, "--rate", 50, "--watchdog", "1s"):
        summary = computer.controller("run", *link, "--checkpoint", "car.ckpt", "--steps", 250)
    assert (summary["ticks"], summary["rejected"]) == (250, 0), summary
    assert any(episode["terminated"] for episode in summary["episodes"]), summary
    return f"{summary['missed']} of 250 ticks missed at 50 Hz"


def serial_port(computer):
    """A pseudo-terminal of the host's, which Wine shows as a COM port."""
    port = link = computer.folder / "port"
    if (devices := Path(computer.python).parent / "wine/dosdevices").exists():
        link = "COM9"
        (devices / "com9").unlink(missing_ok=True)
        os.symlink(port, devices / "com9")
    with computer.host.plant("flywheel", "--link", f"pty:{port}", "--rate", 25, "--watchdog", "400ms"):
        assert computer.controller("check", "--link", link, "--move")["passed"]
        summary = computer.controller("run", "--link", link, "--steps", 100, "--no-save")
    assert (summary["ticks"], summary["rejected"]) == (100, 0), summary
    return f"check passed, and {summary['missed']} of 100 ticks missed at 25 Hz"


def local_links(computer):
    """`demo --serial` and `ipc://` work, or are refused with the cause."""
    demo = "demo", "mountain-car", "--serial", "--lockstep", "--steps", 20
    done = computer.run("controller", *demo, statuses=(0, 2))
    if done.returncode:
        assert "no pseudo-terminals" in done.stderr, done.stderr
        refusal = computer.run("sim_plant", "loop", "--link", "ipc://plant", statuses=(2,))
        assert "no ipc://" in refusal.stderr, refusal.stderr
        return "both refused"
    with computer.plant("mountain-car", "--link", "ipc://plant", "--lockstep"):
        assert computer.controller("run", "--link", "ipc://plant", "--steps", 20, "--no-save")["ticks"] == 20
    return "both ran"


def steering(computer):
    with computer.background("missed", "controller", "demo", "loop", "--rate", 10):
        computer.run("controller", "send", "pause")
        computer.run("controller", "send", "resume")
    return "paused and resumed"


def trials_and_a_report(computer):
    trials = computer.controller("trials", "grid5", "--trials", 2, "--jobs", 2, "--episodes", 3)
    assert [len(trial["episodes"]) for trial in trials] == [3, 3]
    (computer.folder / "trials.json").write_text(json.dumps(trials))
    computer.run("controller", "report", "trials.json")
    assert list((computer.folder / "report").glob("*.png"))
    return "written"


def export_and_copy(computer):
    """The header is compiled on the host, and drives the servo there."""
    computer.run("controller", "export", "servo.ckpt", "--flash", "10KB", "-o", "servo.h")
    computer.run("firmware_stub", "copy", "libraries")
    assert (computer.folder / "libraries/Tickwise/src/tickwise.c").exists()
    said = computer.host.run("firmware_stub", "host", "--policy", "servo.h", "--task", "servo").stdout
    assert (earned := float(said.partition("return of ")[2].partition(";")[0])) > -40, said
    return f"the header earned {earned:.4g}"


JOBS = (
    planner_on_a_continuous_plant,
    planner_on_a_discrete_plant,
    rig_learner,
    bayesian_sarsa_for_many_actions,
    q_learning_for_many_states,
    real_time_with_a_key_over_ipv6,
    serial_port,
    local_links,
    steering,
    trials_and_a_report,
    export_and_copy,
)
"""In order, since the later ones use the first ones' checkpoints."""
