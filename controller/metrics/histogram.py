"""Times in fixed memory: 64 bins to each doubling, so a percentile is good to 1%."""

import math
from typing import Any

import numpy as np

from controller.numerics.memory import Array

_LOWEST_US, _PER_DOUBLING, _DOUBLINGS = 1 / 16, 64, 34
_CENTRES = _LOWEST_US * 2 ** (np.arange(_PER_DOUBLING * _DOUBLINGS) / _PER_DOUBLING)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def percentiles(times_us: Any, counts: Any, *percents: float) -> list[float]:
    """For each percent, the least time that so many of the samples do not exceed."""
    totals = np.cumsum(counts)
    return [
        float(times_us[totals.searchsorted(max(math.ceil(int(totals[-1]) * p / 100), 1))]) for p in percents
    ]


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(len(_CENTRES), np.int64)
        self._max = -1.0

    def add(self, times_us: Array) -> None:
        if len(times_us):
            bins = np.log2(np.maximum(times_us, _LOWEST_US) / _LOWEST_US) * _PER_DOUBLING + 0.5
            self._counts += np.bincount(
                np.minimum(bins.astype(np.intp), len(_CENTRES) - 1), None, len(_CENTRES)
            )
            self._max = max(self._max, float(times_us.max()))

    def figures(self) -> dict[str, float] | None:
        if self._max < 0:
            return None
        values = (*percentiles(_CENTRES, self._counts, 50, 99), self._max)
        return {
            name: _rounded(min(value, self._max))
            for name, value in zip(("p50", "p99", "max"), values, strict=True)
        }

    def bins(self) -> dict[str, list[float]] | None:
        """The bins that are not empty."""
        if self._max < 0:
            return None
        used = np.flatnonzero(self._counts)
        times = np.minimum(_CENTRES[used], self._max)
        return {"us": [_rounded(time) for time in times], "counts": self._counts[used].tolist()}
