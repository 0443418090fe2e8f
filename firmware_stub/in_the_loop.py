"""Processor in the loop: an exported policy runs on a board, and drives a simulation on this computer."""

import math
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from firmware_stub import launch
from firmware_stub.build import Image
from protocol.errors import TickwiseError, UsageError
from sim_plant.device import PlantDevice
from sim_plant.plant import Plant
from sim_plant.tasks.rig import Figures, Rig

BAUD = 500_000
LONGEST_EPISODE = 10_000
_PATIENCE = 30.0
_SAME_STEP = 0.01


class Episode(NamedTuple):
    steps: int
    earned: float
    terminated: bool
    slowest_us: float
    figures: Figures | None

    def describe(self, timed: bool) -> str:
        ending = "terminated" if self.terminated else "truncated"
        text = f"{ending} after {self.steps} steps, with a return of {self.earned:.2f}"
        if self.figures:
            text += f"; error {self.figures.error:.3g}, settled error {self.figures.settled_error:.3g}"
        return text + f"; the slowest choice took {self.slowest_us:.0f} us" * timed


def _floats(read: Callable[[], bytes], count: int) -> tuple[float, ...]:
    data, until = b"", time.monotonic() + _PATIENCE
    while len(data) < 4 * count:
        if time.monotonic() > until:
            raise TickwiseError(f"the board gave no answer in {_PATIENCE:g} s; it may be out of RAM")
        data += read()
    return struct.unpack(f"<{count}f", data)


def _check_fit(device: PlantDevice, shape: tuple[float, ...]) -> None:
    spec, (*counts, step_us) = device.spec, shape
    if not device.stepped:
        raise UsageError(f"{spec.name} has actuate(), so it is hardware, and --task takes a simulation")
    if counts != [len(spec.low), spec.states, spec.actions, len(spec.drives)]:
        raise UsageError(f"the policy is not for {spec.describe_states()} and {spec.describe_actions()}")
    if (
        step_us
        and device.step_seconds
        and not math.isclose(step_us, 1e6 * device.step_seconds, rel_tol=_SAME_STEP)
    ):
        raise UsageError(f"the policy is for steps of {step_us / 1e6:g} s, not {device.step_seconds:g} s")


def episodes(image: Image, path: Path, plant: Plant, count: int, seed: int) -> Iterator[Episode]:
    """The image is one that was built with `relay`."""
    device, drives = PlantDevice(plant, seed), len(plant.spec.drives)
    with launch.attached(image, path) as (port, read):
        _check_fit(device, _floats(read, 5))
        for _ in range(count):
            state, earned, slowest = device.reset(), 0.0, 0.0
            for step in range(1, LONGEST_EPISODE + 1):
                numbers = [state] if plant.spec.discrete else state
                port.write(struct.pack(f"<{len(numbers) + 1}f", *numbers, step == 1))
                *action, micros = _floats(read, max(drives, 1) + 1)
                state, reward, terminated, truncated, _ = device.sense(
                    tuple(action) if drives else int(action[0])
                )
                earned, slowest = earned + reward, max(slowest, micros)
                if terminated or truncated:
                    break
            yield Episode(
                step, earned, terminated, slowest, plant.figures() if isinstance(plant, Rig) else None
            )
