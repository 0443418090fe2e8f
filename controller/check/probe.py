"""The test signal: actions that switch at random times, so that nothing but a response can keep in step."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from protocol.spec import Spec

SHORT_HOLD = 8
"""The most ticks for which the first probe holds an action."""
LENGTH = 2000
"""Of a signal, in strides. It bounds the work of judging one."""
_GENTLEST = 1 / 3
_SEED = 0x7E57  # Fixed, so that a check can be repeated.


@dataclass(frozen=True)
class Channel:
    """A drive, or the choice among discrete actions."""

    values: Sequence[Any]
    hold: int
    """The longest, in strides."""

    def draw(self, rng: np.random.Generator, count: int, length: int) -> NDArray[np.uint8]:
        """`count` signals, as indices of `values`. Each hold is followed by another value."""
        ends = rng.integers(1, self.hold + 1, (count, length), np.int32).cumsum(axis=1)
        holds = np.argmax(ends.min(axis=0) >= length)
        switches = np.zeros((count, length + 1), np.int32)
        jumps = rng.integers(1, max(len(self.values), 2), (count, holds))
        np.put_along_axis(switches, np.minimum(ends[:, :holds], length), jumps, axis=1)
        switches[:, 0] = rng.integers(len(self.values), size=count)
        return np.array(switches[:, :length].cumsum(axis=1) % len(self.values), np.uint8)


class Probe:
    """`effort`, from 0 to 1, sets the drives' swing, but the `gentle` ones keep to small, short pulses."""

    def __init__(
        self,
        spec: Spec,
        actions: Sequence[int],
        strength: float,
        effort: float = 0.0,
        ticks: int = LENGTH,
        hold: int = SHORT_HOLD,
        gentle: Collection[int] = (),
    ) -> None:
        self.spec, self.stride = spec, math.ceil(ticks / LENGTH)
        long, short = (max(most // self.stride, 2) for most in (hold, SHORT_HOLD))
        self.channels = [
            Channel(_swing(span, swing(strength, 0)), short)
            if index in gentle
            else Channel(_swing(span, swing(strength, effort)), long)
            for index, span in enumerate(spec.drives)
        ] or [Channel(actions, long)]
        self.rng = np.random.default_rng((_SEED, hold))
        self.signals = [channel.draw(self.rng, 1, LENGTH)[0] for channel in self.channels]

    def action(self, tick: int) -> Any:
        at = tick // self.stride % LENGTH
        values = [c.values[signal[at]] for c, signal in zip(self.channels, self.signals, strict=True)]
        return tuple(values) if self.spec.drives else values[0]


def swing(strength: float, effort: float) -> float:
    """The share of a drive's range that a probe spans."""
    return strength * (_GENTLEST + effort * (1 - _GENTLEST))


def _swing(span: tuple[float, float], share: float) -> tuple[float, float]:
    """Two drives that lie `share` of the range apart, and as near to 0 as they can."""
    low, high = span
    half = share * (high - low) / 2
    middle = min(max(0.0, low + half), high - half)
    return max(middle - half, low), min(middle + half, high)
