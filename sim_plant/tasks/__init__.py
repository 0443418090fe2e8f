"""The tasks by name, and those that users bring."""

import difflib
import importlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from protocol.errors import UsageError
from sim_plant.plant import Plant

TASKS = {
    "mountain-car": "mountain_car:MountainCar",
    "puddle-world": "puddle_world:PuddleWorld",
    "loop": "loop:Loop",
    "grid5": "grid:grid5",
    "grid10": "grid:grid10",
    "mini-maze": "grid:mini_maze",
    "servo": "rigs:Servo",
    "ball-beam": "rigs:BallBeam",
    "heater": "rigs:Heater",
    "flywheel": "rigs:Flywheel",
    "furuta": "rigs:Furuta",
}
TASK_HELP = f"{', '.join(TASKS)}, a text map file, gym:ID, or file.py:factory"


@dataclass(frozen=True)
class TaskOptions:
    """The flags of the same names. `slip` is for grids and maps, and the rest for Gymnasium-style plants."""

    slip: float | None = None
    bounds: dict[int, tuple[float, float]] = field(default_factory=dict)
    levels: int | None = None
    wrap: tuple[int, ...] = ()
    endless: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments of `--arg`."""


def load_task(task: str, options: TaskOptions | None = None) -> Plant:
    options = options or TaskOptions()
    is_environment = task.startswith("gym:") or task.rpartition(":")[0].endswith(".py")
    is_grid = TASKS.get(task, "grid:").startswith("grid:") and not is_environment
    if task not in TASKS and not is_environment and (task.endswith(".py") or not Path(task).exists()):
        near = [f"{task}:FACTORY"] if task.endswith(".py") else difflib.get_close_matches(task, TASKS, 1)
        hint = "".join(f" Did you mean {name}?" for name in near)
        raise UsageError(f"there is no task or map file {task!r}.{hint} A task is one of {TASK_HELP}")
    if options.slip is not None and not is_grid:
        raise UsageError(f"--slip is for grids and maps, and {task} is neither")
    if is_environment:
        from sim_plant.tasks.environments import load_environment

        return load_environment(task, options)
    is_rig = TASKS.get(task, "").startswith("rigs:")
    if options != TaskOptions(options.slip, levels=options.levels if is_rig else None):
        raise UsageError(
            "--arg, --bounds, --wrap and --endless are for gym:ID and file.py:factory tasks, "
            "and --levels for those and the rigs"
        )
    if task not in TASKS:
        from sim_plant.tasks.map_file import read_map

        return read_map(Path(task), options.slip)
    module, name = TASKS[task].split(":")
    factory = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    plant: Plant = factory(options.slip) if is_grid else factory(options.levels) if is_rig else factory()
    return plant
