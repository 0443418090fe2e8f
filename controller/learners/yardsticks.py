"""What a learner is compared with: the user's own baseline, and chance. Neither learns."""

import random
from collections.abc import Sequence
from typing import Any, Self

from controller.learners.base import BASE_SETTINGS, Learner, Memory, Nothing
from controller.numerics.memory import Reserve
from protocol.errors import UsageError
from protocol.spec import Spec


class Yardstick(Learner):
    learns = False
    SETTINGS = {"memory_limit_mb": BASE_SETTINGS["memory_limit_mb"]}

    def build(self, reserve: Reserve) -> Memory:
        return Memory(*[Nothing()] * len(Memory._fields))

    def act(self, state: Any, in_flight: Sequence[Any] = ()) -> Any:
        return self.choose(in_flight, True)

    def greedy(self, state: Any, in_flight: Sequence[Any] = ()) -> Any:
        return self.act(state)

    def step(self, state: Any, reward: float, terminated: bool = False, truncated: bool = False) -> Any:
        return self.act(state)

    def choose(self, in_flight: Sequence[Any], explore: bool, baseline: Any = None) -> Any:
        raise NotImplementedError

    def learn(self, *transition: Any, **named: Any) -> None:
        pass

    def plan(self, slices: int) -> None:
        pass

    def end_episode(self) -> None:
        pass


class BaselineAlone(Yardstick):
    name = "baseline"
    takes_baseline = True

    @property
    def baseline_drives(self) -> bool:
        return True

    def choose(self, in_flight: Sequence[Any], explore: bool, baseline: Any = None) -> Any:
        if baseline is None:
            raise UsageError("this learner only passes on the actions of --baseline")
        return baseline


class RandomPolicy(Yardstick):
    """Every action, or every value of each drive, is as likely as any other at each tick."""

    name = "random"

    def build(self, reserve: Reserve) -> Memory:
        self._chance = random.Random(f"random {self.seed}")
        return super().build(reserve)

    def __deepcopy__(self, memo: object) -> Self:
        twin = super().__deepcopy__(memo)
        twin._chance.setstate(self._chance.getstate())
        return twin

    def choose(self, in_flight: Sequence[Any], explore: bool, baseline: Any = None) -> Any:
        return random_action(self.spec, self._chance)


def random_action(spec: Spec, chance: random.Random) -> Any:
    return tuple(chance.uniform(*span) for span in spec.drives) or chance.randrange(spec.actions)
