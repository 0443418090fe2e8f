"""Findings about a plant that has run.

A busy computer makes a sound plant look slow now and then, so timing fails only if it is bad throughout.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from controller.check.finding import FAIL, SKIPPED, WARN, Finding, describe_times, judge, label, quantile
from controller.check.moving import LONGEST_WATCHDOG, Motion
from protocol.capacity import overload
from protocol.controller_session import SILENCE
from protocol.messages import Hello
from protocol.spec import Spec


def findings(hello: Hello, motion: Motion, baud: int | None) -> Iterator[Finding]:
    yield _running(motion)
    if not motion.steps:
        return
    if hello.period:
        yield _rate(hello, motion)
        yield _jitter(hello, motion)
    yield _round_trip(hello, motion, baud)
    yield _actions(hello.spec(), motion)
    yield _states(hello.spec(), motion)
    if hello.limits:
        yield _limits(hello.spec(), motion)
    yield _rewards(hello.spec(), motion)
    yield _watchdog(hello, motion)
    if motion.repeats is not None:
        seen = "a state that awaits its answer " + ("comes again" if motion.repeats else "comes only once")
        cause = "one lost message would stop the run for good; repeat it every 100 ms"
        yield judge("repeats", seen, (not motion.repeats, FAIL, cause))


def _running(motion: Motion) -> Finding:
    stuck = motion.stuck or ""
    restarted = "it forgot the session: does a motor's current reset the board? Give the motor its own supply"
    return judge(
        "running",
        f"{len(motion.steps):,} ticks, {motion.restarts} restarts" + (stuck and f", then no state ({stuck})"),
        (stuck.startswith("fault"), FAIL, "the plant has latched a fault, which only it can clear"),
        (stuck == "resetting", FAIL, "its reset does not finish; if it is just slow, raise --wait"),
        (stuck == "lost", FAIL, "it fell silent: it has crashed, lost power or blocks in a callback"),
        (stuck, FAIL, "it sends no new valid state; does `tick` rise, and does it take our answers?"),
        (
            motion.restarts and motion.longest_pause > SILENCE,
            WARN,
            "this computer stalled, and lost the lease",
        ),
        (motion.restarts, FAIL, restarted),
        (
            not motion.steps,
            FAIL,
            "no episode takes a step: its states are not valid, or all have the first flag",
        ),
    )


def _intervals(motion: Motion) -> list[tuple[int, float]]:
    """The ticks and seconds between states, but for each episode's first, which our answer starts."""
    pairs = itertools.pairwise(motion.samples)
    return [(b.reading.steps, b.at - a.at) for a, b in pairs if a.reading.steps and b.reading.steps]


def real_rate(motion: Motion) -> float | None:
    intervals = _intervals(motion)
    return sum(n for n, _ in intervals) / sum(t for _, t in intervals) if intervals else None


def _best_rate(motion: Motion) -> float:
    """The rate in the better stretches, each long enough to span a USB adapter's batches."""
    rates, ticks, seconds = [], 0, 0.0
    for n, t in _intervals(motion):
        ticks, seconds = ticks + n, seconds + t
        if seconds >= 0.1:
            rates.append(ticks / seconds)
            ticks, seconds = 0, 0.0
    return quantile(rates, 0.9)


def _rate(hello: Hello, motion: Motion) -> Finding:
    if (rate := real_rate(motion)) is None:
        return Finding("tick rate", SKIPPED, "its episodes are too short to time")
    ratio, best = rate * hello.period, max(_best_rate(motion), rate) * hello.period
    blocked = quantile(lateness(motion), 0.5) > hello.period_us / 2
    clock = "its clock is wrong: check the CPU's frequency, and that it counts microseconds"
    return judge(
        "tick rate",
        f"{rate:,.1f} Hz, and it states {hello.rate_hz:g} Hz",
        (
            best < 0.7 and blocked,
            FAIL,
            "a tick's work takes longer than a tick; shorten it, or lower the rate",
        ),
        (best < 0.7 or ratio > 1.3, FAIL, clock),
        (
            abs(ratio - 1) > 0.05,
            WARN,
            "it stalls now and then, or its clock is off; an emulator may lack CPU",
        ),
    )


def lateness(motion: Motion) -> list[float]:
    return [sample.reading.late_us for sample in motion.steps]


def _jitter(hello: Hello, motion: Motion) -> Finding:
    late, gaps = lateness(motion), [t / n for n, t in _intervals(motion)]
    batches = "states arrive in batches, as from a USB adapter's latency timer; see docs/microcontroller.md"
    return judge(
        "jitter",
        f"ticks run late by {describe_times(late)}",
        (quantile(late, 0.99) > hello.period_us / 2, WARN, "something holds up its loop, such as a delay()"),
        (gaps and quantile(gaps, 0.4) < hello.period / 4, WARN, batches),
    )


def round_trips(motion: Motion) -> list[float]:
    return [sample.reading.round_trip_us for sample in motion.steps if sample.reading.round_trip_us]


def missed(motion: Motion) -> int:
    return sum(sample.reading.age > 1 for sample in motion.steps)


