"""Checkpoint files: the newest learner, the best one so far, and a header. docs/saving.md has the format."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from controller.learners import check_able, learner_class
from controller.learners.restoring import lasting
from controller.learners.settings import resolve
from controller.metrics.summary import identity
from controller.numerics.memory import Array
from controller.storage.archive import Archive, refusing, write_archive
from controller.storage.history import History, whole_number
from controller.storage.learner_migrations import from_version_1, settings_from_version_1
from controller.storage.locations import draft_path
from controller.storage.outputs import CHECKPOINT, check_replaceable
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from protocol.text import plain

if TYPE_CHECKING:
    from controller.learners.base import Learner

FORMAT, VERSION = "tickwise checkpoint", 2
MEMORY_LIMIT = "memory_limit_mb"
_BEST = "best"  # The archive's folder for the best policy.
_TRUSTED_MB = 1024  # What a file may have reserved on its own word, unless it is nearly as large itself.
_GROWTH, _SPARE_BYTES = 4, 16e6  # A learner's size may differ by this much from one release to another.

Arrays = Mapping[str, Array]


def make_header(learner: Learner, history: History) -> dict[str, Any]:
    sizes = {"memory_bytes": learner.memory_bytes}
    return {"format": FORMAT, "version": VERSION} | identity(learner) | sizes | {"history": history.as_json()}


def copy_of(learner: Learner) -> dict[str, Array]:
    """To keep as the best."""
    return {name: array.copy() for name, array in lasting(learner.arrays()).items()}


def members(newest: Arrays, best: Arrays | None) -> dict[str, Array]:
    return dict(newest) | {f"{_BEST}/{name}": array for name, array in (best or {}).items()}


def write_checkpoint(
    path: Path, header: dict[str, Any], arrays: Arrays, pause: Callable[[], None] = lambda: None
) -> None:
    """The file at `path` is at every moment either the old checkpoint or the new one, whole."""
    path = path.resolve()
    draft = draft_path(path)
    try:
        check_replaceable(path, CHECKPOINT)
        with open(draft, "wb") as file:
            _copy_permissions(path, draft)
            write_archive(file, header, arrays, pause=pause)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise TickwiseError(f"cannot save to {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    if os.name == "posix":  # Makes the new name outlast a power cut.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            os.fsync(folder)


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as there is an old file, and the file system and the user's rights allow."""
    with contextlib.suppress(OSError):
        status = old.stat()
        new.chmod(status.st_mode)
        if hasattr(os, "chown"):
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


@dataclass(frozen=True)
class Checkpoint:
    """Reading one checks its header and its CRCs. Its arrays are unpacked and checked by `build`."""

    name: str
    """Where it came from, for messages."""
    learner: str
    spec: Spec
    settings: dict[str, Any]
    seed: int
    history: History
    archive: Archive
    version: int
    memory_limit_mb: float
    """The most that its learner may reserve, unless the user allows more."""
    folder: str = ""

    @classmethod
    def read(cls, path: str | Path) -> Checkpoint:
        with refusing(str(path), "checkpoint"), open(path, "rb") as file:
            saved = cls.parse(file, str(path))
            saved.archive.verify(2 * saved.memory_limit_mb * 1e6)  # It holds two learners.
        return saved

    @classmethod
    def parse(cls, file: IO[bytes], name: str) -> Checkpoint:
        """Call it inside `refusing`."""
        archive = Archive(file)
        header = archive.header
        if header["format"] != FORMAT or not (version := whole_number(header, "version")):
            raise ValueError("its header names another format")
        if version > VERSION:
            raise TickwiseError(f"{name} was written by a later tickwise; upgrade to open it")
        limit = max(_TRUSTED_MB, _GROWTH * archive.file_bytes / 1e6)
        if version > 1:
            limit = min(limit, _allowance(whole_number(header, "memory_bytes")) / 1e6)
        spec, history = Spec.from_json(header["plant"]), History.from_json(header["history"])
        learner, seed = plain(header["learner"][:100]), whole_number(header, "seed")
        settings = dict(header["settings"])
        if version == 1:
            settings = settings_from_version_1(learner, settings)
        archive.detach()
        return cls(name, learner, spec, settings, seed, history, archive, version, limit)

    @property
    def arrays(self) -> dict[str, Array]:
        """As they are stored, and not checked against a learner."""
        with refusing(self.name, "checkpoint"):
            return self.archive.arrays(self.folder, self.memory_limit_mb * 1e6)

    def best(self) -> Checkpoint:
        """As it was when its best policy was kept. With none kept apart, the newest is the best."""
        if not (best := self.history.best):
            return self
        history = replace(self.history, ticks=best.ticks, episodes=best.episodes, recent=best.scores)
        return replace(self, history=history, folder=_BEST)

    def fitted_to(self, spec: Spec, learner: str | None) -> Checkpoint:
        """With the live plant's labels, limits and episodes. The rest is the scale of what was learned."""
        if learner not in (None, self.learner):
            raise TickwiseError(f"{self.name} holds {self.learner}, and --learner asks for {learner}")
        if misfit := self.spec.misfit(spec):
            raise TickwiseError(f"{self.name} does not fit this plant, which has {misfit}")
        live = {field: getattr(spec, field) for field in ("name", "episodic", "names", "units", "limits")}
        return replace(self, spec=replace(self.spec, **live))

    def build(self, changes: Mapping[str, Any] | None = None) -> Learner:
        """The learner as it was saved. Only settings that leave its memory's meaning alone may change."""
        changes = {key: value for key, value in (changes or {}).items() if key != "preset"}
        with refusing(self.name, "checkpoint"):
            kind = learner_class(self.learner)
            stored = resolve(self.learner, kind.SETTINGS, self.settings, self.spec)
            check_able(self.learner, self.spec, stored)
        settings = resolve(self.learner, kind.SETTINGS, stored | changes, self.spec)
        for key in changes:
            if settings[key] != stored[key] and not kind.SETTINGS[key].live:
                live = ", ".join(name for name, setting in kind.SETTINGS.items() if setting.live)
                raise UsageError(f"{self.name} was learned with {key}={stored[key]}; only {live} may change")
        check_able(self.learner, self.spec, settings)
        limit = min(settings[MEMORY_LIMIT], float(changes.get(MEMORY_LIMIT, self.memory_limit_mb)))
        try:
            learner = kind(self.spec, settings | {MEMORY_LIMIT: limit}, self.seed)
        except (ValueError, ArithmeticError, MemoryError) as error:
            raise TickwiseError(f"cannot open {self.name}: {str(error) or 'there is no memory'}") from None
        learner.settings[MEMORY_LIMIT] = settings[MEMORY_LIMIT]
        with refusing(self.name, "checkpoint"):
            arrays = self.archive.arrays(self.folder, _allowance(learner.memory_bytes))
            learner.restore(from_version_1(learner, arrays) if self.version == 1 else arrays)
        return learner

    def best_arrays(self, changes: Mapping[str, Any] | None = None) -> dict[str, Array] | None:
        """Checked, and in this release's layout."""
        return copy_of(self.best().build(changes)) if self.history.best else None


def _allowance(memory_bytes: int) -> float:
    return _GROWTH * memory_bytes + _SPARE_BYTES


def save_learner(
    learner: Learner, path: str | Path, history: History | None = None, best: Arrays | None = None
) -> None:
    write_checkpoint(Path(path), make_header(learner, history or History()), members(learner.arrays(), best))
