"""Text from a peer or a file, made safe to show."""


def plain(text: str) -> str:
    """`text` with a question mark for each control character, so that no terminal acts on it."""
    return "".join(c if c.isprintable() and c != "\ufffd" else " " if c == "\t" else "?" for c in text)
