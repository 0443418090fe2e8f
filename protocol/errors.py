"""The errors that users see as one line, with no traceback."""


class TickwiseError(Exception):
    """Something failed for a reason that the message states. Commands exit with `status`."""

    status = 1


class UsageError(TickwiseError, ValueError):
    """What the user asked for cannot be done as asked."""

    status = 2


class BadMessage(TickwiseError):
    """The peer sent something that is not a valid message. It is counted, and the session goes on."""


class PeerError(TickwiseError):
    """The peer cannot be worked with: it is taken, speaks another version, or has changed."""
