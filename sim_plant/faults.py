"""A bad link, on purpose and by seed."""

import random
from collections import deque
from dataclasses import dataclass
from time import perf_counter as clock

from protocol.links import Link


@dataclass(frozen=True)
class Faults:
    """The flags of the same names. Times are in seconds; those and the shares hold for each direction."""

    delay: float = 0.0
    jitter: float = 0.0
    loss: float = 0.0
    corrupt: float = 0.0
    noise: float = 0.0
    delay_ticks: int = 0

    @property
    def touch_link(self) -> bool:
        return bool(self.delay or self.jitter or self.loss or self.corrupt)


class _Direction:
    """Messages on their way. Like a wire, it keeps their order."""

    def __init__(self, faults: Faults, seed: str) -> None:
        self._faults, self._random = faults, random.Random(seed).random
        self.queue: deque[tuple[float, bytes, bytes, float | None]] = deque(maxlen=100_000)
        """The time due, the message, the peer, and where it is damaged if it is."""

    def put(self, payload: bytes, peer: bytes) -> None:
        faults, draw = self._faults, self._random
        if draw() >= faults.loss:
            damage = draw() if draw() < faults.corrupt else None
            self.queue.append((clock() + faults.delay + draw() * faults.jitter, payload, peer, damage))

    def wait(self) -> float:
        """Seconds until the next one is due."""
        return max(self.queue[0][0] - clock(), 0.0) if self.queue else float("inf")


class FaultyLink(Link):
    def __init__(self, link: Link, faults: Faults, seed: int) -> None:
        super().__init__(link.name)
        self._link = link
        self._outward, self._inward = _Direction(faults, f"out {seed}"), _Direction(faults, f"in {seed}")

    def send(self, payload: bytes, to: bytes = b"") -> None:
        self._outward.put(payload, to or self.sender)
        self._flush()

    def receive(self, timeout: float) -> bytes | None:
        payload = self._link.receive(min(timeout, self._outward.wait(), self._inward.wait()))
        if payload is not None:
            self._inward.put(payload, self._link.sender)
        self._flush()
        if self._inward.wait():
            return None
        _, payload, self.sender, damage = self._inward.queue.popleft()
        return payload if damage is None else payload[: int(damage * len(payload))]

    def close(self) -> None:
        self._link.close()

    def _flush(self) -> None:
        while not self._outward.wait():
            _, payload, peer, damage = self._outward.queue.popleft()
            if damage is None:
                self._link.send(payload, peer)
            else:
                self._link.send_damaged(payload, peer, damage)
