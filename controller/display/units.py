"""Figures as people read them."""

from protocol.text import plain


def microseconds(value: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if value >= 0.9995 * size:
            return f"{value / size:.3g} {unit}"
    return f"{value:.3g} µs"


def reward(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def share_of(part: int, whole: int) -> str:
    return f"{part:,} ({100 * part / whole:.2g}%)" if 0 < part < 0.995 * whole else f"{part:,}"


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return "'" * plain(text).lstrip().startswith(("=", "+", "-", "@")) + plain(text)
