"""How fast a plant can tick on a serial line."""

from protocol.framing import OVERHEAD
from protocol.messages import Action, State, encode
from protocol.spec import Spec

BITS_PER_BYTE = 10


def frame_sizes(spec: Spec) -> tuple[int, int]:
    """The usual bytes on the wire of a state, and of an action."""
    state = spec.states - 1 if spec.discrete else (0.5,) * spec.dimensions
    token, tick, action = 2**32 - 1, 2**16 - 1, spec.idle_action
    messages = State(token, tick, state, 0.5, action, 1, 0, 1000, 0), Action(token, tick, action)
    return len(encode(messages[0])) + OVERHEAD, len(encode(messages[1])) + OVERHEAD


def highest_rates(spec: Spec, baud: int) -> tuple[float, float]:
    """The tick rate at which an answer still fits in its tick, and that at which states fill the line."""
    state, action = frame_sizes(spec)
    return baud / BITS_PER_BYTE / (state + action), baud / BITS_PER_BYTE / state


def overload(spec: Spec, rate_hz: float | None, baud: int | None) -> str | None:
    """What to tell the user, if the line is too slow for the tick rate."""
    if not (rate_hz and baud) or rate_hz <= (rates := highest_rates(spec, baud))[0]:
        return None
    effect = "states will be lost" if rate_hz > rates[1] else "actions will land late"
    needed = rate_hz * sum(frame_sizes(spec)) * BITS_PER_BYTE
    return (
        f"{rate_hz:g} Hz needs {needed:,.0f} baud, so at {baud:,} {effect}; {int(rates[0])} Hz fits "
        "(half that on hardware; native USB and ptys ignore the baud rate)"
    )
