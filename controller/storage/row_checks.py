"""What a recording's rows must be before a learner or a tally sees them."""

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.commands.command import Verb
from controller.runtime.journal import AFTER_DAMAGE, BACKLOG, STATELESS
from protocol.messages import FIRST, LAST, TICK_MASK
from protocol.spec import Spec


def _within(values: Array, count: int) -> bool:
    return bool(((values >= 0) & (values < count) & (values == np.floor(values))).all())


class RowChecks:
    """Give it a recording's batches in order."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._tick, self._flags = 0, LAST  # Of the newest state.

    def passed(self, rows: Array, damaged: int) -> Array:
        """`damaged` records have been skipped so far. Raises ValueError for a row that no run would write."""
        spec = self._spec
        for name in rows.dtype.names or ():
            if not np.isfinite(rows[name]).all():
                raise ValueError(f"a row's {name} is not finite")
        if spec.discrete and not _within(rows["state"], spec.states):
            raise ValueError(f"a row's state is not one of the plant's {spec.states}")
        if spec.actions and not all(_within(rows[n], spec.actions) for n in ("action", "chosen", "baseline")):
            raise ValueError(f"a row's action is not one of the plant's {spec.actions}")
        if (rows["learned"] > BACKLOG).any() or (
            (rows["flags"] & (FIRST | STATELESS) > 0) != (rows["steps"] == 0)
        ).any():
            raise ValueError("a row's counts are out of range")
        commands = rows[rows["command"] > 0]
        known = _within(commands["command"], max(Verb) + 1) and _within(commands["tick"], spec.dimensions)
        if not (known and (commands["flags"] & STATELESS).all()):
            raise ValueError("a row's command is not valid")
        if len(states := np.flatnonzero(rows["flags"] & STATELESS == 0)):
            self._join(rows, states, damaged)
        return rows

    def _join(self, rows: Array, states: Array, damaged: int) -> None:
        """Where rows are missing, make the next one say so. Nothing is then learned across the gap."""
        ticks, flags, steps = (rows[name][states].astype(np.int64) for name in ("tick", "flags", "steps"))
        elapsed = np.diff(ticks, prepend=self._tick) & TICK_MASK
        ended = np.concatenate(([self._flags], flags[:-1])) & LAST > 0
        self._tick, self._flags = int(ticks[-1]), int(flags[-1])
        gap = (flags & FIRST == 0) & (ended | (elapsed != steps))
        if not gap.any():
            return
        if not damaged:
            raise ValueError("a row's count of steps does not fit the row before")
        across = np.clip(np.minimum(elapsed, steps + damaged), 2, TICK_MASK)
        rows["steps"][states[gap]] = np.where(ended, 0, across)[gap]
        rows["flags"][states[gap]] = np.where(ended, flags & ~LAST | FIRST, flags)[gap] | AFTER_DAMAGE
