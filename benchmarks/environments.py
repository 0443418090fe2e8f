"""Does each of Gymnasium's environments run with no flags, or get a quick refusal that names the limit?

python -m benchmarks.environments

It needs: pip install 'gymnasium[box2d,mujoco]' gym-electric-motor gymnasium-robotics highway-env
Each gets a short trial of its default learner. That shows that it runs, and not that it is learned.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium

from controller import cli
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec

SETS = ("classic_control", "toy_text", "box2d", "mujoco")
OTHERS = (
    "gym_electric_motor:Cont-SC-PermExDc-v0",
    "gymnasium_robotics:PointMaze_UMaze-v3",
    "highway_env:parking-v0",
)
STEPS = 100
QUICK = 10.0  # Seconds, which includes importing the environment's own package.


def environments() -> Iterator[str]:
    """The newest version of each."""
    newest = {}
    for spec in sorted(gymnasium.registry.values(), key=lambda spec: spec.version or 0):
        if str(spec.entry_point).startswith(tuple(f"gymnasium.envs.{name}" for name in SETS)):
            newest[spec.name] = spec.id
    yield from sorted(newest.values())
    yield from OTHERS


def take_steps(name: str) -> dict[str, Any]:
    """The trial's summary."""
    words = "trials", f"gym:{name}", "--trials", "1", "--jobs", "1", "--steps", str(STEPS), "--json"
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
        cli.dispatch(cli.parse(list(words)))
    (summary,) = json.loads(printed.getvalue())
    if summary["ticks"] != STEPS or summary["rejected"]:
        raise TickwiseError(f"{summary['ticks']} steps were taken, and {summary['rejected']} rejected")
    return summary


def outcome(name: str) -> tuple[bool, str]:
    """Whether it is acceptable, and what happened."""
    began = time.monotonic()
    try:
        summary = take_steps(name)
    except UsageError as error:
        names_limit = any(word in str(error) for word in ("limit", "--bounds"))
        return names_limit and time.monotonic() - began < QUICK, f"refused: {error}"
    except TickwiseError as error:
        return False, str(error)
    spec, learner = Spec.from_json(summary["plant"]), summary["learner"]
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
