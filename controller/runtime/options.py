"""What a run is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from protocol.links import DEFAULT_BAUD


@dataclass(frozen=True)
class RunOptions:
    """The flags of `controller run`, by the same names."""

    link: str
    baud: int = DEFAULT_BAUD
    key: str | Path | None = None
    insecure: bool = False
    wait: float | None = None
    learner: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    episodes: int | None = None
    steps: int | None = None
    enough_episodes: int | None = None
    """As `episodes`, but a plant that has none is not refused."""
    checkpoint: str | Path | None = None
    init_from: str | Path | None = None
    autosave: bool = True
    """Whether a run with no `checkpoint` saves to a new file."""
    save_every: float = 2.0
    frozen: bool = False
    record: str | Path | None = None
    telemetry: str | None = None
    progress: bool = False
    json: bool = False
    cpu: int | None = None
    fifo: int | None = None
    lock_memory: bool = False
    spin: str = "auto"
