"""The tutorial's commands, as they are written but with one episode each, on the emulated Uno."""

import contextlib
import os
import re
import shlex
import signal
from pathlib import Path

from tests.firmware_stub.c_plant import need_board
from tests.firmware_stub.test_boards import check, firmware_stub
from tests.helpers import Background, inline

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
WHOLE = bool(os.environ.get("WHOLE_TUTORIAL"))
"""Set it to run every episode."""


def commands(port):
    """Each one's words, and whether it is left running."""
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        line = line if WHOLE else re.sub(r"--episodes \d+", "--episodes 1", line)
        words = shlex.split(line.replace("/tmp/uno", str(port)).removeprefix("python -m "), comments=True)
        yield words + ["--telemetry", "off"] * (words[1] == "run"), "Leave it running" in line


def test_the_day_in_the_lab(tmp_path, monkeypatch):
    need_board("uno")
    need_board("sketch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    Path("goal.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    printed, steered = {}, None
    with contextlib.ExitStack() as stack:
        for (program, *words), stays in commands(tmp_path / "port"):
            if steered and words[0] != "send":
                assert "saved to" in steered.finish(send=signal.SIGINT)
                steered = None
            if stays:
                started = stack.enter_context(Background(program, *words))
                started.wait_for("listens" if program == "firmware_stub" else "ticks, missed")
                steered = started if program == "controller" else None
            elif words[0] == "check":
                check(tmp_path / "port", *words[1:])
            elif program == "controller":
                printed[words[0]] = inline(*words).stdout
            else:
                assert (done := firmware_stub(*words)).returncode == 0, done.stderr
                printed[words[0]] = done.stdout
    assert all(label in Path("report/index.html").read_text() for label in ("pid", "learning", "learned"))
    assert "against the learner's" in " ".join(printed["export"].split())
    assert printed["uno"].startswith("truncated after 200 steps")
