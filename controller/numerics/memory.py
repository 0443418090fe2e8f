"""Reserving a learner's arrays and records, under a limit, before the first tick."""

import functools
import math
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from protocol.errors import UsageError

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One row of named numbers, which compiled code and Python both read and write as attributes.

Python that runs often reads them by key, and writes them through `as_row`: the other ways make a string
each time, which CPython then caches.
"""
_CACHE_LINE = 64


def float32(number: float) -> float:
    """Rounded as a link and a recording round it."""
    try:
        return struct.unpack("<f", struct.pack("<f", number))[0]  # type: ignore[no-any-return]
    except OverflowError:
        return math.copysign(math.inf, number)


def columns(**kinds: DTypeLike) -> np.dtype[Any]:
    """The type of a record, or of an array's rows. A column is `float`, `int` or a NumPy type."""
    return np.dtype([(name, np.int64 if kind is int else kind) for name, kind in kinds.items()])


class Reserve:
    """Hands out aligned arrays whose pages are already touched, and counts their bytes."""

    def __init__(self, limit_mb: float) -> None:
        self.limit_mb = limit_mb
        self.bytes = 0

    def array(self, shape: int | tuple[int, ...], fill: Any = 0, dtype: DTypeLike = np.float64) -> Array:
        size = math.prod((shape,) if isinstance(shape, int) else shape) * np.dtype(dtype).itemsize
        self.bytes += size
        if self.bytes > self.limit_mb * 1e6:
            raise UsageError(
                f"on this plant the learner needs at least {self.bytes / 1e6:,.0f} MB, over the limit of "
                f"{self.limit_mb:g} MB; choose a smaller learner, or raise it with --set memory_limit_mb=N"
            )
        block = np.empty(size + _CACHE_LINE, np.uint8)
        start = -block.ctypes.data % _CACHE_LINE
        array = block[start : start + size].view(dtype).reshape(shape)
        array[...] = fill
        return array

    def rows(self, shape: int | tuple[int, ...], dtype: np.dtype[Any], **fills: Any) -> Array:
        """An array with named columns, which are 0 but for those in `fills`."""
        array = self.array(shape, 0, dtype)
        for column, fill in fills.items():
            array[column] = fill
        return array

    def record(self, dtype: np.dtype[Any], **fills: Any) -> Record:
        return self.rows(1, dtype, **fills).view((np.record, dtype))[0]


def lasting_arrays(memory: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Every array in a nest of named tuples, by its dotted path. A record is an array of one row.

    Fields named `parameters` follow from the settings, and those named `scratch` from the other
    fields or from nothing, so both are left out.
    """
    for name, value in memory._asdict().items():
        if name in ("parameters", "scratch"):
            continue
        if isinstance(value, np.ndarray):
            yield prefix + name, value
        elif isinstance(value, np.record):
            yield prefix + name, as_row(value)
        elif hasattr(value, "_asdict"):
            yield from lasting_arrays(value, f"{prefix}{name}.")


def writer(array: Array) -> Callable[..., None]:
    """Takes each of a float64 array's numbers as an argument. It takes half as long as an assignment."""
    return functools.partial(struct.Struct(f"{array.size}d").pack_into, array.data, 0)


def as_row(record: Record) -> Array:
    """A view of a record from `Reserve.record`, as an array of one row."""
    row: Array = record.base.view(np.dtype(record.dtype.descr))
    return row
