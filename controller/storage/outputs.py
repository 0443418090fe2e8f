"""Guarding what users have stored against a mistyped name for an output file."""

import os
from pathlib import Path

from protocol.errors import TickwiseError

RECORDING_MAGIC = b"tickwise recording\n\0"
_ZIP_MAGIC = b"PK\3\4"


def refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise TickwiseError(f"{path} exists already, and is never overwritten; choose another name")


def refuse_to_destroy(path: Path) -> None:
    """For an output that may replace an older one of its kind, but never a run."""
    if path.is_file():
        with open(path, "rb") as file:
            if file.read(len(RECORDING_MAGIC)).startswith((RECORDING_MAGIC, _ZIP_MAGIC)):
                raise TickwiseError(f"{path} looks like a checkpoint or a recording; choose another name")
