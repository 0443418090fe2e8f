"""The live picture of a run, drawn from a telemetry snapshot. No text in it is read as markup."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from controller.display.lines import steering
from controller.display.plots import MARGIN, plots
from controller.display.units import microseconds, reward, share_of
from controller.metrics.summary import title
from protocol.spec import Spec
from protocol.text import pace, plain

_BLOCKS = " ▁▂▃▄▅▆▇█"
_FIXED_LINES = 13  # All but the plots and the bars of the learning curve, with one to spare.
_TIMES = {"step": "step_us", "round trip": "round_trip_us", "tick jitter": "jitter_us"}


def _bar(filled: float, width: int, style: str) -> Text:
    cells = min(max(round(filled * width), filled > 0), width)
    return Text.assemble(("━" * cells, style), ("─" * (width - cells), "bright_black"))


def _chart(values: list[float], width: int, height: int) -> Iterator[Text]:
    columns = min(len(values), width)
    groups = [values[i * len(values) // columns : (i + 1) * len(values) // columns] for i in range(columns)]
    means = [sum(group) / len(group) for group in groups]
    low, high = min(means), max(means)
    eighths = [1 + round((mean - low) / (high - low or 1) * (8 * height - 1)) for mean in means]
    repeat = min(width // columns, 3)
    for row in reversed(range(height)):
        label = reward(high) if row == height - 1 else reward(low) if row == 0 else ""
        cells = "".join(_BLOCKS[min(max(level - 8 * row, 0), 8)] * repeat for level in eighths)
        yield Text.assemble((f"{label:>{MARGIN - 2}} │", "dim"), (cells, "cyan"))


def _learning(view: dict[str, Any], width: int, height: int) -> Iterator[Text]:
    unit = "episode" if view["plant"]["episodic"] else "window"
    limit = f" of {view['episode_limit']:,}" if view["episode_limit"] else ""
    recent = "" if view["recent_return"] is None else f"; recent mean {reward(view['recent_return'])}"
    cut = f", and {view['cut']:,} cut short" if view.get("cut") else ""
    yield Text.assemble((f"Return by {unit}", "bold"), f"  {view['episode']:,}{limit} done{cut}{recent}")
    if view["curve"]:
        yield from _chart(view["curve"], width - MARGIN, height)
    else:
        yield from (Text(f"{'│':>{MARGIN}}", "dim") for _ in range(height))


def _timing(view: dict[str, Any], bar_width: int) -> Iterator[Text]:
    period = view["rate_hz"] and 1e6 / view["rate_hz"]
    against = f"  p99 against the {microseconds(period)} tick" if period else ""
    yield Text.assemble(
        (f"{'Timing':<{MARGIN}}", "bold"), (f"{'p50':>9}{'p99':>9}{'max':>9}{against}", "dim")
    )
    for name, key in _TIMES.items():
        if figures := view[key]:
            line = Text(
                f"{name:<{MARGIN}}" + "".join(f"{microseconds(figures[n]):>9}" for n in ("p50", "p99", "max"))
            )
            if period:
                used = figures["p99"] / period
                line += Text("  ") + _bar(
                    used, bar_width, "green" if used < 0.5 else "yellow" if used < 1 else "red"
                )
                line += f" {used:.0%}"
            yield line


def _lines(view: dict[str, Any], width: int, height: int) -> Iterator[Text]:
    link, bar_width = plain(view["link"]), max(min(width - 48, 28), 4)
    colour = {"up": "green", "resetting": "green", "paused": "yellow", "closed": "yellow"}.get(link, "red")
    yield Text.assemble(
        (plain(title(view["learner"], view.get("mode", "learning"))), "bold"), " on ",
        (plain(view["plant"]["name"]), "bold"), f" {pace(view['rate_hz'])}   link ", (link, f"bold {colour}"),
        (f"   {view['seconds']:.0f} s   ", "dim"), (", ".join(steering(view)), "bold yellow"),
    )  # fmt: skip
    room, samples = height - _FIXED_LINES, view.get("samples")
    bars = min(max(room // 5 if samples else room, 2), 10)
    if samples:
        yield from plots(Spec.from_json(view["plant"]), samples, width, room - bars + 1)
    yield Text()
    yield from _learning(view, width, bars)
    yield Text()
    yield from _timing(view, bar_width)
    counts = f"{view['ticks']:,}; missed {share_of(view['missed'], view['ticks'])}"
    counts += f", rejected {view['rejected']:,}, reconnects {view['reconnects']:,}"
    yield Text(f"{'ticks':<{MARGIN}}{counts}")
    if capacity := view["dictionary_capacity"]:
        fill = f"{view['dictionary_size']:,} of {capacity:,} points"
        yield Text(f"{'dictionary':<{MARGIN}}{fill:<29}") + _bar(
            view["dictionary_size"] / capacity, bar_width, "cyan"
        )
    if prompt := view.get("prompt"):
        yield Text(prompt, "reverse")


def dashboard(view: dict[str, Any], width: int, height: int) -> Iterator[Text]:
    """Its lines, each made as it is asked for."""
    width = min(max(width, 40), 112)
    for line in _lines(view, width, height):
        line.truncate(width)
        yield line
