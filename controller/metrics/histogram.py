"""Times in fixed memory: 64 bins to each doubling, so a percentile is good to 1%."""

import math
from typing import Any

import numpy as np

from controller.numerics.memory import Array

_LOWEST_US, _PER_DOUBLING, _DOUBLINGS = 1 / 16, 64, 34
_CENTRES = _LOWEST_US * 2 ** (np.arange(_PER_DOUBLING * _DOUBLINGS) / _PER_DOUBLING)
HISTOGRAM = np.dtype([("counts", "i8", len(_CENTRES)), ("samples", "i8"), ("max", "f8")])


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def percentiles(times_us: Any, counts: Any, *percents: float) -> list[float]:
    """For each percent, the least time that so many of the samples do not exceed."""
    totals = np.cumsum(counts)
    return [
        float(times_us[totals.searchsorted(max(math.ceil(int(totals[-1]) * p / 100), 1))]) for p in percents
    ]


class Histogram:
    """All that it remembers is in `state`, a record of the type HISTOGRAM."""

    def __init__(self, state: Array) -> None:
        self._counts, self._samples, self._max = state["counts"], state["samples"], state["max"]

    def add(self, times_us: Array) -> None:
        if len(times_us):
            bins = np.log2(np.clip(times_us, _LOWEST_US, _CENTRES[-1]) / _LOWEST_US) * _PER_DOUBLING + 0.5
            self._counts += np.bincount(bins.astype(np.intp), None, len(_CENTRES))
            self._samples += len(times_us)
            self._max[...] = max(float(self._max), float(times_us.max()))

    def figures(self) -> dict[str, float] | None:
        if not self._samples:
            return None
        largest = float(self._max)
        p50, p99 = (_rounded(min(time, largest)) for time in percentiles(_CENTRES, self._counts, 50, 99))
        return {"p50": p50, "p99": p99, "max": _rounded(largest)}

    def bins(self) -> dict[str, list[float]] | None:
        """The bins that are not empty."""
        if not self._samples:
            return None
        used = np.flatnonzero(self._counts)
        times = np.minimum(_CENTRES[used], self._max)
        return {"us": [_rounded(time) for time in times], "counts": self._counts[used].tolist()}
