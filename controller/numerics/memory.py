"""Reserving a learner's arrays, under a limit, before the first tick."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from protocol.errors import UsageError

Array: TypeAlias = NDArray[Any]
_CACHE_LINE = 64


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


def lasting_arrays(memory: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Every array in a nest of named tuples, by its dotted path, but for those in a field `scratch`."""
    for name, value in memory._asdict().items():
        if name == "scratch":
            continue
        if isinstance(value, np.ndarray):
            yield prefix + name, value
        elif hasattr(value, "_asdict"):
            yield from lasting_arrays(value, f"{prefix}{name}.")
