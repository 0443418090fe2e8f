"""Runs the whole check, and holds its result."""

import dataclasses
import textwrap
from typing import Any

from controller.check import link_findings, motion_findings, response_findings
from controller.check.finding import FAIL, OK, SKIPPED, WARN, Finding, label, spread
from controller.check.moving import Motion, observe_motion
from controller.check.plan import FEWEST_TICKS, STAGES, Plan
from controller.check.probe import SHORT_HOLD, swing
from controller.check.still import crc_it_expects, observe_greetings
from protocol.connection import Connection
from protocol.errors import TickwiseError, UsageError
from protocol.links import Link
from protocol.messages import Hello
from protocol.text import pace

_FIGURES = (
    "spec", "rate_hz", "real_rate_hz", "ticks", "missed", "rejected", "baud_share",
    "greeting_us", "round_trip_us", "late_us",
)  # fmt: skip
_LEFT_OUT = "the real tick rate, jitter, missed ticks, actions, bounds, the watchdog and the response"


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
            head = f"{verdict.upper() if verdict in (FAIL, WARN) else verdict:9}{name:12}"
            lines.append(textwrap.fill(seen, 110, initial_indent=head, subsequent_indent=indent))
            if cause:
                lines.append(
                    textwrap.fill(f"-> {cause}", 110, initial_indent=indent, subsequent_indent=indent)
                )
        failed = ", ".join(finding.name for finding in self.findings if finding.verdict == FAIL)
        ending = "The plant passed." if self.moved else "The plant passed the checks that move nothing."
        if any(finding.seen.startswith(response_findings.UNSURE) for finding in self.findings):
            ending = "The plant passed, but the check could not tell whether it responds to its actions."
        return "\n".join([*lines, "", f"The plant failed: {failed}." if failed else ending])


def check(link: Link, plan: Plan) -> Report:
    report, connection = Report(), Connection(link)
    try:
        _examine(connection, plan, report)
    except UsageError:
        raise
    except TickwiseError as error:
        if report.findings:
            report.findings.append(Finding("session", FAIL, "it broke off", str(error)))
        else:
            cause = crc_it_expects(link) or str(error)
            report.findings.append(Finding("handshake", FAIL, "no session with the plant", cause))
    finally:
        connection.leave()
        while link.log:
            plan.say(f"plant: {link.log.popleft()}")
    return report


def _examine(connection: Connection, plan: Plan, report: Report) -> None:
    link, add = connection.link, report.findings.append
    hello = connection.greet(plan.patience, plan.say)
    spec, noise_at_start, invalid_at_start = hello.spec(), link.damaged, connection.invalid
    if plan.actions and spec.drives:
        raise UsageError(f"--action is for discrete actions, and this plant has {spec.describe_actions()}")
    if any(action >= spec.actions for action in plan.actions):
        raise UsageError(
            f"the plant's actions are 0 to {spec.actions - 1}, so --action {max(plan.actions)} is none"
        )
    add(Finding("spec", OK, _describe(hello)))
    report.figures.update(spec=spec.as_json(), rate_hz=hello.rate_hz)

    greetings, motion = observe_greetings(link, connection.session.token), None
    report.findings += link_findings.greeting(greetings), link_findings.lease(greetings)
    connection.leave()
    if plan.consent(_warning(hello, plan)):
        report.moved, motion = True, observe_motion(connection, hello, plan)
        report.findings += motion_findings.findings(hello, motion, link.baud)
        if motion.steps:
            add(response_findings.response(spec, motion, plan))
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


def _describe(hello: Hello) -> str:
    spec = hello.spec()
    kind = "episodic" if spec.episodic else "endless"
    parts = [
        f"{spec.name}: {spec.describe_actions()}, {spec.describe_states()}, {kind}, {pace(hello.rate_hz)}"
    ]
    if hello.step_us:
        parts.append(f"a step covers {hello.step_seconds:g} s")
    if any(spec.units):
        parts.append(", ".join(f"{label(spec, i)} in {unit}" for i, unit in enumerate(spec.units) if unit))
    parts += [f"{label(spec, i)} follows {label(spec, setpoint)}" for i, setpoint in spec.follows]
    parts += [f"{label(spec, i)} is limited to [{low:.6g}, {high:.6g}]" for i, low, high in spec.limits]
    return "; ".join(parts)


def _warning(hello: Hello, plan: Plan) -> str:
    spec, seconds = hello.spec(), max(plan.seconds, FEWEST_TICKS * hello.period)
    further = sum(plan.seconds_of(stage, hello.period) for stage in STAGES)
    what, harder = f"actions {', '.join(map(str, plan.actions or range(spec.actions)))}", ""
    if spec.drives:
        what = f"pulses that span {swing(plan.strength, 0):.0%} of each drive's range"
        harder = f" and up to {plan.strength:.0%} of the range"
    return (
        f"The rest of the check MOVES THE PLANT. It resets it, and for about {seconds:.3g} s sends {what}, "
        f"each for up to {SHORT_HOLD} ticks. It then leaves one action held, to see the watchdog fire. "
        f"If the state shows no response, it goes on for up to {further:.3g} s, with longer holds{harder}."
    )


def _motion_figures(motion: Motion) -> dict[str, Any]:
    return {
        "real_rate_hz": motion_findings.real_rate(motion),
        "ticks": len(motion.steps),
        "missed": motion_findings.missed(motion),
        "round_trip_us": spread(motion_findings.round_trips(motion)),
        "late_us": spread(motion_findings.lateness(motion)),
    }
