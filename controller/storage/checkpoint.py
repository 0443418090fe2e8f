"""Checkpoint files: a NumPy .npz archive of a JSON header and the learner's arrays. Never a pickle."""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from controller.learners import learner_class
from controller.metrics.summary import identity
from controller.numerics.memory import Array
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from protocol.text import plain

if TYPE_CHECKING:
    from controller.learners.base import Learner

FORMAT, VERSION = "tickwise checkpoint", 1
_HEADER = "header.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    RuntimeError,
    MemoryError,
)


@dataclass(frozen=True)
class History:
    """What a checkpoint holds besides the learner. The counts cover every run that led to it."""

    ticks: int = 0
    episodes: int = 0
    delay_ticks: int = 0
    plant_name: str = ""
    link: str = ""
    rate_hz: float | None = None


def make_header(learner: Learner, history: History) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION} | identity(learner) | {"history": vars(history)}


def write_archive(file: IO[bytes], header: dict[str, Any], arrays: Mapping[str, Array], packed: bool) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED) as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def write_checkpoint(path: Path, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    """The file at `path` is at every moment either the old checkpoint or the new one, whole."""
    path = path.resolve()
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    try:
        with open(draft, "wb") as file:
            write_archive(file, header, arrays, packed=False)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise TickwiseError(f"cannot save to {path}: {error.strerror}") from None
    if os.name == "posix":  # Makes the new name outlast a power cut.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
            os.fsync(folder)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """Where it came from, for messages."""
    learner: str
    spec: Spec
    settings: dict[str, Any]
    seed: int
    history: History
    arrays: dict[str, Array]

    @classmethod
    def read(cls, source: str | Path | IO[bytes], name: str | None = None) -> Checkpoint:
        name = name or str(source)
        try:
            with zipfile.ZipFile(source) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["format"] != FORMAT:
                    raise ValueError
                if header["version"] > VERSION:
                    raise TickwiseError(f"{name} was written by a later tickwise; upgrade to open it")
                arrays = {}
                for entry in archive.namelist():
                    if entry != _HEADER:
                        with archive.open(entry) as member:
                            arrays[entry.removesuffix(".npy")] = np.lib.format.read_array(member)
                            member.read()  # The CRC is checked at the member's end.
            spec = Spec(**header["plant"] | {"name": plain(header["plant"]["name"])})
            history = History(**header["history"])
            return cls(
                name,
                plain(header["learner"]),
                spec,
                dict(header["settings"]),
                header["seed"],
                history,
                arrays,
            )
        except OSError as error:
            if error.filename:
                raise TickwiseError(f"cannot read the checkpoint {name}: {error.strerror}") from None
        except (*_DAMAGE, AttributeError, SyntaxError):
            pass
        raise TickwiseError(f"{name} is not a whole tickwise checkpoint; it was left as it is")

    def fitted_to(self, spec: Spec, learner: str | None) -> Checkpoint:
        """With the live plant's name and episodes. The rest of the spec is the scale of what was learned."""
        if learner not in (None, self.learner):
            raise TickwiseError(f"{self.name} holds {self.learner}, and --learner asks for {learner}")
        if misfit := self.spec.misfit(spec):
            raise TickwiseError(f"{self.name} does not fit this plant, which has {misfit}")
        return replace(self, spec=replace(self.spec, name=spec.name, episodic=spec.episodic))

    def build(self, changes: Mapping[str, Any] | None = None) -> Learner:
        """The learner as it was saved. Only settings that leave its memory's meaning alone may change."""
        from controller.learners import check_able
        from controller.learners.settings import resolve

        kind, changes = (
            learner_class(self.learner),
            {k: v for k, v in (changes or {}).items() if k != "preset"},
        )
        settings = resolve(self.learner, kind.SETTINGS, self.settings | changes, self.spec)
        for key in changes:
            if settings[key] != self.settings.get(key) and not kind.SETTINGS[key].live:
                live = ", ".join(name for name, setting in kind.SETTINGS.items() if setting.live)
                raise UsageError(
                    f"{self.name} was learned with {key}={self.settings.get(key)}; only {live} may change"
                )
        check_able(self.learner, self.spec, settings)
        learner = kind(self.spec, settings, self.seed)
        try:
            learner.restore(self.arrays)
        except UsageError:
            raise TickwiseError(f"{self.name} does not hold the arrays of {self.learner}") from None
        return learner


def save_learner(learner: Learner, path: str | Path, history: History = History()) -> None:  # noqa: B008
    write_checkpoint(Path(path), make_header(learner, history), learner.arrays())


def load_learner(path: str | Path) -> Learner:
    return Checkpoint.read(path).build()
