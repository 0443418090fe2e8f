"""What goes wrong between two processes, on each kind of link."""

import contextlib
import json
import math
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from controller import load_learner
from controller.runtime.journal import UNANSWERED
from controller.storage.checkpoint import Checkpoint
from controller.storage.recording import Recording
from protocol.errors import TickwiseError
from protocol.links import open_link
from protocol.messages import FIRST, WATCHDOG, Hello, Open, decode, encode
from sim_plant import load_task
from tests.helpers import (
    inline,
    inline_summary,
    link_ends,
    plant_on,
    start_plant,
    start_run,
    summary_of,
    wait_until,
)

every_link = pytest.mark.parametrize("kind", ["zeromq", "serial"])
SARSA = ("--learner", "bayesian-sarsa")

# It prints what is done to it, and counts its steps in its state.
WITNESS = """
import math, sys, time
from protocol import Spec

class Witness:
    spec = Spec("witness", 2, (0,), (1000,))
    def reset(self, seed=None):
        self.steps = 0
        print("reset", file=sys.stderr, flush=True)
        return (0,), {}
    def step(self, action):
        self.steps += 1
        if self.steps == 10:
            print("moving", file=sys.stderr, flush=True)
        return (self.steps,), 0, False, False, {}
    def go_safe(self):
        print("safe", file=sys.stderr, flush=True)

class Glitchy(Witness):
    def step(self, action):
        (steps,), *_ = super().step(action)
        reward = math.inf if steps % 10 == 6 else -1
        return (math.nan if steps % 10 == 3 else steps,), reward, False, False, {}

class Crashing(Witness):
    def step(self, action):
        (steps,), *_ = super().step(action)
        return ((math.nan,), -100, True, False, {}) if action else ((steps,), 1, False, steps == 10, {})

class Slow(Witness):
    def reset(self, seed=None):
        time.sleep(0.9)
        return super().reset()
    def step(self, action):
        time.sleep(0.9 * (self.steps == 2))
        return *super().step(action)[:2], self.steps == 5, False, {}

class Hot(Witness):
    cools_at = None
    @property
    def fault(self):
        return "too hot" if self.cools_at and time.monotonic() < self.cools_at else None
    def step(self, action):
        self.cools_at = self.cools_at or time.monotonic() + 1.2
        return *super().step(action)[:4], {"applied_action": 1}
"""


@pytest.fixture
def witness(tmp_path):
    (tmp_path / "witness.py").write_text(WITNESS)
    return lambda name="Witness": f"{tmp_path}/witness.py:{name}"


def rows_of(path):
    return np.concatenate(list(Recording(path).batches()))


def run(link, *words, **options):
    return inline_summary("run", "--link", link, *words, **options)


@contextlib.contextmanager
def run_whose_plant_died(kind, folder, plant, *words):
    """Yields the run, which was started first, and where the next plant is to listen."""
    listens, link = link_ends(kind, folder)
    with start_run(link, *SARSA, "--checkpoint", folder / "saved", *words).wait_for("waiting") as learning:
        with start_plant(plant, listens, "--watchdog=2s").wait_for("moving"):
            pass
        if kind == "serial":  # The terminal that it points to may go to a test that runs beside this one.
            os.unlink(link)
        yield learning, listens


def failed_with_all_saved(learning, cause):
    summary = json.loads(learning.finish(1))
    assert cause in summary["error"] in learning.said
    assert Checkpoint.read(summary["checkpoint"]).history.ticks == summary["ticks"] >= 5
    return summary


@every_link
def test_a_killed_plant_costs_one_episode_and_one_that_comes_back_changed_stops_the_run(
    kind, tmp_path, witness
):
    with run_whose_plant_died(kind, tmp_path, witness(), "--record", tmp_path / "ticks") as (
        learning,
        listens,
    ):
        learning.wait_for("the link is lost")
        with start_plant(witness(), listens, "--watchdog=2s") as plant:
            back = time.monotonic()
            plant.wait_for("reset")
            assert time.monotonic() - back < 1
            plant.wait_for("moving")
        with start_plant("mountain-car", listens):
            summary = failed_with_all_saved(learning, "came back with 3 actions in place of 2")
    rows = rows_of(tmp_path / "ticks")
    assert (summary["reconnects"], [episode["cut"] for episode in summary["episodes"]]) == (2, [True, True])
    assert rows["learned"].sum() == summary["ticks"] == np.count_nonzero(~rows["flags"] & FIRST)
    assert not rows["steps"][rows["state"][:, 0] == 0].any()


