"""Text for people to read."""


def plain(text: str) -> str:
    """`text` with a question mark for each control character, so that no terminal acts on it."""
    return "".join(c if c.isprintable() and c != "\ufffd" else " " if c == "\t" else "?" for c in text)


def pace(rate_hz: float | None) -> str:
    return f"at {rate_hz:g} Hz" if rate_hz else "in lockstep"
