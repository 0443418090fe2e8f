"""Timing budgets, judged on a run's summary."""

import argparse
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from controller.display.units import microseconds
from controller.metrics.summary import Summary
from protocol.command_line import duration, number, share
from protocol.errors import UsageError

# A step is judged on its thread's CPU time, so that a busy machine doesn't change the verdict.
_HISTOGRAMS = {"step": "step_cpu", "round_trip": "round_trip", "jitter": "jitter"}
_COUNTS = ("missed", "skipped")
FORMS = "step.p99=200us, round_trip.p50=1ms, jitter.max=2ms, missed=0.1% or skipped=3"


class Verdict(NamedTuple):
    budget: str
    limit: str
    measured: str
    held: bool


@dataclass(frozen=True)
class Budget:
    name: str
    limit: float
    unit: str  # "us", "share" or "ticks"

    @classmethod
    def parse(cls, text: str) -> "Budget":
        name, _, limit = (part.strip() for part in text.lower().partition("="))
        try:
            if name in _COUNTS and limit.endswith("%"):
                return cls(name, share(limit), "share")
            if name in _COUNTS and limit.isdecimal():
                return cls(name, number(0)(limit), "ticks")
            if re.fullmatch(rf"({'|'.join(_HISTOGRAMS)})\.(max|p\d\d?(\.\d+)?)", name):
                return cls(name, duration(limit) * 1e6, "us")
        except argparse.ArgumentTypeError as error:
            raise UsageError(f"the budget {text!r} is not valid: {error}") from None
        raise UsageError(f"the budget {text!r} is not valid; it takes a form such as {FORMS}")

    def measure(self, summary: Summary) -> float | None:
        """None if the run gave no such figure."""
        from controller.metrics.histogram import percentiles

        if self.name in _COUNTS:
            if not summary["ticks"]:
                return None
            skipped, ticks = summary["stalls"]["skipped_deadlines"], summary["ticks"]
            count, of = (summary["missed"], ticks) if self.name == "missed" else (skipped, ticks + skipped)
            return float(count / of if self.unit == "share" else count)
        subject, statistic = self.name.split(".", 1)
        if not (bins := summary["histograms"][_HISTOGRAMS[subject]]):
            return None
        if statistic == "max":
            return float(summary[f"{_HISTOGRAMS[subject]}_us"]["max"])
        return percentiles(bins["us"], bins["counts"], float(statistic[1:]))[0]

    def judge(self, summary: Summary) -> Verdict:
        """A budget on something that was not measured is broken."""
        if (measured := self.measure(summary)) is None:
            return Verdict(self.name, self._show(self.limit), "not measured", False)
        return Verdict(
            self.name, self._show(self.limit), self._show(measured), measured <= self.limit * (1 + 1e-9)
        )

    def _show(self, value: float) -> str:
        return {"us": microseconds(value), "share": f"{value * 100:.3g}%", "ticks": f"{value:,.0f}"}[
            self.unit
        ]


def verdict_table(verdicts: Iterable[Verdict], summary: Summary) -> str:
    rows = [("budget", "limit", "measured", "")]
    rows += [(v.budget, v.limit, v.measured, "ok" if v.held else "BROKEN") for v in verdicts]
    lines = [f"{name:<18}{limit:>10}{measured:>14}  {mark}".rstrip() for name, limit, measured, mark in rows]
    stalls = summary["stalls"]
    lines.append(
        f"The machine stalled {stalls['controller']:,} steps, and {stalls['plant']:,} of the plant's ticks."
    )
    return "\n".join(lines)
