"""Guarding what users have stored against a mistyped name for an output file."""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from protocol.errors import TickwiseError, UsageError


class Kind(NamedTuple):
    """Of file that a command writes."""

    name: str
    matches: Callable[[Path], bool]


def _starts(pattern: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with open(path, "rb") as file:
            return bool(re.match(rb"(\xef\xbb\xbf)?" + pattern, file.read(2048), re.DOTALL))

    return matches


def _is_checkpoint(path: Path) -> bool:
    from controller.storage.archive import is_archive

    return _starts(rb"PK\x03\x04")(path) and is_archive(path)


CHECKPOINT = Kind("a checkpoint", _is_checkpoint)
POLICY = Kind("an exported policy", _starts(rb"/\* The .*`controller[\s*]+export`"))
CURVES = Kind("a table of learning curves", _starts(rb"plant,learner,seed,kind,"))
TRIALS = Kind("a table of trials", _starts(rb"plant,learner,seed,ticks,"))
PAGE = Kind("a report", _starts(rb"<!doctype html>.*<title>tickwise: "))
IMAGE = Kind("a report's figure", _starts(rb"\x89PNG.*Matplotlib"))


def check_replaceable(path: Path, kind: Kind) -> None:
    """An output may replace an older one of its kind, unless that is write-protected: even for root."""
    if not path.exists() or (kind is not CHECKPOINT and (path.is_char_device() or path.is_fifo())):
        return  # Such as /dev/stdout.
    if not path.is_file() or (path.stat().st_size and not kind.matches(path)):
        raise TickwiseError(f"{path} exists and is not {kind.name}, so it is left alone; choose another name")
    if not (path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)):
        raise TickwiseError(f"{path} is write-protected, so it is left alone; choose another name")


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise TickwiseError(f"{path} exists already, and is never overwritten; choose another name")


def check_distinct(flags: dict[str, str | Path | None]) -> None:
    """That no two of these flags name one file, by any path."""
    seen: dict[object, str] = {}
    for flag, name in flags.items():
        if name:
            path = Path(name).resolve()
            file = (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.normcase(path)
            if (other := seen.setdefault(file, flag)) != flag:
                raise UsageError(f"{other} and {flag} both name {name}; give each a file of its own")
