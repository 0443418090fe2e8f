"""The yardstick for a rig: its tuned PID."""

from collections import deque

import numpy as np

from protocol.errors import UsageError
from sim_plant.tasks.rig import Figures, Gains, Rig


class Pid:
    """For one episode. Its D term is filtered and acts on the reading, and its I term does not wind up."""

    def __init__(
        self, gains: Gains, span: float, first_reading: float, drive_range: tuple[float, float] = (-1.0, 1.0)
    ) -> None:
        self._gains, self._span, (self._low, self._high) = gains, span, drive_range
        self._last, self._slope, self._integral = first_reading, 0.0, 0.0

    def drive(self, reading: float, setpoint: float) -> float:
        p, i, d, smoothing = self._gains
        error = (setpoint - reading) / self._span
        self._slope += ((reading - self._last) / self._span - self._slope) / (1 + smoothing)
        self._last = reading
        drive = p * error + self._integral - d * self._slope
        if (drive < self._high) if i * error > 0 else (drive > self._low):
            self._integral += i * error
        return drive


def pid_episodes(
    rig: Rig, episodes: int, seed: int = 0, gains: Gains | None = None, delay_ticks: int = 0
) -> list[Figures]:
    """Run a PID on each drive of a new rig. It meets the setpoints and noise that any learner does.

    States are rounded to float32, and `delay_ticks` holds actions back, as on a link.
    """
    if not (gains := gains or rig.pid):
        raise UsageError(f"{rig.name} has no PID")
    figures = []
    for episode in range(episodes):
        state = np.array(rig.reset(seed=None if episode else seed)[0], np.float32).tolist()
        loops = [(Pid(gains, rig.span, state[reading]), reading, aim) for reading, aim in rig.spec.follows]
        in_flight: deque[list[float]] = deque(maxlen=delay_ticks + 1)
        for _ in range(rig.steps):
            in_flight.append([pid.drive(state[reading], state[aim]) for pid, reading, aim in loops])
            state = np.array(rig.step(in_flight[0])[0], np.float32).tolist()
        figures.append(rig.figures())
    return figures
