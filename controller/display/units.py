"""Figures as people read them."""


def microseconds(value: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if value >= 0.9995 * size:
            return f"{value / size:.3g} {unit}"
    return f"{value:.3g} µs"


def reward(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def pace(rate_hz: float | None) -> str:
    return f"at {rate_hz:g} Hz" if rate_hz else "in lockstep"


def share_of(part: int, whole: int) -> str:
    return f"{part:,} ({100 * part / whole:.2g}%)" if 0 < part < 0.995 * whole else f"{part:,}"
