"""What a run is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from protocol.errors import UsageError
from protocol.links import DEFAULT_BAUD
from protocol.spec import Spec

DEMO_STEPS = 20_000
_RIG_EPISODES, _PLANNER_EPISODES, _OTHER_EPISODES = 12, 40, 100  # Of a demo.


@dataclass(frozen=True)
class RunOptions:
    """The flags of `controller run`, by the same names."""

    link: str
    baud: int = DEFAULT_BAUD
    dtr_rts: bool = True
    key: str | Path | None = None
    insecure: bool = False
    wait: float | None = None
    learner: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    baseline: str | None = None
    reward: str | None = None
    episodes: int | None = None
    steps: int | None = None
    demo: bool = False
    """Whether a run with neither limit ends by itself, once there has been time to see it learn."""
    checkpoint: str | Path | None = None
    init_from: str | Path | None = None
    autosave: bool = True
    """Whether a run with no `checkpoint` saves to a new file."""
    save_every: float = 2.0
    frozen: bool = False
    best: bool = False
    any_rate: bool = False
    record: str | Path | None = None
    telemetry: str | None = None
    commands: str | None = None
    progress: bool = False
    json: bool = False
    cpu: int | None = None
    fifo: int | None = None
    lock_memory: bool = False
    spin: str = "auto"

    def limits(self, spec: Spec, learner: str) -> tuple[int | None, int | None]:
        """The episodes and the steps, whichever come first, after which the run ends."""
        if self.demo and not (self.episodes or self.steps):
            episodes = (
                _RIG_EPISODES
                if spec.drives
                else _PLANNER_EPISODES
                if learner == "planner"
                else _OTHER_EPISODES
            )
            return episodes if spec.episodic else None, DEMO_STEPS
        return self.episodes, self.steps


def check_episode_limit(episodes: int | None, spec: Spec) -> None:
    if episodes and not spec.episodic:
        raise UsageError(f"{spec.name} has no episodes; give --steps in place of --episodes")
