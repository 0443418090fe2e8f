"""Findings about the link, and about the rules of a session."""

from controller.check.finding import FAIL, WARN, Finding, describe_times, judge
from controller.check.moving import Motion
from controller.check.still import Greetings
from protocol.capacity import BITS_PER_BYTE, frame_sizes, overload
from protocol.messages import Hello


def greeting(seen: Greetings) -> Finding:
    asked = len(seen.round_trips_us) + seen.unanswered
    return judge(
        "greeting",
        f"{len(seen.round_trips_us)} of {asked} answered; {describe_times(seen.round_trips_us)}".strip("; "),
        (
            seen.unasked_states,
            FAIL,
            "it sends states before RUN; a plant must stay safe and still until then",
        ),
        (not seen.round_trips_us, FAIL, "it answers OPEN only once; it must answer the owner's every time"),
        (seen.unanswered, WARN, "the link loses messages, or the plant's loop blocks for over 0.5 s"),
    )


def lease(seen: Greetings) -> Finding:
    rules = {
        "refuses a second controller": seen.refuses_a_second,
        "lets go of a silent one": seen.lease_lapses,
        "lets go on BYE": seen.lets_go_on_bye,
    }
    return judge(
        "lease",
        "; ".join(rule + ("" if held else ": NO") for rule, held in rules.items()),
        (not seen.refuses_a_second, FAIL, "an OPEN from another session must get STATUS busy"),
        (not seen.lease_lapses, FAIL, "it would outlive a dead controller; go safe after 750 ms of silence"),
        (not seen.lets_go_on_bye, FAIL, "it ignores BYE, on which it must go safe and have no owner"),
    )


def baud_share(hello: Hello, baud: int | None, motion: Motion | None) -> float | None:
    """Of the line from the plant, which is the busier one: measured if it ran, and else calculated."""
    if not baud:
        return None
    if motion and motion.bytes_a_second:
        return motion.bytes_a_second * BITS_PER_BYTE / baud
    return hello.rate_hz and hello.rate_hz * frame_sizes(hello.spec())[0] * BITS_PER_BYTE / baud


def line(hello: Hello, baud: int, share: float, motion: Motion | None) -> Finding:
    measured = bool(motion and motion.bytes_a_second)
    seen = f"states take {share:.0%} of {baud:,} baud" + ("" if measured else ", by calculation")
    if measured and share > 1.05:
        return judge("baud rate", f"{seen}, so this port ignores it")
    too_slow = overload(hello.spec(), hello.rate_hz, baud)
    return judge("baud rate", seen, (too_slow, WARN, too_slow or ""))


def frames(
    damaged: int, invalid: int, last_invalid: str, greetings: Greetings, motion: Motion | None
) -> Finding:
    steps = [sample.reading.steps for sample in motion.steps] if motion else []
    lost, whole = sum(steps) - len(steps), len(greetings.round_trips_us) + len(steps)
    noisy = (
        "bytes are changed or dropped: check the cable and its ground, try a lower baud rate, "
        "and print no text in the middle of a frame"
    )
    gaps = "the link drops messages or is too slow for the tick rate, or `tick` rises by more than one"
    return judge(
        "frames",
        f"{damaged} damaged, {invalid} not valid, {lost} states lost, {whole:,} whole",
        (invalid, FAIL, f"the plant sends what the protocol does not allow: {last_invalid}"),
        (damaged, FAIL if damaged > whole / 100 else WARN, noisy),
        (lost, FAIL if lost > whole / 100 else WARN, gaps),
    )
