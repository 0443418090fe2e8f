"""Checking stored arrays against a learner's own. Compiled code checks no index, so this comes first."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from controller.numerics.memory import Array
from protocol.errors import UsageError
from protocol.text import plain

Arrays: TypeAlias = Mapping[str, Array]
WORKSPACE = "workspace."
_LARGEST = {"f": 1e200, "i": 2**62}  # Far past all that learning makes, and short of overflowing.


def lasting(arrays: Arrays) -> dict[str, Array]:
    """Those of experience and policy."""
    return {name: array for name, array in arrays.items() if not name.startswith(WORKSPACE)}


def require(sound: object, name: str, fault: str = "a count or an index that is out of range") -> None:
    if not sound:
        raise UsageError(f"{name} holds {fault}")


def within(values: Array, low: float, high: float) -> bool:
    """Whether every value is at least `low` and below `high`."""
    return bool(((low <= values) & (values < high)).all())


def conformed(
    stored: Arrays, blank: Arrays, in_use: Callable[[Arrays], dict[str, int]], added: Collection[str]
) -> dict[str, Array]:
    """`stored` in the types of `blank`, with sound shapes and numbers, less a workspace that differs."""
    needed = lasting(blank)
    stored = {**{name: needed[name] for name in added if name in needed}, **stored}
    for name in sorted(needed.keys() ^ lasting(stored).keys()):
        raise UsageError(f"{name} is missing" if name in needed else f"there is no array {plain(name)[:80]}")
    arrays = {name: _with_columns(name, stored[name], blank[name], added) for name in sorted(needed)}
    lengths = {name: len(array) for name, array in blank.items()} | in_use(arrays)
    for name, array in arrays.items():
        require(len(array) == lengths[name], name, f"{len(array):,} rows in place of {lengths[name]:,}")
    cache = {name: array for name, array in stored.items() if name.startswith(WORKSPACE)}
    layout = {
        name: (a.dtype, (lengths[name], *a.shape[1:])) for name, a in blank.items() if name not in needed
    }
    if layout == {name: (array.dtype, array.shape) for name, array in cache.items()}:
        arrays |= cache
    for name, array in arrays.items():
        for (label, values), (_, first) in zip(
            _columns(name, array), _columns(name, blank[name][:1]), strict=True
        ):
            _check_numbers(label, values, first)
    return arrays


def _with_columns(name: str, stored: Array, blank: Array, added: Collection[str]) -> Array:
    fits = stored.ndim == blank.ndim and stored.shape[1:] == blank.shape[1:] and len(stored) <= len(blank)
    require(fits, name, f"the shape {stored.shape}, and these settings make room for {blank.shape}")
    # A record is never cut, and its counts say how far the other arrays are.
    require(len(stored) or len(blank) != 1 or not blank.dtype.names or blank.ndim > 1, name, "no rows")
    array, given = blank[: len(stored)].copy(), dict(_columns(name, stored))
    for label, column in _columns(name, array):
        if label in given:
            values = given.pop(label)
            same = np.can_cast(values.dtype, column.dtype, "equiv") and values.shape == column.shape
            require(same, label, f"numbers that are not {column.dtype.name}")
            column[...] = values
        elif label not in added:
            raise UsageError(f"{label} is missing")
    require(not given, name, "a column that this learner does not have")
    return array


def _columns(name: str, array: Array) -> Iterator[tuple[str, Array]]:
    if array.dtype.names:
        return ((f"{name}.{column}", array[column]) for column in array.dtype.names)
    return iter([(name, array)])


def _check_numbers(name: str, values: Array, blank: Array) -> None:
    """Infinite numbers and negative counts may stand only where a new learner has some."""
    if values.dtype.kind == "f":
        sound = np.abs(values, dtype=np.float64) < _LARGEST["f"]
        if np.isinf(blank).any():
            sound |= np.isinf(values)
        require(sound.all(), name, "a number that is NaN, infinite or far too large")
    elif values.dtype.kind == "i":
        require(within(values.astype(np.int64), blank.min(initial=0), _LARGEST["i"]), name)
