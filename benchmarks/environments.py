"""Does each of Gymnasium's environments run with no flags, or get a quick refusal that names the limit?

python -m benchmarks.environments

It needs: pip install 'gymnasium[box2d,mujoco]' gym-electric-motor gymnasium-robotics highway-env
Each takes a few random steps through the real messages and sessions. Nothing is learned.
"""

import contextlib
import math
import random
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator

import gymnasium

from controller.learners import check_able, default_learner
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from sim_plant import load_task
from sim_plant.local import LocalLink

SETS = ("classic_control", "toy_text", "box2d", "mujoco")
OTHERS = (
    "gym_electric_motor:Cont-SC-PermExDc-v0",
    "gymnasium_robotics:PointMaze_UMaze-v3",
    "highway_env:parking-v0",
)
STEPS = 30
QUICK = 10.0  # Seconds, which includes importing the environment's own package.


def environments() -> Iterator[str]:
    """The newest version of each."""
    newest = {}
    for spec in sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0):
        if str(spec.entry_point).startswith(tuple(f"gymnasium.envs.{name}" for name in SETS)):
            newest[spec.name] = spec.id
    yield from sorted(newest.values())
    yield from OTHERS


def take_steps(name: str) -> Spec:
    chance = random.Random(0)
    with LocalLink(load_task(f"gym:{name}"), seed=0) as link:
        connection = Connection(link)
        spec = connection.greet().spec()
        connection.start()
        for _ in range(STEPS):
            reading = connection.read(math.inf)
            if not reading or connection.invalid:
                raise TickwiseError(connection.last_invalid)
            drives = tuple(chance.uniform(low, high) for low, high in spec.drives)
            connection.answer(reading.tick, drives or chance.randrange(spec.actions))
    return spec


def outcome(name: str) -> tuple[bool, str]:
    """Whether it is acceptable, and what happened."""
    began = time.monotonic()
    try:
        spec = take_steps(name)
        check_able(learner := default_learner(spec)[0], spec, {})
    except UsageError as error:
        names_limit = any(word in str(error) for word in ("limit", "--bounds"))
        return names_limit and time.monotonic() - began < QUICK, f"refused: {error}"
    except TickwiseError as error:
        return False, str(error)
    states = f"{spec.states} states" if spec.discrete else f"{spec.dimensions} numbers"
    actions = f"{len(spec.drives)} real-valued" if spec.drives else f"{spec.actions} discrete"
    return True, f"runs: {states}; actions: {actions}; learner: {learner}"


def main() -> int:
    warnings.simplefilter("ignore")  # The environments' own.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo leaves a log there.
        results = {name: outcome(name) for name in environments()}
    print("| Environment | With no flags |\n|---|---|")
    for name, (acceptable, text) in results.items():
        print(f"| {name} | {'' if acceptable else 'FAILED: '}{text} |")
    return not all(acceptable for acceptable, _ in results.values())


if __name__ == "__main__":
    sys.exit(main())
