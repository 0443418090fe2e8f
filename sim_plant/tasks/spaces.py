"""Gymnasium's spaces as a plant's states and actions."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from protocol.errors import UsageError
from protocol.spec import MAX_ACTIONS, MAX_DIMENSIONS, MAX_DRIVES, MAX_STATES

_UNBOUNDED = 1e30  # Some environments write float32's largest number for infinity.
_COUNTED = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _leaves(space: Any, value: Any = None) -> Iterator[tuple[Any, Any]]:
    """The parts of nested Tuples and Dicts, in the order in which they flatten, each with its value."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        yield space, value
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from _leaves(part, None if value is None else value[key])


def _choices(leaf: Any) -> list[range]:
    """The values that each number of a counted space takes."""
    if isinstance(leaf, spaces.MultiBinary):
        return [range(2)] * math.prod(leaf.shape)
    sizes = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
    return [range(first, first + n) for first, n in zip(np.ravel(leaf.start).tolist(), sizes, strict=True)]


def _ranges(box: Any) -> list[tuple[float, float]]:
    pairs = zip(np.ravel(box.low).tolist(), np.ravel(box.high).tolist(), strict=True)
    return [(-math.inf if a <= -_UNBOUNDED else a, math.inf if b >= _UNBOUNDED else b) for a, b in pairs]


def _check_flattens(space: Any, name: str, role: str) -> None:
    if not (isinstance(space, spaces.Space) and space.is_np_flattenable):
        raise UsageError(
            f"{name} has the {role} space {space}; the limit is a Gymnasium space that flattens "
            "to a fixed count of numbers"
        )


class States:
    """Either a `count` of states, where the whole space is discrete, or `low` and `high`."""

    def __init__(self, space: Any, name: str, bounds: dict[int, tuple[float, float]]) -> None:
        _check_flattens(space, name, "observation")
        self._space, self.count = space, 0
        self.low: tuple[float, ...] = ()
        self.high: tuple[float, ...] = ()
        leaves = [leaf for leaf, _ in _leaves(space)]
        if all(isinstance(leaf, _COUNTED) for leaf in leaves):
            self._choices = [choice for leaf in leaves for choice in _choices(leaf)]
            if (count := math.prod(map(len, self._choices))) <= MAX_STATES:
                if bounds:
                    raise UsageError(f"--bounds is for continuous states, and those of {name} are discrete")
                self.count = count
                return
        if (size := spaces.flatdim(space)) > MAX_DIMENSIONS:
            raise UsageError(
                f"the state of {name} has {size:,} numbers, and the limit is {MAX_DIMENSIONS} "
                f"(or {MAX_STATES:,} discrete states)"
            )
        # A dimension that never changes keeps its place, so that the others keep their numbers.
        ranges = [
            (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(high), 1))
            for low, high in _ranges(spaces.flatten_space(space))
        ]
        for index, pair in bounds.items():
            if index >= size:
                raise UsageError(f"--bounds names dimension {index}, and {name} has {size}, counted from 0")
            ranges[index] = pair
        self.low, self.high = tuple(low for low, _ in ranges), tuple(high for _, high in ranges)

    def state(self, observation: Any) -> Any:
        if not self.count:
            is_box = isinstance(self._space, spaces.Box)  # It is not cast, so that a NaN stays one.
            return np.ravel(observation if is_box else spaces.flatten(self._space, observation)).tolist()  # type: ignore[arg-type]
        values = [x for _, part in _leaves(self._space, observation) for x in np.ravel(part).tolist()]
        index = 0
        for value, choice in zip(values, self._choices, strict=True):
            index = index * len(choice) + value - choice.start
        return index


class Actions:
    """Either a `count` of actions, or the ranges of `drives`."""

    def __init__(self, space: Any, name: str, levels: int | None) -> None:
        _check_flattens(space, name, "action")
        self._space, self._leaves = space, [leaf for leaf, _ in _leaves(space)]
        self.count = 0
        self.drives: list[tuple[float, float]] = []
        boxes = [leaf for leaf in self._leaves if not isinstance(leaf, _COUNTED)]
        if not all(isinstance(leaf, spaces.Box) for leaf in boxes):
            raise UsageError(
                f"{name} has the action space {space}; the limit is Box, Discrete, MultiDiscrete and "
                "MultiBinary, and Tuples and Dicts of them"
            )
        self._ranges = [pair for box in boxes for pair in _ranges(box)]
        if not np.isfinite(self._ranges).all():
            raise UsageError(f"the action of {name} has no bounds, and a drive needs a finite range")
        if levels and not boxes:
            raise UsageError(f"--levels splits a continuous action, and those of {name} are discrete")
        if levels or not boxes:
            self._list_actions(name, levels or 0)
        elif len(boxes) < len(self._leaves):
            raise UsageError(
                f"the action of {name} is part discrete and part continuous, and the limit is one or the "
                "other; split the continuous part by adding, say, --levels 3"
            )
        else:
            self.drives = [(low, high) for low, high in self._ranges if low < high]
            if len(self.drives) > MAX_DRIVES:
                raise UsageError(f"{name} has {len(self.drives)} drives, and the limit is {MAX_DRIVES}")

    def value(self, action: Any) -> Any:
        """A new member of the space, so whatever an environment does to it changes nothing here."""
        if self.count:
            return copy.deepcopy(self._table[action])
        drives = iter(action)
        return self._member(next(drives) if low < high else low for low, high in self._ranges)

    def drives_in(self, value: Any) -> list[float]:
        """The reverse of `value`, for drives."""
        numbers = [x for _, part in _leaves(self._space, value) for x in np.ravel(part).tolist()]
        return [x for x, (low, high) in zip(numbers, self._ranges, strict=True) if low < high]

    def _list_actions(self, name: str, levels: int) -> None:
        axes: list[Any] = []
        for leaf in self._leaves:
            is_box = isinstance(leaf, spaces.Box)
            axes += (
                list(np.linspace(leaf.low.ravel(), leaf.high.ravel(), levels).T) if is_box else _choices(leaf)
            )
        self.count = math.prod(map(len, axes))
        if self.count > MAX_ACTIONS:
            raise UsageError(f"{name} would have {self.count:,} actions, and the limit is {MAX_ACTIONS}")
        self._table = [self._member(numbers) for numbers in itertools.product(*axes)]

    def _member(self, numbers: Iterable[float]) -> Any:
        numbers, parts = iter(numbers), []
        for leaf in self._leaves:
            part = np.array(list(itertools.islice(numbers, math.prod(leaf.shape))))
            if self.drives and leaf.dtype.kind != "f":
                part = part.round()
            parts.append(part.astype(leaf.dtype).reshape(leaf.shape))
        if self._leaves[0] is self._space:
            return int(parts[0]) if isinstance(self._space, spaces.Discrete) else parts[0]
        flat: Any = [spaces.flatten(leaf, part) for leaf, part in zip(self._leaves, parts, strict=True)]
        return spaces.unflatten(self._space, np.concatenate(flat))
