"""What every link is: whole messages, in order, that may be lost."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import Self


class Link(ABC):
    """A link mends itself: while the peer is away, `send` drops and `receive` finds nothing."""

    patience = math.inf
    """How many seconds a controller waits for its first word from the plant."""
    baud: int | None = None
    damaged = 0
    """How many frames were not whole."""
    has_more = False
    """Whether another message came along with the last one."""
    sender = b""
    """Who sent the newest message, on a link that has several peers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.log: deque[str] = deque(maxlen=100)
        """Lines of text that the peer printed between messages."""

    @property
    def connected(self) -> bool:
        """False if the link can tell that its peer is gone."""
        return True

    @property
    def wrong_crc(self) -> str | None:
        """What is wrong with the peer's CRCs, if its frames arrive whole and yet fail them."""
        return None

    @abstractmethod
    def send(self, payload: bytes, to: bytes = b"") -> None:
        """Never blocks. `to` is a `sender`."""

    @abstractmethod
    def receive(self, timeout: float) -> bytes | None:
        """A message, or None. It may return before `timeout` seconds have passed."""

    def send_damaged(self, payload: bytes, to: bytes, where: float) -> None:
        """Send what a bad line would make of a message; `where` is from 0 to 1."""
        self.send(payload[: int(where * len(payload))], to)

    def trouble(self, greeted: bool = False) -> str:
        """The likely cause of a silence, and its cure. Raises if waiting cannot help.

        `greeted` says that the link has worked before.
        """
        return f"nothing answers at {self.name}"

    def keep_close(self) -> None:  # noqa: B027
        """Bring any thread that carries the messages to the caller's core."""

    def close(self) -> None:  # noqa: B027
        """Let go of the socket or port."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
