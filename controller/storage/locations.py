"""Where a run saves, and its sole claim to that file."""

import contextlib
import glob
import os
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from protocol.errors import TickwiseError


def runs_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "tickwise" / "runs"


def new_save_path(plant_name: str, folder: Path) -> Path:
    stem = re.sub(r"[^A-Za-z0-9]+", "-", plant_name).strip("-") or "plant"
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{stem}-{secrets.token_hex(2)}.ckpt"


@contextlib.contextmanager
def claim(path: Path) -> Iterator[None]:
    """The system drops the claim when this process ends, however it ends."""
    path = path.resolve()
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TickwiseError(f"another controller is using the checkpoint {path}") from None
    except OSError as error:
        raise TickwiseError(f"cannot save to {path}: {error.strerror}") from None
    try:
        for draft in path.parent.glob(f"{glob.escape(path.name)}.[0-9]*.draft"):  # Left by a kill.
            draft.unlink(missing_ok=True)
        yield
    finally:
        lock.release()