def _round_trip(hello: Hello, motion: Motion, baud: int | None) -> Finding:
    times, share = round_trips(motion), missed(motion) / len(motion.steps)
    usual = quantile(times, 0.5) / 1e6
    if usual > hello.period / 2 > 0:
        cause = overload(hello.spec(), hello.rate_hz, baud) or (
            "the link is too slow: on hardware an answer must land within half a tick. Lower the tick rate "
            f"to {0.4 / usual:.3g} Hz, or raise the baud rate and cut a USB adapter's latency"
        )
    elif share > 0.5:
        cause = "answers come in time, but the plant applies them a tick late; actuate as each one arrives"
    else:
        cause = "answers are late now and then: a busy computer, or a link that loses messages"
    return judge(
        "round trip",
        f"{describe_times(times) or 'none reported'}; {share:.1%} of ticks missed",
        (share > 0.5, FAIL, cause),
        (share > 0.01, WARN, cause),
        (not times, WARN, "the plant never fills in round_trip_us"),
    )


def _same(spec: Spec, ours: Any, theirs: Any) -> bool:
    """A drive may be reported as its PWM rounds it."""
    if not spec.drives or ours is None:
        return bool(ours == theirs)
    rows = zip(ours, theirs, spec.drives, strict=True)
    return all(abs(a - b) <= 0.01 * (high - low) for a, b, (low, high) in rows)


def _actions(spec: Spec, motion: Motion) -> Finding:
    steps = motion.steps
    known = [s for s in steps if s.answered is not None]
    other = [s for s in known if not _same(spec, s.answered, s.reading.action)]
    changes = [s for s in known if s.answered_before not in (None, s.answered)]
    # An override may also keep the last action, but would go on doing so after the change.
    stale = len(other) >= 3 and all(
        s.answered_before is None or _same(spec, s.answered_before, s.reading.action) for s in other
    )
    return judge(
        "actions",
        f"{len(known) - len(other):,} of {len(steps):,} ticks report the action that they name",
        (len(known) < len(steps) / 2, FAIL, "`age` names ticks that had no answer; on time, it is 1"),
        (stale and len(other) > 0.8 * len(changes), FAIL, "each action drives a tick later than `age` says"),
        (other, WARN, "the plant applied other actions, which is right if it overrides them for safety"),
    )


def _states(spec: Spec, motion: Motion) -> Finding:
    columns = list(zip(*(sample.reading.state for sample in motion.samples), strict=True))
    ranges = [(min(column), max(column)) for column in columns]
    beyond = [
        max(low - ranges[i][0], ranges[i][1] - high) / (high - low)
        if i not in spec.wraps and math.isfinite(high - low)
        else 0.0
        for i, (low, high) in enumerate(zip(spec.low, spec.high, strict=True))
    ] or [0.0]
    worst = f"{label(spec, beyond.index(max(beyond)))} leaves its bounds by {max(beyond):.0%} of their range"
    setpoints = dict(spec.follows).values()
    flat = ", ".join(
        label(spec, i) for i, (low, high) in enumerate(ranges) if low == high and i not in setpoints
    )
    return judge(
        "states",
        "seen in " + " x ".join(f"[{low:.4g}, {high:.4g}]" for low, high in ranges),
        (max(beyond) > 0.25, FAIL, f"{worst}: check its units, the order of the dimensions and the bounds"),
        (max(beyond) > 0.01, WARN, f"{worst}; widen them if that is usual"),
        (flat, WARN, f"{flat} never changed: is its sensor connected?"),
    )


def _limits(spec: Spec, motion: Motion) -> Finding:
    states = [sample.reading.state for sample in motion.samples]
    crossed = [label(spec, i) for i, low, high in spec.limits if any(not low <= s[i] <= high for s in states)]
    return judge(
        "limits",
        f"{motion.retreats} episodes were given up to keep clear of them",
        (crossed, WARN, f"{', '.join(crossed)} went past a limit; does the reset leave it inside?"),
        (motion.cornered is not None, WARN, "the check stopped early, since a reset left it near a limit"),
    )


def _rewards(spec: Spec, motion: Motion) -> Finding:
    rewards = [sample.reading.reward for sample in motion.steps]
    low, high = spec.reward_range or (min(rewards), max(rewards))
    outside = max(low - min(rewards), max(rewards) - high) > 0.01 * (high - low)
    cause = f"it states a range of {low:g} to {high:g}, by which learners scale their values; widen it"
    return judge("rewards", f"seen from {min(rewards):.4g} to {max(rewards):.4g}", (outside, WARN, cause))


def _watchdog(hello: Hello, motion: Motion) -> Finding:
    cause = "it would hold the last action while a controller hangs; go safe and send flags 12"
    if not hello.period:
        return Finding("watchdog", SKIPPED, "lockstep has none")
    if hello.watchdog_ticks <= 0:
        return Finding("watchdog", FAIL, "it states that it has none", cause)
    if (seconds := hello.watchdog_ticks * hello.period) > LONGEST_WATCHDOG:
        return Finding("watchdog", WARN, f"not tried, since it states {seconds:g} s", "is that long safe?")
    if motion.watchdog_after is None:
        return Finding("watchdog", WARN, "not seen", "each episode ended first, or the states stopped")
    did = "fired after" if motion.watchdog_fired else "had not fired after"
    seen = f"{did} {motion.watchdog_after - 1} unanswered ticks, and it states {hello.watchdog_ticks}"
    return judge("watchdog", seen, (not motion.watchdog_fired, FAIL, cause))
