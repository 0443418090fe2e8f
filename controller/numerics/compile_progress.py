"""Telling whoever waits how far the compiler has got. Importing this does not load numba."""

import contextlib
from collections.abc import Callable, Iterator

Listener = Callable[[float], None]
listeners: list[Listener] = []


@contextlib.contextmanager
def on_compile(listener: Listener) -> Iterator[None]:
    """Give `listener` the share that is done, from 0 to 1, whenever code is compiled and not just loaded."""
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)
