"""The lines that tell the user of events in a run."""

from collections import deque
from time import perf_counter as clock
from typing import Any

from controller.runtime.loop import ControlLoop


class Notes:
    def __init__(self, loop: ControlLoop) -> None:
        self._loop = loop
        self.waiting: deque[str] = deque(maxlen=64)
        self.condition = "up"
        """Of the link."""
        self._told: set[str] = set()

    def notice_link(self) -> None:
        connection, before = self._loop.connection, self.condition
        condition = connection.session.condition(clock())
        self.condition = condition = "paused" if self._loop.paused and condition != "lost" else condition
        if condition == before:
            return
        if condition == "lost":
            self.waiting.append(
                f"the link is lost, and learning waits: {connection.link.trouble(greeted=True)}"
            )
        elif condition.startswith("fault"):
            self.waiting.append(f"waiting for the plant to clear its {condition}")
        elif before == "lost" or before.startswith("fault"):
            self.waiting.append("the plant is back")

    def notice_events(self, counts: dict[str, Any]) -> None:
        connection = self._loop.connection
        while connection.link.log:
            self.waiting.append(f"plant: {connection.link.log.popleft()}")
        if connection.last_invalid:
            self._once("invalid", f"rejected a message, and will count any more: {connection.last_invalid}")
        if (size := counts["dictionary_size"]) and size == counts["dictionary_capacity"]:
            spec = self._loop.agent.learner.spec
            if size != spec.states * spec.actions:  # With every pair in it, nothing is left out.
                self._once("full", f"the dictionary is full at {size:,} points; learning goes on with those")
        if counts["shed"]:
            self._once("shed", "some transitions are skipped, since there is no time to learn from them")
        if counts["forced_slices"]:
            self._once(
                "forced", "the ticks leave too little time to plan, so planning goes on at the cost of some"
            )
        if changes := counts["plant_changes"]:
            self._once(f"change {changes}", "the plant has changed, and the learner is adapting to it")

    def _once(self, subject: str, note: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self.waiting.append(note)