def test_a_plant_that_comes_back_at_another_rate_is_never_driven(tmp_path, witness):
    with run_whose_plant_died("zeromq", tmp_path, witness(), "--record", tmp_path / "ticks") as (
        learning,
        listens,
    ):
        with start_plant(witness(), listens, "--rate=1000") as plant:
            failed_with_all_saved(
                learning, "came back with steps of 1 ms (1000 Hz) in place of 10 ms (100 Hz)"
            )
    assert "moving" not in plant.said
    assert np.count_nonzero(rows_of(tmp_path / "ticks")["flags"] & FIRST) == 1


@every_link
@pytest.mark.parametrize("clock", ["--rate=100", "--lockstep"])
def test_a_killed_controller_leaves_the_plant_safe_and_free(kind, clock, tmp_path, witness):
    listens, link = link_ends(kind, tmp_path)
    with start_plant(witness(), listens, clock) as plant:
        with start_run(link, *SARSA) as first:
            plant.wait_for("moving")
            first.finish(-signal.SIGKILL, signal.SIGKILL)
        assert run(link, *SARSA, "--steps", 20)["ticks"] == 20
        assert "safe" in plant.said.split("moving")[1].split("reset")[0]


@every_link
def test_a_plant_that_comes_back_with_another_version_stops_the_run(kind, tmp_path, witness):
    hello = Hello.of(load_task("loop").spec, 0, 0, 0)._replace(version=2)
    with run_whose_plant_died(kind, tmp_path, witness()) as (learning, listens):
        with open_link(listens, listen=True) as line:
            while learning.process.poll() is None:
                if payload := line.receive(0.05):
                    line.send(encode(hello._replace(session=decode(payload).session)))
        failed_with_all_saved(learning, "speaks protocol version 2")


def stall_the_controller(kind, folder, witness):
    """The summary, and the rows of the episode that the stall ended."""
    folder.mkdir()
    listens, link = link_ends(kind, folder)
    with (
        start_plant(witness(), listens) as plant,
        start_run(link, *SARSA, "--record", folder / "ticks") as learning,
    ):
        plant.wait_for("moving")
        learning.process.send_signal(signal.SIGSTOP)
        stopped = time.monotonic()
        wait_until(lambda: plant.said.endswith("safe\n"))
        time.sleep(max(stopped + 0.5 - time.monotonic(), 0))
        learning.process.send_signal(signal.SIGCONT)
        plant.wait_for("moving", 2)
        summary = learning.interrupt()
    assert (summary["episodes"][0]["terminated"], summary["episodes"][0]["cut"]) == (False, True)
    rows = rows_of(folder / "ticks")
    return summary, rows[: np.flatnonzero(rows["flags"] == FIRST)[1]]


@every_link
def test_a_stalled_controller_finds_the_plant_safe_and_answers_only_the_newest_state(kind, tmp_path, witness):
    # The watchdog keeps to the clock. So on a plant that is held up it fires between ticks, and flags none.
    for attempt in range(5):
        summary, rows = stall_the_controller(kind, tmp_path / str(attempt), witness)
        if rows["flags"][-1] & WATCHDOG:
            break
    assert rows["flags"][-1] & WATCHDOG
    late = math.floor(rows["late_us"].sum() / 1e6 * summary["rate_hz"])
    assert (rows["flags"][-8 + late : -1] & UNANSWERED).all()
    assert summary["missed"] >= 9 - late


@pytest.mark.parametrize(
    ("kind", "said"), [("zeromq", "busy with another controller"), ("serial", "is in use")]
)
def test_a_second_controller_is_refused_and_the_first_goes_on(kind, said, tmp_path, witness):
    listens, link = link_ends(kind, tmp_path)
    with start_plant(witness(), listens, "--watchdog=5s") as plant, start_run(link, *SARSA) as first:
        plant.wait_for("moving")
        assert said in inline("run", "--link", link, "--telemetry", "off", status=1).stderr
        summary = first.interrupt()
    assert (summary["reconnects"], summary["lost"], plant.said.count("reset")) == (0, 0, 1)


