"""What a board can spare for a policy."""

import math
from dataclasses import dataclass

from controller.export.header import Header


@dataclass(frozen=True)
class Budget:
    flash_bytes: float
    seconds: float
    """For a choice."""
    hertz: float
    """The processor's clock. Cycles are counted as on an AVR, and a 32-bit processor needs fewer."""

    def admits(self, header: Header) -> bool:
        return header.flash_bytes <= self.flash_bytes and header.cycles <= self.seconds * self.hertz

    def describe(self, header: Header | None = None) -> str:
        """What a header takes, or else what is allowed."""
        size, seconds = (
            (header.flash_bytes, header.cycles / self.hertz) if header else (self.flash_bytes, self.seconds)
        )
        flash, time = (
            f"{size / 1e3:.3g} KB of flash",
            f"{1e3 * seconds:.3g} ms a choice at {self.hertz / 1e6:g} MHz",
        )
        return " and ".join([flash] * (size < math.inf) + [time] * (seconds < math.inf))
