"""The one command that is on its way from the worker to the loop, in shared memory."""

import ctypes
import time
from time import perf_counter as clock

from controller.runtime.commands.command import Command, Verb

SHELF_LIFE = 1.0
"""A loop that stalls for longer drops the command, so that no plant starts long after it was asked to."""
_GRACE, _POLL = 0.5, 0.001


class Mailbox(ctypes.Structure):
    """The loop writes `taken` and `obeyed`, and the worker the rest."""

    _fields_ = [
        *((name, ctypes.c_int64) for name in ("posted", "taken", "obeyed", "verb", "dimension")),
        *((name, ctypes.c_double) for name in ("value", "expires")),
    ]

    def deliver(self, command: Command) -> bool:
        """Returns whether the loop has obeyed it."""
        self.verb, self.dimension, self.value = command
        self.expires = clock() + SHELF_LIFE
        self.posted += 1
        while self.obeyed != self.posted and clock() < self.expires + _GRACE:
            time.sleep(_POLL)
        return bool(self.obeyed == self.posted)

    def take(self) -> Command | None:
        """Call it when `posted` differs from `taken`, and set `obeyed` to `taken` once that is so."""
        self.taken = self.posted
        return Command(Verb(self.verb), self.dimension, self.value) if clock() < self.expires else None
