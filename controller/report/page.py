"""One HTML page that holds its own images, beside the same images and the results as files."""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from controller.metrics.policy_maps import MAX_STATES
from controller.metrics.signals import LONGEST
from controller.report import control
from controller.report.curves import latency_figure, learning_figure
from controller.report.policy_maps import maps_figure
from controller.report.results import Group, Result, by_plant
from controller.report.signals import MOST_READINGS, predictions_figure, signals_figure
from controller.report.tables import NOTE, comparison, csv_bytes, curve_rows, trial_rows, troubles
from controller.storage.outputs import CURVES, IMAGE, PAGE, TRIALS, check_replaceable
from protocol.text import plain

DPI = 110
_PREDICTED = (
    "The last episode, as the final model has it from each dot on, given only the drives. "
    "A model that was still learning has seen this episode. With no feedback, even a good model of an "
    "unstable plant soon parts from it."
)
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; }}
body {{ max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }}
h1 {{ margin: 2rem 0 0; }}
h2 {{ margin: 2rem 0 0; font-size: 1.2rem; }}
h3 {{ margin: 1rem 0 0; font-size: 1rem; }}
p {{ margin: .3rem 0 .8rem; color: #555; }}
img {{ max-width: 100%; }}
.table {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right; white-space: nowrap; }}
tr > :first-child {{ text-align: left; padding-left: 0; white-space: normal; }}
</style>"""


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(plain(text))}</{tag}>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["".join(_element("td" if i else "th", cell) for cell in row) for i, row in enumerate(rows)]
    return f'<div class="table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-") or "plant"


class _Images:
    """Gives each figure a file name of its own."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add(self, figure: Figure, title: str) -> str:
        name, copies = f"{_slug(title)}.png", 1
        while name in self.files:
            name, copies = f"{_slug(title)}-{copies + 1}.png", copies + 1
        figure.savefig(image := io.BytesIO(), format="png", dpi=DPI)
        self.files[name] = image.getvalue()
        data = base64.b64encode(self.files[name]).decode()
        return f'<img alt="{escape(plain(title))}" src="data:image/png;base64,{data}">'


def _signals(group: Group, images: _Images, name: str) -> Iterator[str]:
    spec = group.spec
    if result := next((result for result in group.results if result.signals), None):
        notes = [f"With seed {result.seed}."] * (len(group.results) > 1)
        if spec.dimensions - len({setpoint for _, setpoint in spec.follows}) > MOST_READINGS:
            notes.append(f"Only the first {MOST_READINGS} readings are drawn.")
        if any(len(trace.steps) == LONGEST for trace in result.signals.values()):
            notes.append(f"Only an episode's first {LONGEST:,} states are kept.")
        yield _element("h3", "Signals") + _element("p", " ".join(notes)) * bool(notes)
        yield images.add(signals_figure(result), f"{name} signals {group.label}")
    if result := next((result for result in group.results if result.predictions), None):
        yield _element("h3", "The model's predictions") + _element("p", _PREDICTED)
        yield images.add(predictions_figure(result), f"{name} predictions {group.label}")


def _maps(group: Group, images: _Images, name: str) -> Iterator[str]:
    for result in group.results:
        if result.maps:
            yield _element("h3", "Policy")
            path = "last episode" if group.spec.episodic and len(result.curve) else "last steps"
            path = f"its {path}" if result.drove else "the recorded run's last path"
            yield _element("p", f"At the end of the run with seed {result.seed}. The red line is {path}.")
            yield images.add(maps_figure(group.spec, result.maps), f"{name} maps {group.label}")
            break
    else:
        if group.spec.states > MAX_STATES:
            yield _element("p", f"A plant with over {MAX_STATES:,} states has no maps.")


def _group(group: Group, images: _Images, name: str) -> Iterator[str]:
    first = group.results[0]
    yield _element("h2", group.label)
    yield from _signals(group, images, name)
    yield from _maps(group, images, name)
    settings = [
        ("setting", "value"),
        ("learner", first.learner),
        *(first.settings | first.conditions).items(),
    ]
    yield f"<details><summary>Settings</summary>{_table(settings)}</details>"


def _section(groups: Sequence[Group], images: _Images) -> Iterator[str]:
    spec = groups[0].spec
    name = _slug(spec.name)[:24]
    yield _element("h1", spec.name)
    yield _element("p", f"It has {spec.describe_actions()}, and {spec.describe_states()}.")
    yield _table(comparison(groups))
    yield _element("p", NOTE)
    yield from (_element("p", trouble) for trouble in troubles(groups))
    if table := control.control_table(groups):
        yield _element("h2", "Control") + _table(table) + _element("p", control.NOTE)
    if drivers := [group for group in groups if group.results[0].rewarded]:
        yield _element("h2", "Learning")
        if any(len(group.results) > 1 for group in drivers):
            yield _element("p", "Means over trials with their 95% intervals, as far as every trial went.")
        yield images.add(learning_figure(drivers), f"{name} learning")
    if latency := latency_figure(drivers):
        yield _element("h2", "Latency")
        yield images.add(latency, f"{name} latency")
    for group in groups:
        yield from _group(group, images, name)


def write_report(results: Sequence[Result], folder: Path) -> Path:
    """Returns the page's path. Nothing is written if any file would replace one of another kind."""
    plants, images = by_plant(results), _Images()
    title = escape(plain(", ".join(groups[0].spec.name for groups in plants)))
    with matplotlib.rc_context({"text.parse_math": False}):
        parts = [part for groups in plants for part in _section(groups, images)]
    every = [group for groups in plants for group in groups]
    files = {name: (IMAGE, content) for name, content in images.files.items()} | {
        "index.html": (
            PAGE,
            "\n".join([_HEAD.format(title=f"tickwise: {title}"), *parts, "</html>\n"]).encode(),
        ),
        "trials.csv": (TRIALS, csv_bytes(trial_rows(every))),
        "curves.csv": (CURVES, csv_bytes(curve_rows(every))),
    }
    for name, (kind, _) in files.items():
        check_replaceable(folder / name, kind)
    folder.mkdir(parents=True, exist_ok=True)
    for name, (_, content) in files.items():
        (folder / name).write_bytes(content)
    return folder / "index.html"
