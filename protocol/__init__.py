"""Messages, framing, session rules and links: what a controller and a plant share."""

from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec

__all__ = ["Spec", "TickwiseError", "UsageError"]
