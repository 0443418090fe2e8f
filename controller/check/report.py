"""Runs the whole check, and holds its result."""

import dataclasses
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from controller.check import link_findings, motion_findings
from controller.check.finding import FAIL, OK, SKIPPED, WARN, Finding, spread
from controller.check.moving import HOLD_TICKS, Motion, observe_motion
from controller.check.still import observe_greetings
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.links import Link
from protocol.messages import Hello

_FIGURES = (
    "spec", "rate_hz", "real_rate_hz", "ticks", "missed", "rejected", "baud_share",
    "greeting_us", "round_trip_us", "late_us",
)  # fmt: skip
_LEFT_OUT = "the real tick rate, jitter, missed ticks, actions, bounds and the watchdog"


@dataclasses.dataclass
class Report:
    findings: list[Finding] = dataclasses.field(default_factory=list)
    figures: dict[str, Any] = dataclasses.field(default_factory=lambda: dict.fromkeys(_FIGURES))
    moved: bool = False

    @property
    def passed(self) -> bool:
        return all(finding.verdict != FAIL for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        checks = [finding._asdict() for finding in self.findings]
        return {"passed": self.passed, "moved": self.moved, **self.figures, "checks": checks}

    def as_text(self) -> str:
        lines, indent = [], " " * 21
        for name, verdict, seen, cause in self.findings:
            label = f"{verdict.upper() if verdict in (FAIL, WARN) else verdict:9}{name:12}"
            lines.append(textwrap.fill(seen, 110, initial_indent=label, subsequent_indent=indent))
            if cause:
                lines.append(
                    textwrap.fill(f"-> {cause}", 110, initial_indent=indent, subsequent_indent=indent)
                )
        failed = ", ".join(finding.name for finding in self.findings if finding.verdict == FAIL)
        ending = "The plant passed." if self.moved else "The plant passed the checks that move nothing."
        return "\n".join([*lines, "", f"The plant failed: {failed}." if failed else ending])


@dataclasses.dataclass(frozen=True)
class Plan:
    consent: Callable[[str], bool]
    """Is told what would move, and returns whether it may."""
    actions: Sequence[int] = ()
    """Those that may be sent; all if empty."""
    seconds: float = 3.0
    patience: float = 10.0
    say: Callable[[str], None] = lambda _: None


def check(link: Link, plan: Plan) -> Report:
    report, connection = Report(), Connection(link)
    try:
        _examine(connection, plan, report)
    except UsageError:
        raise
    except TickwiseError as error:
        report.findings.append(Finding("handshake", FAIL, "no session with the plant", str(error)))
    finally:
        connection.leave()
        while link.log:
            plan.say(f"plant: {link.log.popleft()}")
    return report


def _examine(connection: Connection, plan: Plan, report: Report) -> None:
    link, add = connection.link, report.findings.append
    hello = connection.greet(plan.patience, plan.say)
    spec, noise_at_start, invalid_at_start = hello.spec(), link.damaged, connection.invalid
    if any(action >= spec.actions for action in plan.actions):
        raise UsageError(
            f"the plant's actions are 0 to {spec.actions - 1}, so --action {max(plan.actions)} is none"
        )
    pace = f"{hello.rate_hz:g} Hz" if hello.period else "lockstep"
    kind = "episodic" if spec.episodic else "endless"
    add(Finding("spec", OK, f"{spec.name}: {spec.actions} actions, {spec.describe_states()}, {kind}, {pace}"))
    report.figures.update(spec=dataclasses.asdict(spec), rate_hz=hello.rate_hz)

    greetings, motion = observe_greetings(link, connection.session.token), None
    report.findings += link_findings.greeting(greetings), link_findings.lease(greetings)
    connection.leave()
    actions = plan.actions or range(spec.actions)
    if plan.consent(_warning(hello, actions, plan.seconds)):
        hello, report.moved = connection.greet(plan.patience, plan.say), True
        motion = observe_motion(connection, actions, plan.seconds, plan.patience)
        connection.leave()
        report.findings += motion_findings.findings(hello, motion, link.baud)
        report.figures.update(_motion_figures(motion))

    damaged, invalid = link.damaged - noise_at_start, connection.invalid - invalid_at_start
    share = link_findings.baud_share(hello, link.baud, motion)
    if link.baud and share:
        add(link_findings.line(hello, link.baud, share, motion))
    add(link_findings.frames(damaged, invalid, connection.last_invalid, greetings, motion))
    if not motion:
        add(
            Finding(
                "motion", SKIPPED, _LEFT_OUT, "these need the plant to move; when that is safe, add --move"
            )
        )
    report.figures.update(
        rejected=damaged + invalid, baud_share=share, greeting_us=spread(greetings.round_trips_us)
    )


def _warning(hello: Hello, actions: Sequence[int], seconds: float) -> str:
    seconds = max(seconds, 2 * HOLD_TICKS * hello.period)
    return (
        f"The rest of the check MOVES THE PLANT. It resets it, and for about {seconds:g} s sends "
        f"actions {', '.join(map(str, actions))} in turn, each for {HOLD_TICKS} ticks. "
        "It then leaves one action held, to see the watchdog fire."
    )


def _motion_figures(motion: Motion) -> dict[str, Any]:
    return {
        "real_rate_hz": motion_findings.real_rate(motion),
        "ticks": len(motion.steps),
        "missed": motion_findings.missed(motion),
        "round_trip_us": spread(motion_findings.round_trips(motion)),
        "late_us": spread(motion_findings.lateness(motion)),
    }
