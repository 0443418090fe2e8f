"""Where a run saves, and its sole claim to that file."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from controller.storage.folders import state_folder
from protocol.errors import TickwiseError

_LOCK_WAIT = 0.2  # Outlasts another controller that only looks whether a lock is stale.


def runs_folder() -> Path:
    return state_folder() / "runs"


def new_save_path(plant_name: str, folder: Path) -> Path:
    stem = re.sub(r"[^A-Za-z0-9]+", "-", plant_name).strip("-") or "plant"
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{stem}-{secrets.token_hex(2)}.ckpt"


def draft_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.{os.getpid()}.draft")


@contextlib.contextmanager
def claim(path: Path, wait: float = _LOCK_WAIT) -> Iterator[None]:
    """The system drops the claim when this process ends, however it ends. Drafts that a kill left go."""
    path = path.resolve()
    lock = filelock.FileLock(lock_path := path.with_name(f".{path.name}.lock"), timeout=wait)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TickwiseError(f"another controller is using the checkpoint {path}") from None
    except OSError as error:
        raise TickwiseError(f"cannot save to {path}: {error.strerror}") from None
    try:
        _clear_drafts(path)
        yield
    finally:
        with contextlib.suppress(OSError):
            _clear_drafts(path)  # A worker that died may have left one.
            lock_path.unlink()
        lock.release()


def _clear_drafts(path: Path) -> None:
    for draft in path.parent.glob("*.draft"):
        if re.fullmatch(re.escape(path.name) + r"\.\d+\.draft", draft.name):
            draft.unlink(missing_ok=True)


def clear_stale(folder: Path) -> None:
    """The locks and drafts of killed runs, in a folder whose files are never claimed a second time."""
    for lock in folder.glob(".*.ckpt.lock"):
        with contextlib.suppress(TickwiseError, OSError), claim(folder / lock.stem[1:], wait=0):
            pass
