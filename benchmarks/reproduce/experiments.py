"""Running named experiments, and collecting what comes of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from controller.display.counting import counted
from controller.report.results import Group, Result
from controller.report.tables import trial_rows, write_csv
from controller.trials.trial import Trial, run_trials

Key = tuple[str, str]
"""A label and a task."""


class Outcome:
    def __init__(self, folder: Path, trials: int) -> None:
        self.folder, self.trials = folder, trials
        self.missed: list[str] = []
        self._groups: list[Group] = []
        self._tables: list[str] = []

    def run(self, experiments: Mapping[Key, Trial], noun: str, evaluated: int = 1000) -> dict[Key, Group]:
        """Each experiment with seeds from 0. Only the first `evaluated` seeds pause for evaluations."""
        trials = [
            replace(trial, seed=seed, maps=seed == 0, evaluate=trial.evaluate if seed < evaluated else None)
            for trial in experiments.values()
            for seed in range(self.trials)
        ]
        results = [Result(summary) for summary in counted(run_trials(trials), len(trials), noun)]
        groups = {
            key: Group(key[0], results[i * self.trials : (i + 1) * self.trials])
            for i, key in enumerate(experiments)
        }
        self._groups += groups.values()
        return groups

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        self._tables.append("\n".join([f"## {title}\n", *lines, ""]))

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.folder / f"{name}.png", dpi=100)

    def expect(self, target: str, figure: float, met: bool) -> None:
        if not met:
            self.missed.append(f"{target}; measured {figure:.1f}")

    def save(self) -> str:
        """Returns the tables, as Markdown."""
        write_csv(self.folder / "trials.csv", trial_rows(self._groups))
        (self.folder / "tables.md").write_text(text := "\n".join(self._tables), encoding="utf-8")
        return text
