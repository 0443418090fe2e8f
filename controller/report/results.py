"""Summaries, checked and gathered into groups of like trials."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from controller.metrics.curve import comparable
from controller.metrics.summary import MODES, Summary, title
from controller.numerics.memory import Array
from controller.report.traces import Trace, control_figures, predicted_pieces
from protocol.errors import UsageError
from protocol.spec import Spec
from protocol.text import plain
from sim_plant.plant import NOMINAL_STEP
from sim_plant.tasks.grid import FLAG, WALL

STEPS, RETURN, TERMINATED = range(3)


class Maps:
    """See `controller.metrics.policy_maps`. Each map has the lattice's shape."""

    def __init__(self, maps: dict[str, Any], spec: Spec) -> None:
        shape = (spec.states,) if spec.discrete else maps["shape"]
        self.policy = np.array(maps["policy"], int).reshape(shape)
        self.value = np.array(maps["value"], float).reshape(shape)
        self.deviation = np.array(maps["deviation"], float).reshape(shape) if maps["deviation"] else None
        self.trajectory = np.array(maps["trajectory"], float).reshape(-1, self.policy.ndim)
        self.held = [float(x) for x in maps["held"]]
        self.grid = [str(row) for row in maps.get("grid") or ()]
        cells = "".join(self.grid).replace(WALL, "")
        if self.grid and (
            len(set(map(len, self.grid))) > 1 or len(cells) << cells.count(FLAG) != spec.states
        ):
            raise ValueError("its grid does not fit its plant")
        if spec.discrete and not ((self.trajectory >= 0) & (self.trajectory < spec.states)).all():
            raise ValueError("its trajectory leaves its plant's states")
        if self.policy.ndim != min(spec.dimensions, 2) or not self.policy.size:
            raise ValueError("its maps do not fit its plant")


class Result:
    """One trial or run. `curve` and `evaluations` have the columns STEPS, RETURN and TERMINATED.

    `curve` holds only the whole episodes or windows, and `entries` those that were cut short or steered too.
    """

    def __init__(self, summary: Summary, label: str = "") -> None:
        self.label, self.name = plain(label), plain(summary["learner"])
        self.mode = summary.get("mode", "learning")
        if self.mode not in MODES:
            raise ValueError("its mode is not known")
        self.learner, self.seed = title(self.name, self.mode), int(summary["seed"])
        if (summary.get("recorded") or {}).get("learner") == "log":
            self.learner = f"{self.name} (trained on a log)"
        self.spec = Spec.from_json(summary["plant"])
        self.settings = {plain(key): _shown(value) for key, value in summary["settings"].items()}
        self.ticks, self.rewarded = int(summary["ticks"]), self.drove and summary["total_reward"] is not None
        self.rate_hz, self.step_seconds = (_positive(summary, key) for key in ("rate_hz", "step_seconds"))
        if self.step_seconds == NOMINAL_STEP and not self.spec.drives:  # The task has no time of its own.
            self.step_seconds = self.rate_hz and 1 / self.rate_hz
        self.total_reward = float(summary["total_reward"]) if self.rewarded else math.nan
        self.missed = int(summary["missed"] or 0) if summary["rate_hz"] else None
        self.lost, self.error = int(summary.get("lost") or 0), plain(str(summary.get("error") or ""))
        self.conditions = {"rate_hz": _shown(summary["rate_hz"] or "lockstep")}
        self.conditions |= {key: _shown(summary.get(key) or "none") for key in ("baseline", "reward")}
        self.conditions |= {
            plain(key): _shown(value) for key, value in (summary.get("conditions") or {}).items()
        }
        entries = (summary["episodes"] or summary["windows"] or []) if self.rewarded else []
        self.entries, whole = _entries(entries), np.array(list(map(comparable, entries)), bool)
        self.curve, self.cut = self.entries[whole], sum(bool(entry.get("cut")) for entry in entries)
        self.steered = len(entries) - len(self.curve) - self.cut
        self.overrides = int(summary.get("overrides") or 0) if self.drove else 0
        self.ended_at = self.entries[:, STEPS].cumsum()[whole]
        self.evaluations = _entries(summary.get("evaluations") or [])
        self.evaluated_at = np.array([entry["tick"] for entry in summary.get("evaluations") or []], float)
        self.times = {
            plain(name): np.array([bins["us"], bins["counts"]], float).reshape(2, -1)
            for name, bins in summary["histograms"].items()
            if bins and bins["us"]
        }
        self.maps = Maps(summary["maps"], self.spec) if summary.get("maps") else None
        self.signals = _traces(summary, self.spec)
        self.control = {str(c["driver"]): control_figures(c, self.spec) for c in summary.get("control") or ()}
        self.predicted = (self.signals or _traces(summary.get("recorded") or {}, self.spec)).get("last")
        """The episode that `predictions` are of."""
        pieces = summary.get("predictions")
        self.predictions = predicted_pieces(pieces, self.predicted) if pieces and self.predicted else []

    @property
    def drove(self) -> bool:
        """Whether its learner was ever on the plant. One that learned from a recording has earned nothing."""
        return bool(self.mode != "offline")

    @property
    def late_return(self) -> float:
        """The mean over the last tenth of the curve."""
        returns = self.curve[:, RETURN]
        return float(returns[-math.ceil(len(returns) / 10) :].mean()) if len(returns) else math.nan


