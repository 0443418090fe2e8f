"""Timing budgets in a test suite."""

import json
import shlex
import subprocess
import sys

from controller.metrics.budget import Budget, verdict_table
from controller.metrics.summary import Summary


def measure(command: str | list[str], timeout: float = 300) -> Summary:
    """The summary of `controller COMMAND`, such as "demo mountain-car --steps 2000".

    It runs in its own processes, so that the test runner's threads and garbage are not measured.
    """
    words = shlex.split(command) if isinstance(command, str) else command
    quiet = ["--telemetry", "off", "--no-save"] if words[0] in ("run", "demo") else []
    line = [sys.executable, "-m", "controller", words[0], *quiet, *words[1:], "--json"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=timeout, check=False)
    if done.returncode:
        raise AssertionError(f"controller {shlex.join(words)} failed:\n{done.stderr}")
    return json.loads(done.stdout)  # type: ignore[no-any-return]


def assert_budgets(summary: Summary, budget: str, *more: str) -> None:
    """Fail, with a table of limit against measured, unless every budget holds."""
    __tracebackhide__ = True
    verdicts = [Budget.parse(text).judge(summary) for text in (budget, *more)]
    if not all(verdict.held for verdict in verdicts):
        raise AssertionError(f"a timing budget is broken\n{verdict_table(verdicts, summary)}")
