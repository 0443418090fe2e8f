"""An exported policy, compiled, chooses as its learner does."""

import dataclasses
import functools
import re
import subprocess

import numpy as np
import pytest

from controller.export import export_policy
from controller.learners import make_learner
from controller.storage.checkpoint import save_learner
from controller.storage.history import History
from firmware_stub.build import AVR, CORTEX_M, STRICT
from firmware_stub.toolchain import flash_and_ram
from protocol.spec import Spec
from sim_plant import load_task
from sim_plant.tasks.mountain_car import MountainCar
from tests.firmware_stub.c_plant import EXTRAS, need_board
from tests.helpers import command, inline
from tests.learning import SEED, Dial, choosers, drive

PLANTS = {"grid10": lambda: load_task("grid10"), "mountain-car": MountainCar, "dial": Dial}
CASES = [(name, task) for task, plant in PLANTS.items() for name in choosers(plant().spec)]
CARS = [name for name, task in CASES if task == "mountain-car"]


@functools.cache
def trained(name, task):
    plant = PLANTS[task]()
    learner = make_learner(plant.spec, name, seed=SEED)
    drive(learner, plant, 2000 if learner.slices or task != "mountain-car" else 20_000)
    return learner


def probe(header, rows, folder):
    """What the compiled header writes for these states, under the sanitizers."""
    need_board("host")
    (folder / "policy.h").write_text(header.text, encoding="ascii")
    flags = "-std=c99", "-pedantic", "-fsanitize=address,undefined,float-cast-overflow", *STRICT
    line = "cc", *flags, "-fno-sanitize-recover=all", "-I.", EXTRAS / "policy_probe.c", "-o", "probe"
    subprocess.run(line, cwd=folder, check=True)
    return subprocess.check_output(folder / "probe", input=np.float32(rows).tobytes())


def compiled_choices(learner, states, folder):
    choices = list(probe(export_policy(learner), states, folder))
    assert len(choices) == len(states)
    return choices


def disagreements(learner, folder):
    """Of 10,000 states, or of all of a discrete plant's. Exact ties are left aside."""
    spec = learner.spec
    states = range(spec.states) or np.float32(
        np.random.default_rng(0).uniform(spec.low, spec.high, (10_000, spec.dimensions))
    )
    choices, values = compiled_choices(learner, states, folder), [learner.values(s)[0] for s in states]
    assert len(set(choices)) > 1
    return sum(value[choice] != value.max() for choice, value in zip(choices, values, strict=True))


@pytest.mark.parametrize(("name", "task"), CASES)
def test_it_picks_the_learners_action(name, task, tmp_path):
    learner = trained(name, task)
    assert disagreements(learner, tmp_path) <= (0 if learner.spec.discrete else 10)


def test_weights_that_cancel_nine_digits_change_nothing(tmp_path):
    learner = make_learner(MountainCar.spec, "bayesian-sarsa", {"threshold": 1e-6})
    drive(learner, MountainCar(), 30_000)
    assert abs(learner.memory.policy.alpha).max() > 1e8
    assert disagreements(learner, tmp_path) <= 10


@pytest.mark.parametrize("actions", [1, 2, 3, 5, 17, 128])
def test_every_width_of_table(actions, tmp_path):
    learner = make_learner(Spec("table", actions, states=37), "q-learning", {"prior_mean": 0})
    for state in range(37):
        learner.learn(state, state * 7 % actions, 1.0, 0, 0, terminated=True)
    assert compiled_choices(learner, range(38), tmp_path) == [s * 7 % actions for s in range(37)] + [0]


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[1] != "grid10"])
@pytest.mark.parametrize("learned", [False, True])
def test_wild_states_and_a_blank_learner_give_a_valid_action(name, task, learned, tmp_path):
    learner = trained(name, task) if learned else make_learner(PLANTS[task]().spec, name)
    states = [[x] * learner.spec.dimensions for x in (np.nan, np.inf, -np.inf, 3e38, -1e9, 700.0, 0.0)]
    assert max(compiled_choices(learner, states, tmp_path)) < learner.spec.actions


