"""A run in plain lines: its progress, and its closing summary."""

import statistics
from typing import Any

from controller.display.units import microseconds, pace, reward, share_of
from controller.metrics.summary import Summary


def progress_line(view: dict[str, Any]) -> str:
    parts = [f"{view['seconds']:.0f} s", f"{view['ticks']:,} ticks"]
    if view["recent_return"] is not None:
        unit = "episode" if view["plant"]["episodic"] else "window"
        parts += [f"{unit} {view['episode']:,}", f"recent return {reward(view['recent_return'])}"]
    parts.append(f"missed {view['missed']:,}")
    if view["step_us"]:
        parts.append(f"step p99 {microseconds(view['step_us']['p99'])}")
    if view["link"] not in ("up", "resetting"):
        parts.append(f"link {view['link']}")
    return ", ".join(parts)


def _times(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {microseconds(value)}" for name, value in figures.items())


def _curve(summary: Summary) -> str:
    entries, unit = (
        (summary["episodes"], "episode") if summary["windows"] is None else (summary["windows"], "window")
    )
    returns = [entry["return"] for entry in entries]
    if len(returns) < 2:
        return (
            f"{len(returns)} {unit}{'' if returns else 's'}; total reward {reward(summary['total_reward'])}"
        )
    n = min(10, len(returns) // 2)
    first, last = (reward(statistics.fmean(part)) for part in (returns[:n], returns[-n:]))
    return f"{len(returns):,} {unit}s; mean return {first} in the first {n}, and {last} in the last {n}"


def closing_summary(summary: Summary) -> str:
    s = summary
    rows = {
        "learning": _curve(s),
        "ticks": f"{s['ticks']:,} in {s['seconds']:.1f} s; {share_of(s['missed'], s['ticks'])} missed",
    }
    if s["step_us"]:
        rows["step"] = _times(s["step_us"])
    if s["round_trip_us"] and s["choose_us"]:
        trip, choose = s["round_trip_us"]["p50"], s["choose_us"]["p50"]
        rows["round trip"] = _times(s["round_trip_us"])
        rows["of its median"] = (
            f"{microseconds(max(trip - choose, 0))} is the link, {microseconds(choose)} compute"
        )
    if s["jitter_us"]:
        rows["tick jitter"] = _times(s["jitter_us"])
    if s["dictionary_capacity"]:
        rows["dictionary"] = f"{s['dictionary_size']:,} of {s['dictionary_capacity']:,} points"
    troubles = {
        "rejected messages": s["rejected"],
        "lost states": s["lost"],
        "reconnects": s["reconnects"],
        "watchdog stops": s["watchdog_stops"],
        "transitions shed": s["shed"],
        "steps stalled by the machine": s["stalls"]["controller"],
        "plant ticks stalled": s["stalls"]["plant"],
    }
    if any(troubles.values()):
        rows["troubles"] = ", ".join(f"{name}: {n:,}" for name, n in troubles.items() if n)
    if s.get("checkpoint"):
        rows["saved to"] = s["checkpoint"]
    title = f"{s['learner']} on {s['plant']['name']}, {pace(s['rate_hz'])}"
    return "\n".join([title, *(f"  {name:<15}{text}" for name, text in rows.items())])
