"""Where the figures go: Markdown tables, and the targets that they are held to."""

import operator
import statistics

from controller.report.tables import with_interval


class Sheet:
    def __init__(self):
        self.targets = []

    def table(self, title, *header):
        print(f"\n### {title}\n")
        self.row(*header)
        print("|" + "---|" * len(header))

    def row(self, *cells):
        print("| " + " | ".join(map(show, cells)) + " |", flush=True)

    def target(self, what, measured, relation, limit, shown=None):
        met = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}[relation](
            measured, limit
        )
        self.targets.append((what, f"{relation} {limit:g}", shown or measured, "met" if met else "MISSED"))

    def mean_target(self, what, samples, relation, limit):
        """On the mean of one sample a trial, which is shown with its 95% interval."""
        self.target(what, statistics.fmean(samples), relation, limit, with_interval(samples))

    def close(self):
        """Whether every target was met."""
        self.table("Targets", "Figure", "Target", "Measured", "")
        for target in self.targets:
            self.row(*target)
        return all(target[-1] == "met" for target in self.targets)


def show(cell):
    if isinstance(cell, tuple):
        return " / ".join(map(show, cell))
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 999.5 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else "-" if cell is None else str(cell)