@pytest.mark.parametrize(("name", "task"), [("q-learning", "grid10"), *((name, "dial") for name in CARS)])
def test_it_needs_no_library_and_keeps_its_tables_in_flash(name, task, tmp_path):
    need_board("uno")
    need_board("cortex-m")
    header = export_policy(trained(name, task), "first")
    (tmp_path / "first.h").write_text(header.text)
    (tmp_path / "second.h").write_text(export_policy(trained(name, task), "second").text)
    (tmp_path / "use.c").write_text(
        f'#include "first.h"\n#include "second.h"\n{header.signature.replace("first_action", "use")}'
        " { return first_action(state); }\n"
    )
    avr = ["avr-gcc", *AVR, *STRICT, "-x", "c++", "-c", "use.c", "-o", "avr.o"]
    arm = [
        "arm-none-eabi-gcc",
        *CORTEX_M,
        *STRICT,
        "-nostdlib",
        "-Wl,-e,use",
        "use.c",
        "-lgcc",
        "-o",
        "arm.elf",
    ]
    for line in (avr, arm):
        subprocess.run(line, cwd=tmp_path, check=True)
    sections = subprocess.check_output(["avr-size", "-A", tmp_path / "avr.o"], text=True)
    in_flash = sum(map(int, re.findall(r"^\.progmem\S* +(\d+)", sections, re.MULTILINE)))
    assert header.table_bytes <= in_flash <= 2 * header.table_bytes
    assert ".rodata" not in sections
    assert flash_and_ram("avr-size", tmp_path / "avr.o")[1] == 0


@pytest.mark.parametrize("name", CARS)
def test_it_drives_the_car_to_the_goal_on_a_board(name, tmp_path):
    need_board("cortex-m")
    save_learner(trained(name, "mountain-car"), tmp_path / "saved")
    said = inline("export", tmp_path / "saved", "--exact", "-o", tmp_path / "car.h").stdout
    assert re.search(r"policy_action\(const float state\[2\]\), with [\d,]+ bytes", said)
    said = subprocess.check_output(
        command("firmware_stub", "cortex-m", "--policy", tmp_path / "car.h"), text=True
    )
    assert 100 < int(re.match(r"reached the goal in (\d+) steps", said)[1]) < 300


def test_a_plants_name_stays_inert(tmp_path):
    spec = dataclasses.replace(load_task("loop").spec, name="*/ é\n#error x\\\n/* ??/")
    assert compiled_choices(make_learner(spec, "q-learning"), [0], tmp_path) == [0]


def test_bad_requests_are_refused_and_harm_nothing(tmp_path):
    save_learner(trained("q-learning", "grid10"), saved := tmp_path / "saved")
    before = saved.read_bytes()
    assert "is not an exported policy" in inline("export", saved, "-o", saved, status=1).stderr
    assert (
        "C name" in inline("export", saved, "--prefix", "a;b", "-o", tmp_path / "policy.h", status=2).stderr
    )
    assert (saved.read_bytes(), (tmp_path / "policy.h").exists()) == (before, False)


@pytest.mark.parametrize(
    ("step", "stated"),
    [
        (0.02, ["Call it at 50 Hz", "#define POLICY_RATE_HZ (50.0f)", "#define POLICY_STEP_US (20000)"]),
        (None, ["learned at no stated rate"]),
    ],
)
def test_a_header_states_its_rate(step, stated, tmp_path):
    save_learner(trained("q-learning", "grid10"), tmp_path / "saved", History(step_seconds=step))
    inline("export", tmp_path / "saved", "-o", tmp_path / "policy.h")
    text = (tmp_path / "policy.h").read_text()
    assert [words for words in stated if words not in text] == []
    assert ("POLICY_STEP_US" in text) == bool(step)


def test_an_action_that_ends_the_episode_is_avoided_on_a_board_too(tmp_path):
    learner = make_learner(Spec("trap", 2, (0,), (1,)), seed=SEED)
    for step in range(200):
        state, fatal = (step % 20 / 20,), step % 7 == 0
        learner.learn(state, not fatal, 1.0, (state[0] + 0.05,), 0, fatal)
        learner.plan(learner.slices)
    assert compiled_choices(learner, np.linspace(0, 1, 20)[:, None], tmp_path) == [1] * 20