@dataclass
class Group:
    """Trials of one learner with one set of settings, on one plant."""

    label: str
    results: list[Result]

    @property
    def spec(self) -> Spec:
        return self.results[0].spec

    def times(self, name: str) -> Array:
        """The times in µs, rising, and how often each was measured over all trials."""
        bins = np.hstack([np.empty((2, 0)), *(r.times[name] for r in self.results if name in r.times)])
        times, at = np.unique(bins[0], return_inverse=True)
        return np.array([times, np.bincount(at, bins[1])])


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_shown, value))
    return "auto" if value is None else f"{value:.12g}" if isinstance(value, float) else plain(str(value))


def _positive(summary: Summary, key: str) -> float | None:
    if (value := summary.get(key)) and not 1e-9 <= value <= 1e9:
        raise ValueError(f"its {key} is out of range")
    return float(value) if value else None


def _traces(summary: Summary, spec: Spec) -> dict[str, Trace]:
    return {plain(role): Trace(trace, spec) for role, trace in (summary.get("signals") or {}).items()}


def _entries(entries: list[dict[str, Any]]) -> Array:
    return np.array([(e["steps"], e["return"], e["terminated"]) for e in entries], float).reshape(-1, 3)


def read_results(content: bytes, source: str, label: str = "") -> list[Result]:
    """From what `--json` printed."""
    advice = "it should be a recording, or hold what `controller trials --json` or `run --json` printed"
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not JSON ({error}); {advice}") from None
    try:
        summaries = found if isinstance(found, list) else [found]
        recorded = [summary["recorded"] for summary in summaries if summary.get("recorded")]
        once = list({json.dumps(run): run for run in recorded}.values())  # Several may have learned from one.
        results = [Result(summary, label) for summary in (*once, *summaries)]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else f"is not a summary ({error})"
        raise UsageError(f"{source} {plain(cause)}; {advice}") from None
    if not results:
        raise UsageError(f"{source} holds no trials")
    return results


def by_plant(results: Sequence[Result]) -> list[list[Group]]:
    """The groups on each plant, in order of appearance."""
    plants: dict[Spec, list[Result]] = {}
    for result in results:
        plants.setdefault(result.spec, []).append(result)
    return [_groups(own) for own in plants.values()]


def _groups(results: list[Result]) -> list[Group]:
    """A label is the user's, or the learner's name and mode, with whatever tells its groups apart."""
    groups: dict[str, Group] = {}
    seen: dict[tuple[str, str, str], set[str]] = {}
    repeats: Counter[tuple[str, int]] = Counter()
    learners = Counter(label for label, _ in {(result.label, result.learner) for result in results})
    for result in results:
        for key, value in (result.settings | result.conditions).items():
            seen.setdefault((result.label, result.learner, key), set()).add(value)
    for result in results:
        name = (
            result.label
            if learners[result.label] == 1
            else result.label and f"{result.label}: {result.learner}"
        )
        own = (result.settings | result.conditions).items()
        apart = [f"{key}={value}" for key, value in own if len(seen[result.label, result.learner, key]) > 1]
        label = " ".join([name or result.learner, *apart])
        repeats[label, result.seed] += 1  # The same seed again is another run, not an independent trial.
        label += f" ({n})" if (n := repeats[label, result.seed]) > 1 else ""
        groups.setdefault(label, Group(label, [])).results.append(result)
    return list(groups.values())


def interval(samples: Any) -> tuple[Array, Array]:
    """The mean over the first axis, and half the width of its 95% Student interval: NaN for one sample."""
    from scipy.special import stdtrit

    samples, count = np.asarray(samples, float), len(samples)
    if count < 2:
        return samples.mean(axis=0), np.full(samples.shape[1:], math.nan)
    return samples.mean(axis=0), stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)
