"""This user's runs on this machine. Only the user can read the entries, and the keys beside them."""

import contextlib
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from controller.storage.folders import state_folder

_PROBE_SECONDS = 0.2


class Entry(NamedTuple):
    id: str
    address: str
    key: str
    """The path of the key file that it admits."""
    pid: int
    plant: str
    link: str
    telemetry: str | None


def _folder() -> Path:
    return state_folder() / "live" / socket.gethostname()  # Machines may share a home.


def own_key_path(run_id: str) -> Path:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return _folder() / f"{run_id}.key"


def remove(run_id: str) -> None:
    for suffix in (".json", ".key"):
        with contextlib.suppress(OSError):
            (_folder() / f"{run_id}{suffix}").unlink()


def add(entry: Entry) -> None:
    """For a run that listens already."""
    path = own_key_path(entry.id).with_suffix(".json")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(entry._asdict(), file)


def live_runs() -> list[Entry]:
    """The entries of runs that were killed are cleared away."""
    entries = []
    for path in sorted(_folder().glob("*.json")):
        try:
            entry = Entry(**json.loads(path.read_bytes()))
            where = urlsplit(entry.address)
            socket.create_connection((where.hostname, where.port or 0), _PROBE_SECONDS).close()
            entries.append(entry)
        except ConnectionRefusedError:
            remove(path.stem)
        except (OSError, ValueError, TypeError):  # It is being written or removed.
            continue
    return entries
