"""The rows of a version 1 recording, which does not describe its own."""

import functools
import operator
import struct
from typing import Any

import numpy as np

from controller.numerics.memory import Array
from controller.runtime.journal import UNANSWERED
from protocol.controller_session import NO_REWARD, NO_STATE
from protocol.spec import Spec

_COLUMNS = {
    "time": "<f8", "tick": "<u2", "steps": "<u2", "learned": "<u2", "planned": "<u2", "action": "u1",
    "chosen": "i1", "flags": "<u2", "age": "<u4", "round_trip_us": "<u4", "late_us": "<u4",
    "choose_us": "<f4", "step_us": "<f4", "cpu_us": "<f4", "reward": "<f4",
}  # fmt: skip
_NOT_CHOSEN = -1
_UNREAD = 0x100  # A last state that was not valid. The state and the reward before it stood in.


def row_type(spec: Spec) -> np.dtype[Any]:
    return np.dtype([*_COLUMNS.items(), ("state", "<f4", (spec.dimensions,))])


@functools.cache
def _words(size: int) -> struct.Struct:
    return struct.Struct(f"<{size // 4}I")


def check(row: bytes) -> bytes | None:
    """A weighted sum of the row's words. No row is all zeros, though a damaged stretch may be."""
    total = sum(map(operator.mul, _words(len(row)).unpack(row), range(1, len(row), 2)))
    return ((total * 0x9E3779B1 + 1) % 2**32).to_bytes(4, "little") if total else None


def migrate(columns: dict[str, Array]) -> dict[str, Array]:
    unanswered, unread = columns["chosen"] == _NOT_CHOSEN, columns["flags"] & _UNREAD > 0
    flags = columns["flags"] | unanswered * UNANSWERED | unread * (NO_STATE | NO_REWARD)
    return columns | {
        "flags": flags.astype(np.uint32),
        **dict.fromkeys(("command", "baseline"), np.zeros(len(flags), np.uint8)),
        "chosen": np.where(unanswered, 0, columns["chosen"]).astype(np.uint8),
        "reward": np.where(unread, np.float32(0), columns["reward"]),
    }
