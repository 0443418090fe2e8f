import os
import subprocess
import sys

import pytest

from controller.cli import COMMANDS
from controller.runtime.options import RunOptions
from sim_plant import load_task
from tests.helpers import Background, controller, inline, inline_summary, saved_ticks, summary_of

QUICK = ("--learner", "bayesian-sarsa", "--telemetry", "off")
CONTRACT = {
    "learner", "rate_hz", "ticks", "total_reward", "episodes", "missed", "rejected", "reconnects",
    "dictionary_size", "step_us", "round_trip_us",
}  # fmt: skip


def test_the_json_of_a_run():
    summary = summary_of("demo", *QUICK, "--rate", 3000, "--steps", 600, "--watchdog", "1s")
    assert summary.keys() >= CONTRACT
    assert (summary["rate_hz"], summary["ticks"]) == (3000, 600)
    assert summary["episodes"][0].keys() == {"steps", "return", "terminated"}
    assert sum(episode["steps"] for episode in summary["episodes"]) < 600
    assert summary["step_us"].keys() == summary["round_trip_us"].keys() == {"p50", "p99", "max"}


def test_a_demo_ends_by_itself_and_sooner_on_a_rig():
    demo, rig = RunOptions("", demo=True), load_task("furuta").spec
    assert (demo.limits(rig, "rig")[0], demo.limits(load_task("loop").spec, "adfq")) == (12, (None, 20_000))
    assert len(inline_summary("demo", "grid5", "--learner", "q-learning", "--lockstep")["episodes"]) == 100


def test_the_summary_says_when_planning_was_forced():
    done = inline("demo", "--steps", 1000, "--rate", 100_000, "--watchdog", "10s", "--telemetry", "off")
    assert "slices were forced" in done.stdout


def test_a_plant_with_no_episodes_is_cut_into_windows():
    assert "--steps" in inline("demo", "loop", "--episodes", 3, status=2).stderr
    summary = inline_summary("demo", "loop", *QUICK, "--lockstep", "--steps", 350)
    assert (summary["episodes"], [window["steps"] for window in summary["windows"]]) == ([], [100] * 3)


def test_it_says_what_it_chose_why_and_how_much_memory_that_takes():
    done = controller("demo", "--lockstep", "--steps", 10, "--telemetry", "off")
    assert "chose planner, since" in done.stderr
    assert " MB" in done.stderr
    assert "forced" not in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["demo", *QUICK, "--set", "epsilon_decy=1"], "Did you mean epsilon_decay?"),
        (["demo", *QUICK, "--set", "epsilon=2"], "at most 1"),
        (["demo", *QUICK, "--set", "capacity=100000"], "over the limit of 1024 MB"),
        (["demo", "mountaincar"], "Did you mean mountain-car?"),
        (["demo", "--rate", "0"], "--rate"),
        (["demo", "--frozen"], "--init-from"),
        (["demo", "--best", "--checkpoint", "saved"], "--best goes with --frozen or --init-from"),
        (["run", "--link", "tcp://nowhere"], "tcp://HOST:PORT"),
        (["run", "--link", "udp://127.0.0.1:1"], "udp"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(words, said, capfd):
    assert said in inline(*words, status=2).stderr + capfd.readouterr().err


def test_help_and_sim_plant_load_nothing_heavy():
    code = "import sys, controller.cli, sim_plant.cli\n"
    code += "".join(f"import controller.cli.{name}\n" for name in COMMANDS)
    code += "print(*{'numba', 'matplotlib', 'scipy', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
    for name in COMMANDS:
        assert "usage:" in inline(name, "--help").stdout


@pytest.mark.parametrize(
    ("module", "heavy"), [("runtime.worker.process", {"numba"}), ("cli.send", {"numpy", "asyncio", "rich"})]
)
def test_the_worker_and_a_pause_do_not_wait_for_libraries_that_they_have_no_use_for(module, heavy):
    code = f"import sys, controller.{module}; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_the_packages_depend_one_way():
    code = "import sys, pkgutil, importlib, {0}\n"
    code += "for module in pkgutil.walk_packages({0}.__path__, '{0}.'):\n"
    code += "    '__' in module.name or importlib.import_module(module.name)\n"
    code += "print(*sorted({{'controller', 'sim_plant', 'firmware_stub'}} & set(sys.modules)))"
    for package, expected in (("protocol", []), ("sim_plant", ["sim_plant"])):
        assert (
            subprocess.check_output([sys.executable, "-c", code.format(package)], text=True).split()
            == expected
        )


def test_it_runs_where_the_linux_calls_are_missing(tmp_path):
    removal = "import os\nfor name in dir(os):\n"
    removal += "    if name.lower().startswith(('sched_', 'memfd_')): delattr(os, name)"
    (tmp_path / "sitecustomize.py").write_text(removal)
    words = ("--steps", 50, "--cpu", 0, "--plant-cpu", 0, "--fifo", "--checkpoint", tmp_path / "saved")
    said = controller("demo", *QUICK, *words, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stderr
    assert (said.count("not pinned to CPU 0"), said.count("no SCHED_FIFO")) == (2, 2)


def test_real_time_options_take_hold_or_say_that_they_were_refused(tmp_path):
    cpu = max(os.sched_getaffinity(0))
    words = ("--rate", 50, "--cpu", cpu, "--plant-cpu", 4000, "--fifo", 10, "--lock-memory")
    words += ("--checkpoint", tmp_path / "saved", "--save-every", "50ms")
    with Background("controller", "demo", *QUICK, "--json", *words) as run:
        saved_ticks(tmp_path / "saved")
        pid = run.process.pid
        with open(f"/proc/{pid}/status") as file:
            locked = int(file.read().split("VmLck:")[1].split()[0])
        assert os.sched_getaffinity(pid) == {cpu}
        assert (os.sched_getscheduler(pid) == os.SCHED_FIFO) != (
            "no SCHED_FIFO: the system refused" in run.said
        )
        assert locked > 0 or "memory is not locked" in run.said
        run.interrupt()
    assert "not pinned to CPU 4000: the system refused" in run.said
