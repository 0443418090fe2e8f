"""A run's files: which it starts from, which it saves to, and what to do if that one fails."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from controller.learners import YARDSTICKS
from controller.learners.base import Learner
from controller.runtime.options import RunOptions
from controller.storage.checkpoint import Arrays, Checkpoint, save_learner
from controller.storage.history import History
from controller.storage.locations import claim, clear_stale, new_save_path, runs_folder
from controller.storage.outputs import CHECKPOINT, check_distinct, check_new, check_replaceable
from protocol.errors import TickwiseError, UsageError


def open_source(
    o: RunOptions, stack: contextlib.ExitStack, say: Callable[[str], None]
) -> tuple[Checkpoint | None, bool]:
    """Check the names, and claim the checkpoint. Returns what the run starts from, and whether it is that."""
    check_distinct({"--checkpoint": o.checkpoint, "--init-from": o.init_from, "--record": o.record})
    if o.record:
        check_new(Path(o.record))
    if o.learner in YARDSTICKS and (o.checkpoint or o.init_from or o.frozen):
        raise UsageError(
            f"--learner {o.learner} learns nothing, so it has no checkpoint; --record keeps its run"
        )
    if o.best and not (o.frozen or o.init_from):
        raise UsageError(
            "--best goes with --frozen or --init-from; to learn on from the best, save to a new file"
        )
    if o.checkpoint and not o.frozen:
        stack.enter_context(claim(Path(o.checkpoint)))
    resumes = bool(o.checkpoint and Path(o.checkpoint).exists())
    if resumes and o.init_from:
        say(f"{o.checkpoint} exists, so --init-from is not used")
    source = o.checkpoint if resumes or (o.frozen and not o.init_from) else o.init_from
    if not source:
        if o.frozen:
            raise UsageError("--frozen runs a learned policy; name its file with --init-from")
        return None, False
    saved = Checkpoint.read(source)
    if resumes and not o.frozen:
        check_replaceable(Path(source), CHECKPOINT)
        return saved, True
    if o.best and not saved.history.best:
        say(f"{source} holds only one policy, so that is its best")
    return saved.best() if o.best else saved, False


def save_path(o: RunOptions, plant_name: str, stack: contextlib.ExitStack) -> Path | None:
    if o.frozen or o.learner in YARDSTICKS or not (o.checkpoint or o.autosave):
        return None
    if o.checkpoint:
        return Path(o.checkpoint)
    runs_folder().mkdir(parents=True, exist_ok=True)
    clear_stale(runs_folder())
    stack.enter_context(claim(path := new_save_path(plant_name, runs_folder())))
    return path


def save_somewhere(
    learner: Learner, path: Path, history: History, best: Arrays | None, errors: list[str]
) -> Path | None:
    """At `path`, or else wherever there is room."""
    for place in _places(path, history.plant_name):
        try:
            save_learner(learner, place, history, best)
        except TickwiseError as error:
            errors += [str(error)] * (place == path)
        else:
            return place
    return None


def _places(path: Path, plant_name: str) -> Iterator[Path]:
    yield path
    with contextlib.suppress(OSError):
        runs_folder().mkdir(parents=True, exist_ok=True)
        yield new_save_path(plant_name, runs_folder())
    with contextlib.suppress(OSError):
        yield new_save_path(plant_name, Path(tempfile.gettempdir()))