@every_link
@pytest.mark.parametrize("clock", ["--rate=500", "--lockstep"])
def test_states_that_are_not_finite_are_counted_and_never_learned(kind, clock, tmp_path, witness):
    with plant_on(kind, tmp_path, witness("Glitchy"), clock, "--watchdog=2s") as link:
        summary = run(link, *SARSA, "--steps", 100, "--record", tmp_path / "ticks")
    assert (summary["rejected"], rows_of(tmp_path / "ticks")["learned"].sum()) == (20, 70)
    assert summary["total_reward"] == -90  # Ten rewards were infinite, and are not made up.
    assert np.isfinite(load_learner(summary["checkpoint"]).values((5,))).all()


def test_a_crash_with_no_valid_last_state_is_paid_for_and_learned_from(witness):
    (summary,) = inline_summary("trials", witness("Crashing"), *SARSA, "--episodes", 150, "--trials", 1)
    crashes = [episode for episode in summary["episodes"] if episode["terminated"]]
    assert crashes and all(episode["return"] == episode["steps"] - 101 for episode in crashes)
    assert sum(episode["terminated"] for episode in summary["episodes"][-50:]) < 10


@every_link
def test_a_plant_may_block_for_longer_than_the_lease(kind, tmp_path, witness):
    with plant_on(kind, tmp_path, witness("Slow"), "--lockstep") as link:
        summary = run(link, *SARSA, "--episodes", 1)
    assert (summary["ticks"], summary["reconnects"]) == (5, 0)


def test_a_latched_fault_is_shown_and_waited_out_and_an_override_is_learned_from(tmp_path, witness, capfd):
    summary = inline_summary("demo", witness("Hot"), *SARSA, "--steps", 30, "--record", tmp_path / "ticks")
    rows = rows_of(tmp_path / "ticks")
    assert "fault: too hot" in capfd.readouterr().err
    assert (set(rows["action"][rows["steps"] > 0]), summary["episodes"][0]["cut"]) == ({1}, True)


@every_link
def test_junk_does_not_disturb_a_plant(kind, tmp_path):
    with plant_on(kind, tmp_path, "loop", "--lockstep") as link:
        with open_link(link) as line:
            wait_until(lambda: line.send(encode(Open(9, 1))) or line.receive(0.05))
            hello = encode(Hello.of(load_task("loop").spec, 1, 0, 0)._replace(version=2))
            for junk in (b"", b"\xc1", b"\x91" * 1000, b"\x91" * 3000, hello):
                line.send(junk)
        assert run(link, *SARSA, "--steps", 20)["ticks"] == 20


@every_link
def test_an_oversized_message_is_refused_with_the_limit(kind, tmp_path):
    listens, link = link_ends(kind, tmp_path)
    with open_link(listens, listen=True) as line, ThreadPoolExecutor() as pool:
        over = threading.Event()

        def flood():
            while not over.is_set():
                if line.receive(0.05):
                    line.send(b"\x91" * 3000)

        pool.submit(flood)
        try:
            assert "limit of 1,024" in inline("run", "--link", link, "--wait", "1s", status=1).stderr
        finally:
            over.set()


def test_mountain_car_is_learned_in_real_time_with_5_percent_loss():
    summary = inline_summary("demo", "--loss", "5%", "--rate", 500, "--watchdog", "1s", "--episodes", 16)
    assert summary["lost"] > summary["ticks"] / 40
    assert np.median([episode["steps"] for episode in summary["episodes"][-7:]]) < 170


def test_the_wall_clock_may_jump(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import random, time\ntime.time = lambda: random.uniform(1e9, 2e9)"
    )
    words = ("--rate", 200, "--steps", 120, "--watchdog", "1s", "--telemetry", "off")
    summary = summary_of("demo", *SARSA, *words, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (summary["reconnects"], summary["watchdog_stops"]) == (0, 0)
    assert 0.59 < summary["seconds"] < 10


def test_an_address_that_is_taken_is_not_taken_over(tmp_path):
    for address in (link_ends("zeromq", tmp_path)[0], f"ipc://{tmp_path}/socket", f"pty:{tmp_path}/port"):
        with open_link(address, listen=True), pytest.raises(TickwiseError, match="another program"):
            with contextlib.closing(open_link(address, listen=True)):
                pass
