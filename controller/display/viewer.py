"""From telemetry's messages to the picture that the monitor draws."""

import time
from collections import deque
from typing import Any

from controller.display.lines import progress_line
from controller.display.plots import SAMPLES
from controller.display.progress import Progress
from protocol.spec import Spec
from protocol.text import plain

_STALE = 3.0
_LARGEST = 1e39


class Viewer:
    """Something else may be publishing at the address, so what cannot be drawn is passed over."""

    def __init__(self, progress: Progress) -> None:
        self.view: dict[str, Any] = {}
        self._progress, self._heard_at, self._prompt = progress, time.monotonic(), ""
        self._samples: deque[dict[str, float]] = deque(maxlen=SAMPLES)

    def hear(self, topic: str, content: dict[str, Any]) -> None:
        self._heard_at = time.monotonic()
        if topic == "log":
            self._progress.say([plain(str(content.get("text")))])
        elif topic == "signals":
            sample = {name: x for name, x in content.items() if type(x) in (int, float) and abs(x) < _LARGEST}
            self._samples.extend([sample] * ("timestamp" in sample))
        elif (topic == "snapshot" or (topic == "status" and self.view)) and _drawable(self.view | content):
            if content.get("link") != "closed" == self.view.get("link"):  # Another run has begun.
                self._samples.clear()
            self._show(content)

    def hear_nothing(self) -> None:
        if self.view and self.view["link"] != "closed" and time.monotonic() - self._heard_at > _STALE:
            self._heard_at = time.monotonic()
            self._show({"link": "unknown: the controller is silent"})

    def prompt(self, text: str) -> None:
        """The picture's last line."""
        before, self._prompt = self._prompt, text
        if text != before and self.view:
            self._show({})

    def _show(self, news: dict[str, Any]) -> None:
        self.view = self.view | news
        self._progress.show(self.view | {"samples": list(self._samples), "prompt": self._prompt})


def _drawable(view: dict[str, Any]) -> bool:
    try:
        return bool(progress_line(view) and Spec.from_json(view["plant"]))
    except (KeyError, TypeError, ValueError):
        return False
