"""Whether the state responds to a probe, by a randomization test.

The states are scored against the signal that was sent, and against many that might have been. If the action
does nothing, the one that was sent is as likely as any other to score highest, whatever noise, drift or
swinging the plant has of its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from controller.check.probe import LENGTH, Channel, Probe
from protocol.controller_session import Reading
from protocol.spec import Spec

RIVALS = 2000
"""The signals that were not sent. A dead plant beats them all in one probe of this many."""
_LAGS = 4  # Of each time scale: how far back a response may lie, and one more than a state's own memory.
_COMMONEST = 12  # How many of a discrete plant's states, and of its moves, are looked at.
_REWEIGHTINGS = 4
_GROUPS = 8  # More actions than this are looked at in groups.

Array = NDArray[np.float64]


def responses(probe: Probe, readings: Sequence[Reading]) -> list[set[int]]:
    """For each of the probe's channels, the dimensions that respond to it. A reading led to each action."""
    episodes = np.cumsum([not reading.steps for reading in readings])[:: probe.stride][:LENGTH]
    starts, readings = np.searchsorted(episodes, episodes), readings[:: probe.stride][:LENGTH]
    longest = max(channel.hold for channel in probe.channels)
    series = [
        (i, (column - column.mean()) / column.std())
        for i, column in _series(probe.spec, readings)
        if np.ptp(column)
    ]
    if not series:
        return [set() for _ in probe.channels]
    views = list(_weights(np.column_stack([column for _, column in series]), starts, longest))
    dimensions, weights = np.tile([i for i, _ in series], len(views)), np.hstack(views).astype(np.float32)
    found = []
    for channel, sent in zip(probe.channels, probe.signals, strict=True):
        signals = np.vstack([sent[: len(readings)], channel.draw(probe.rng, RIVALS, len(readings))])
        scores = np.max([_scores(feature, weights) for feature in _features(channel, signals)], axis=0)
        found.append(set(dimensions[scores[0] > scores[1:].max()].tolist()))
    return found


def sensed(spec: Spec, readings: Sequence[Reading]) -> list[int]:
    """The dimensions but for setpoints, and those that only repeat the action beside a real sensor."""
    left = sorted(set(range(spec.dimensions)) - {setpoint for _, setpoint in spec.follows})
    steps = [reading for reading in readings if reading.steps]
    if len(left) == 1 or len(steps) < 3:
        return left
    table = np.hstack([[r.state for r in steps], np.reshape([r.action for r in steps], (len(steps), -1))])
    with np.errstate(all="ignore"):
        alike = np.abs(np.corrcoef(table.T)[: spec.dimensions, spec.dimensions :]) > 1 - 1e-9
    return [i for i in left if i in dict(spec.follows) or not alike[i].any()] or left


def _series(spec: Spec, readings: Sequence[Reading]) -> Iterator[tuple[int, Array]]:
    states = np.array([reading.state for reading in readings])
    for i in sensed(spec, readings):
        column = states[:, i]
        yield i, np.unwrap(column, period=spec.high[i] - spec.low[i]) if i in spec.wraps else column
    if spec.discrete:  # Its numbers need have no order.
        for labels in (states[:, 0], np.diff(states[:, 0], prepend=0)):
            for label, _ in Counter(labels.tolist()).most_common(_COMMONEST):
                yield 0, (labels == label).astype(float)


def _weights(series: Array, starts: NDArray[np.intp], longest: int) -> Iterator[Array]:
    """At each time scale, the weights on a signal that correlate it with each column's later changes."""
    now, scale = np.arange(len(series)), 1
    while scale <= longest:
        # Where episodes are too short to spare their starts, a first state stands in for its own past.
        whole = now - starts >= _LAGS * scale
        stepped = (whole if whole.mean() > 0.5 else now > starts)[:, None]
        past = [series[np.maximum(now - lag * scale, starts)] for lag in range(1, _LAGS)]
        # A swing or a drift is foreseen by the states' own past, and what is left of it is news.
        for change, known in ((series, past), (series - past[0], [])):
            basis = np.hstack([stepped, *known]) * stepped.astype(float)
            news = _residuals(change * stepped, basis)
            softened = np.sign(news) * np.sqrt(np.abs(news))  # A bounce must not outweigh the rest.
            sums = np.cumsum(softened, axis=0)
            for lag in range(_LAGS):
                first, last = (np.minimum(now + n * scale, now[-1]) for n in (lag, lag + 1))
                yield sums[last] - sums[first]
        series, scale = (series + past[0]) / 2, 2 * scale


def _residuals(targets: Array, basis: Array) -> Array:
    """Of a regression that is reweighted against its worst rows, so that a jump does not spoil it."""
    weighted = basis
    for _ in range(_REWEIGHTINGS):
        gram = weighted.T @ basis
        ridge = 1e-12 * (gram.trace() + 1) * np.eye(len(gram))
        residuals: Array = targets - basis @ np.linalg.solve(gram + ridge, weighted.T @ targets)
        sizes = np.abs(residuals) / (np.abs(residuals).mean(axis=0) + 1e-30)
        weighted = basis / np.maximum(sizes.mean(axis=1, keepdims=True), 1) ** 2
    return residuals


def _features(channel: Channel, signals: NDArray[np.uint8]) -> Iterator[NDArray[Any]]:
    """An action's number, for levels of a drive, and then each action alone, for those that have no order."""
    yield signals
    if (count := len(channel.values)) > 2:
        for group in range(min(count, _GROUPS)):
            yield signals % _GROUPS == group


def _scores(signals: NDArray[Any], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each signal and each column of weights, its distance from the signals' mean, in deviations."""
    scores = (signals - signals.mean(dtype=np.float32)) @ weights
    spread = scores.std(axis=0)
    return np.abs(scores - scores.mean(axis=0)) / np.where(spread > 0, spread, 1)  # type: ignore[no-any-return]
