"""Running the commands as a user would."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from controller import cli
from controller.learners import learner_class
from controller.runtime.demo import free_address
from controller.storage.checkpoint import Checkpoint
from protocol.errors import TickwiseError
from sim_plant import load_task


def need(available, what):
    """Skip where something is missing, except in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"this test needs {what}")


def command(module, *words):
    return [sys.executable, "-m", module, *map(str, words)]


def controller(*words, status=0, timeout=150, prefix=(), **options):
    line = [*prefix, *command("controller", *words)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def summary_of(*words, **options):
    return json.loads(controller(*words, "--json", **options).stdout)


def run(link, *words, **options):
    """The summary of `controller run`."""
    return summary_of("run", "--link", link, "--telemetry", "off", *words, **options)


def inline(*words, status=0):
    """As `controller`, but in this process, which spares a second or more of loading the learner."""
    printed, said = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(said):
        try:
            code = cli.dispatch(cli.parse(list(map(str, words)))) or 0
        except TickwiseError as error:
            code = said.write(f"controller: {error}\n") and error.status
        except SystemExit as exit:
            code = exit.code
    assert code == status, printed.getvalue() + said.getvalue()
    return subprocess.CompletedProcess(words, code, printed.getvalue(), said.getvalue())


def inline_summary(*words, status=0):
    quiet = ("--telemetry", "off") * (words[0] in ("run", "demo"))
    return json.loads(inline(words[0], *quiet, *words[1:], "--json", status=status).stdout)


def wait_until(condition, timeout=60):
    ends = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < ends, "it did not happen in time"
        time.sleep(0.005)
    return result


class Background:
    """A command that is killed when the `with` block ends. `said` is its standard error so far."""

    def __init__(self, module, *words, prefix=(), **options):
        line = [*prefix, *command(module, *words)]
        self.process = subprocess.Popen(
            line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
        self.said = self.printed = ""
        self._readers = [
            threading.Thread(target=self._read, args=pair, daemon=True)
            for pair in ((self.process.stderr, "said"), (self.process.stdout, "printed"))
        ]
        for reader in self._readers:
            reader.start()

    def _read(self, stream, name):
        with stream:
            for line in stream:
                setattr(self, name, getattr(self, name) + line)

    def wait_for(self, text, times=1, timeout=120):
        wait_until(lambda: self.said.count(text) >= times or not self._readers[0].is_alive(), timeout)
        assert self.said.count(text) >= times, self.said
        return self

    def finish(self, status=0, send=None, timeout=120):
        """Its standard output, once it and all its children have ended."""
        if send:
            self.process.send_signal(send)
        self.process.wait(timeout)
        for reader in self._readers:
            reader.join(20)
            assert not reader.is_alive(), "a child process outlived it"
        assert "Traceback" not in self.said, self.said
        assert self.process.returncode == status, self.said
        return self.printed

    def interrupt(self):
        """Ctrl-C, and then the summary of a command that was given --json."""
        return json.loads(self.finish(send=signal.SIGINT))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def start_run(link, *words, **options):
    return Background("controller", "run", "--link", link, "--json", "--telemetry", "off", *words, **options)


def start_plant(task, link, *words, **options):
    return Background("sim_plant", task, "--link", link, *words, **options).wait_for("listens")


def link_ends(kind, folder):
    """The plant's and the controller's address."""
    if kind == "serial":
        return f"pty:{folder}/port", f"{folder}/port"
    return (free_address(),) * 2


@contextlib.contextmanager
def plant_on(kind, folder, task, *words):
    """Yields the controller's address for a `sim_plant` on a link of this kind."""
    listens, connects = link_ends(kind, folder)
    with start_plant(task, listens, *words):
        yield connects


def learned(path):
    """A checkpoint's arrays, in a form that compares bit for bit."""
    return {name: array.tobytes() for name, array in Checkpoint.read(path).arrays.items()}


def saved_ticks(path, at_least=1):
    """Wait until a run that saves there has come so far."""
    return wait_until(lambda: path.exists() and (n := Checkpoint.read(path).history.ticks) >= at_least and n)


def task_for(learner):
    """A task with short episodes and some noise that the learner can serve."""
    tasks = "puddle-world", "grid5", "servo"
    return next(task for task in tasks if not learner_class(learner).objection(load_task(task).spec))


def pid_flag(rig, share=1.0):
    """A rig's own gains, which are per tick and per span, in its units and seconds."""
    (p, i, d, lag), dt = rig.pid.scaled(share), rig.step_seconds
    return "pid:" + ",".join(map(str, [*(x / rig.span for x in (p, i / dt, d * dt)), lag * dt]))


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as file:
        return sum(map(int, file.read().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")
