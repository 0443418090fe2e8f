"""A log, checked against its plant, as the journal's rows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from controller.logs.columns import Column, find_layout, signal_names
from controller.logs.samples import Samples
from controller.logs.table import read_lines
from controller.logs.timing import steps_and_period
from controller.numerics.memory import Array
from controller.runtime.journal import row_type
from protocol.controller_session import NO_ACTION, NO_REWARD
from protocol.errors import UsageError
from protocol.messages import FIRST, LAST, TERMINATED, TRUNCATED
from protocol.spec import Spec
from protocol.text import plain

_OTHER_UNITS = 0.8  # A column with this share of its numbers outside the plant's range is in other units.
_COUNTS = 2.0  # So is a drive in whole numbers that reach this many of its ranges past its end.


class Log:
    """`columns` are the `--column` flags. `step_seconds` is the plant's step, if it states one."""

    def __init__(
        self, path: Path, spec: Spec, columns: Mapping[str, str], step_seconds: float | None = None
    ) -> None:
        self.spec, self.notes = spec, list[str]()
        """What was passed over or changed."""
        try:
            lines = read_lines(path)
            self._layout = find_layout(lines, spec, columns)
            self._samples = Samples(lines, self._layout)
            steps, self.step_seconds = steps_and_period(self._samples, self._layout, step_seconds)
            self.rows = self._rows(steps, self.step_seconds or step_seconds or 0.0)
        except OSError as error:
            raise UsageError(f"cannot read {plain(str(path))}: {error.strerror}") from None
        except UsageError as error:
            raise UsageError(f"cannot learn from {plain(str(path))}: {error}") from None
        if damaged := self._samples.damaged:
            self.notes.append(
                f"damaged lines that were left out: {len(damaged):,}, from line {damaged[0]} on"
            )

    def cut(self, episodes: int | None, steps: int | None) -> None:
        """Keep only this many episodes, or steps."""
        if episodes or steps:
            counts = self.rows["flags"] & LAST > 0 if episodes else self.rows["steps"]
            self.rows = self.rows[: np.cumsum(counts, dtype=int).searchsorted(episodes or steps or 0) + 1]

    @property
    def has_rewards(self) -> bool:
        return bool(np.isfinite(self._optional("reward")).any())

    def _rows(self, steps: Array, period: float) -> Array:
        rows, names = np.zeros(len(steps), row_type(self.spec)), signal_names(self.spec)
        for name, flag in (("truncated", TRUNCATED), ("terminated", TERMINATED)):
            rows["flags"][np.nan_to_num(self._optional(name)) != 0] = flag
        steps[1:][rows["flags"][:-1] > 0] = 0
        if not steps.any():
            raise UsageError("no line in it follows on from another, so it holds no step")
        first = steps == 0
        if self.spec.episodic:
            rows["flags"][np.append(first[1:], True) & (rows["flags"] & LAST == 0)] = TRUNCATED
        rows["steps"], rows["age"], rows["time"] = steps, ~first, np.cumsum(steps) * period
        for i, column in enumerate(self._layout.states):
            rows["state"][:, i] = self._state(i, names[i], column)
        columns = enumerate(self._layout.drives)
        drives = np.transpose([self._drive(i, names[self.spec.dimensions + i], c) for i, c in columns])
        applied = drives if self._layout.applied else np.roll(drives, 1, axis=0)
        applied[first], rewards = self.spec.idle_action, np.where(first, 0.0, self._optional("reward"))
        unknown = np.isnan(applied).any(axis=1)
        applied = applied[np.maximum.accumulate(np.where(unknown, 0, np.arange(len(rows))))]
        rows["action"] = applied.reshape(rows["action"].shape)
        rows["chosen"], rows["reward"] = np.roll(rows["action"], -1, axis=0), np.nan_to_num(rewards)
        rows["flags"] = rows["flags"] | FIRST * first | NO_ACTION * unknown | NO_REWARD * np.isnan(rewards)
        return rows

    def _optional(self, name: str) -> Array:
        column = self._layout.others.get(name)
        return self._samples.scaled(column) if column else np.full(len(self._samples), np.nan)

    def _state(self, i: int, name: str, column: Column) -> Array:
        spec = self.spec
        if spec.discrete:
            return self._numbered(column, spec.states)
        values, low, high = self._samples.scaled(column), spec.low[i], spec.high[i]
        if np.isnan(values).any():
            raise UsageError(f"{self._samples.first(np.isnan(values), column)}, which is too large to scale")
        outside = (values < low) | (values > high)
        if i in spec.wraps:  # An encoder may count on past a turn, but not by half of one in a step.
            moves = np.abs(np.diff(values, prepend=values[0]))
            if (leaps := moves > high - low).sum() > (1 - _OTHER_UNITS) * np.count_nonzero(moves):
                raise self._other_units(name, column, leaps, low, high)
            return np.where(outside, (values - low) % (high - low) + low, values)
        if outside.sum() > _OTHER_UNITS * np.count_nonzero(values):
            raise self._other_units(name, column, outside, low, high)
        return values

    def _drive(self, i: int, name: str, column: Column) -> Array:
        """A PID's output is often logged before it is clipped."""
        if not self.spec.drives:
            return self._numbered(column, self.spec.actions)
        values, (low, high) = self._samples.scaled(column), self.spec.drives[i]
        excess = np.nan_to_num(np.abs(values - (clipped := np.clip(values, low, high)))) / (high - low)
        outside, in_counts = excess > 1e-6, excess.max() > _COUNTS and not np.nan_to_num(values % 1).any()
        if column.scale is None and (in_counts or outside.sum() > _OTHER_UNITS * np.count_nonzero(values)):
            raise self._other_units(name, column, outside, low, high)
        if outside.any():
            self.notes.append(
                f"{name} was clipped to its range of {low:g} to {high:g} on {outside.sum():,} lines"
            )
        return clipped

    def _numbered(self, column: Column, count: int) -> Array:
        values = self._samples.scaled(column)
        if (wrong := (values < 0) | (values >= count) | (values % 1 > 0)).any():
            raise UsageError(
                f"{self._samples.first(wrong, column)}, and not a whole number from 0 to {count - 1}"
            )
        return values

    def _other_units(self, name: str, column: Column, where: Array, low: float, high: float) -> UsageError:
        return UsageError(
            f"{self._samples.first(where, column)}, and many are like it, but the plant's {name} runs from "
            f"{low:g} to {high:g}; convert its units with --column '{name}={plain(column.title)}*FACTOR'"
        )
