"""A run in plain lines: its progress, and its closing summary."""

import statistics
from collections.abc import Iterator
from typing import Any

from controller.display.units import microseconds, reward, share_of
from controller.learners import YARDSTICKS
from controller.metrics.curve import comparable
from controller.metrics.summary import Summary, title
from protocol.text import pace, plain


def progress_line(view: dict[str, Any]) -> str:
    parts = [f"{view['seconds']:.0f} s", f"{view['ticks']:,} ticks"]
    if view["recent_return"] is not None:
        unit = "episode" if view["plant"]["episodic"] else "window"
        parts += [f"{unit} {view['episode']:,}", f"recent return {reward(view['recent_return'])}"]
    if view.get("cut"):
        parts.append(f"{view['cut']:,} cut short")
    parts.append(f"missed {view['missed']:,}")
    if view["step_us"]:
        parts.append(f"step p99 {microseconds(view['step_us']['p99'])}")
    if view["link"] not in ("up", "resetting"):
        parts.append(f"link {plain(view['link'])}")
    return ", ".join([*parts, *steering(view)])


def steering(view: dict[str, Any]) -> list[str]:
    """What commands and the baseline are doing to a run that was started to learn."""
    learns = "frozen" not in view.get("mode", "") and view["learner"] not in YARDSTICKS
    parts = ["frozen"] * bool(learns and view.get("frozen"))
    parts += ["the baseline drives"] * bool(view.get("baseline_drives") and view["learner"] not in YARDSTICKS)
    return parts + [f"{plain(name)}={value:g}" for name, value in dict(view.get("setpoints", {})).items()]


def _times(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {microseconds(value)}" for name, value in figures.items())


def _unit(summary: Summary) -> str:
    return "episode" if summary["windows"] is None else "window"


def _curve(summary: Summary) -> str:
    unit = _unit(summary)
    returns = [entry["return"] for entry in summary[f"{unit}s"] if comparable(entry)]
    count = f"{len(returns):,} {unit}{'s' * (len(returns) != 1)}"
    if summary["cut"]:
        count += f", and {summary['cut']:,} cut short"
    if steered := sum("steered" in entry and "cut" not in entry for entry in summary[f"{unit}s"]):
        count += f", and {steered:,} with a setpoint sent by hand"
    if len(returns) < 2:
        return f"{count}; total reward {reward(summary['total_reward'])}"
    n = min(10, len(returns) // 2)
    first, last = (reward(statistics.fmean(part)) for part in (returns[:n], returns[-n:]))
    return f"{count}; mean return {first} in the first {n}, and {last} in the last {n}"


def _learning_rows(s: Summary) -> Iterator[tuple[str, str]]:
    yield "returns" if "frozen" in s["mode"] or s["learner"] in YARDSTICKS else "learning", _curve(s)
    if s.get("reward"):
        yield "reward", f"{plain(s['reward'])}, in place of the plant's"
    if s.get("baseline"):
        yield "baseline", f"{plain(s['baseline'])} drove {s['baseline_steps']:,} of {s['ticks']:,} steps"
    if s.get("overrides"):
        yield "overrides", f"the plant applied another action in {share_of(s['overrides'], s['ticks'])} steps"
    if s.get("commands"):
        frozen = sum("frozen" in entry for entry in s[f"{_unit(s)}s"])
        yield "commands", f"{s['commands']:,}" + f"; frozen in {frozen:,} of the {_unit(s)}s" * bool(frozen)
    if best := s.get("best"):
        kept = f"episode {best['episodes']:,}" if _unit(s) == "episode" else f"step {best['ticks']:,}"
        yield "best policy", f"kept after {kept}, with a mean return of {reward(best['return'])}"
        if best["newest_is_worse"]:
            newest = reward(best["newest_return"])
            yield "newest policy", f"clearly worse, at {newest}; --best picks the best"
    if changes := s.get("plant_changes"):
        yield "plant changes", f"{changes:,} noticed"
    if s.get("dictionary_capacity"):
        yield "dictionary", f"{s['dictionary_size']:,} of {s['dictionary_capacity']:,} points"


def _timing_rows(s: Summary) -> Iterator[tuple[str, str]]:
    ticks = f"{s['ticks']:,} in {s['seconds']:.1f} s; {share_of(s['missed'], s['ticks'])} missed"
    if skipped := s["stalls"]["skipped_deadlines"]:
        ticks += f"; {share_of(skipped, s['ticks'] + skipped)} deadlines skipped"
    yield "ticks", ticks
    if slower := s.get("rate_that_would_hold_hz"):
        yield "rate", f"not held; by these round trips and this jitter, {slower:,g} Hz would hold"
    if s["step_us"]:
        yield "step", _times(s["step_us"])
    if s["round_trip_us"] and s["choose_us"]:
        trip, choose = s["round_trip_us"]["p50"], s["choose_us"]["p50"]
        yield "round trip", _times(s["round_trip_us"])
        yield (
            "of its median",
            f"{microseconds(max(trip - choose, 0))} is the link, {microseconds(choose)} compute",
        )
    if s["jitter_us"]:
        yield "tick jitter", _times(s["jitter_us"])


def _trouble_rows(s: Summary) -> Iterator[tuple[str, str]]:
    troubles = {
        "rejected messages": s["rejected"],
        "lost states": s["lost"],
        "reconnects": s["reconnects"],
        "watchdog stops": s["watchdog_stops"],
        "transitions shed": s.get("shed"),
        "steps stalled by the machine": s["stalls"]["controller"],
        "plant ticks stalled": s["stalls"]["plant"],
    }
    if any(troubles.values()):
        yield "troubles", ", ".join(f"{name}: {n:,}" for name, n in troubles.items() if n)
    if forced := s.get("forced_slices"):
        yield (
            "planning",
            f"the ticks left too little time, so {forced:,} slices were forced, which may miss ticks",
        )
    if s["lost"]:
        yield "rewards", "those that were lost, or not valid, are left out of every return"


def closing_summary(summary: Summary) -> str:
    s, before = summary, []
    heading = f"{title(s['learner'], s['mode'])} on {s['plant']['name']}"
    if recorded := s.get("recorded"):
        before = ["The recorded run:", closing_summary(recorded)]
        rows = [("learning", f"from those {s['ticks']:,} steps; --frozen on the plant shows what it earns")]
    else:
        heading += f", {pace(s['rate_hz'])}"
        rows = [*_learning_rows(s), *_timing_rows(s), *_trouble_rows(s)]
    if s.get("checkpoint"):
        rows.append(("saved to", s["checkpoint"]))
    return "\n".join([*before, heading, *(f"  {name:<15}{text}" for name, text in rows)])
