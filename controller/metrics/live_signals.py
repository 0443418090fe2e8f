"""A plant's signals, thinned to a rate that any viewer can take."""

from collections import deque
from typing import Any

import numpy as np

from controller.display.names import signal_names
from controller.numerics.memory import Array
from controller.runtime.journal import state_rows
from protocol.controller_session import NO_ACTION, NO_REWARD, NO_STATE
from protocol.messages import FIRST
from protocol.spec import Spec

MOST_A_SECOND = 60
MOST_AT_ONCE = 2 * MOST_A_SECOND
"""A worker that has fallen behind sends only the newest."""


class LiveSignals:
    """It samples the first state in each 1/60 s, so a plant at 50 Hz or below is sent whole."""

    def __init__(self, spec: Spec) -> None:
        names = signal_names(spec)
        self._states, self._drives = names[: spec.dimensions], names[spec.dimensions :]
        self._slot = -1.0
        self._samples: deque[tuple[float, dict[str, float]]] = deque(maxlen=MOST_AT_ONCE)

    def add(self, rows: Array) -> None:
        if not len(rows := state_rows(rows)):
            return
        slots = np.floor(rows["time"] * MOST_A_SECOND)
        rows, self._slot = rows.compress(slots > np.append(self._slot, slots[:-1])), slots[-1]
        columns = (rows[name].tolist() for name in ("time", "flags", "state", "action", "reward"))
        self._samples.extend((time, self._named(*row)) for time, *row in zip(*columns, strict=True))

    def take(self) -> list[tuple[float, dict[str, float]]]:
        """The samples since the last call, each with its seconds since the loop began."""
        samples = list(self._samples)
        self._samples.clear()
        return samples

    def _named(self, flags: int, state: Any, action: Any, reward: float) -> dict[str, float]:
        """What is not known is left out."""
        values = {} if flags & NO_STATE else dict(zip(self._states, state, strict=True))
        if not flags & (FIRST | NO_ACTION):
            values.update(zip(self._drives, action if isinstance(action, list) else [action], strict=True))
        return values if flags & (FIRST | NO_REWARD) else values | {"reward": reward}
