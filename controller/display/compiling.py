"""The wait for the compiler, on standard error."""

import sys

from protocol.command_line import say

_WHAT = "compiling the learner, which is done once"
_BAR, _PLAIN_LINES = 20, 4


class CompileProgress:
    """A bar on a terminal, unless another bar may be there, and else a few plain lines."""

    def __init__(self, alone: bool = True) -> None:
        self._shown, self._alone = -1, alone

    def __call__(self, share: float) -> None:
        on_terminal = self._alone and sys.stderr.isatty() and sys.stderr is sys.__stderr__
        marks = int(share * (_BAR if on_terminal else _PLAIN_LINES))
        if marks != self._shown and on_terminal:
            line = f"\r{_WHAT} [{'#' * marks:<{_BAR}}] {share:4.0%}"
            print(line, end="\n" * (share == 1), file=sys.stderr, flush=True)
        elif marks != self._shown:
            say(f"{_WHAT}: {share:.0%}")
        self._shown = marks
