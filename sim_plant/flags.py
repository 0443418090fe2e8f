"""The flags that shape a task, for every command that takes one."""

import argparse
import ast
import dataclasses
from typing import Any, TypeVar

from protocol.command_line import duration, number, share
from protocol.spec import MAX_ACTIONS, MAX_DIMENSIONS
from sim_plant.faults import Faults
from sim_plant.plant import Plant
from sim_plant.server import HIGHEST_RATE, LOWEST_RATE
from sim_plant.tasks import TaskOptions

T = TypeVar("T")
_dimension = number(0, MAX_DIMENSIONS - 1, int)


def _bounds(text: str) -> tuple[int, tuple[float, float]]:
    try:
        index, _, span = text.partition("=")
        low, high = map(float, span.split(":"))
        return int(_dimension(index)), (low, high)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not DIMENSION=LOW:HIGH, such as 1=-3:3") from None


def _argument(text: str) -> str:
    name, equals, _ = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as g=9.81")
    return text


def _literal(text: str) -> Any:
    """A Python literal, or true, false or none in any case. Anything else is a string."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def add_task_flags(parser: argparse.ArgumentParser, faults: bool = True) -> None:
    add = parser.add_argument_group("task").add_argument
    add("--slip", type=share, metavar="SHARE", help="grids and maps: how often a move slips clockwise")
    add(
        "--bounds", type=_bounds, action="append", default=[], metavar="DIM=LOW:HIGH",
        help="your own plant: the range of a state dimension, counted from 0",
    )  # fmt: skip
    add("--levels", type=number(2, MAX_ACTIONS, int), metavar="N", help="split a continuous action into N")
    add(
        "--wrap",
        type=_dimension,
        action="append",
        default=[],
        metavar="DIM",
        help="this dimension is an angle",
    )
    add(
        "--arg", type=_argument, action="append", default=[], metavar="NAME=VALUE",
        help="a keyword argument for gym:ID or your factory",
    )  # fmt: skip
    add("--endless", action="store_true", help="the plant has no episodes")
    if not faults:
        return
    add("--noise", type=share, default=0.0, metavar="SHARE", help="sensor noise, as a share of each range")
    add(
        "--delay-ticks",
        type=number(0, 1000, int),
        default=0,
        metavar="N",
        help="each action lands N ticks late",
    )


def add_clock_and_fault_flags(parser: argparse.ArgumentParser, rate: float) -> None:
    clock = parser.add_argument_group("clock")
    add = clock.add_mutually_exclusive_group().add_argument
    parser.set_defaults(usual_rate=rate)
    add(
        "--rate",
        type=number(LOWEST_RATE, HIGHEST_RATE),
        metavar="HZ",
        help=f"(a rig's own, or else {rate:g})",
    )
    add("--lockstep", action="store_true", help="wait for each action, with no clock")
    clock.add_argument(
        "--watchdog", type=duration, default="100ms", metavar="TIME",
        help="go safe when the newest action is this old, and at least 5 ticks (%(default)s)",
    )  # fmt: skip
    add = parser.add_argument_group("a bad link, in each direction").add_argument
    add(
        "--delay", type=duration, default=0.0, metavar="TIME", help="hold each message this long, such as 5ms"
    )
    add("--jitter", type=duration, default=0.0, metavar="TIME", help="and up to this much longer")
    add("--loss", type=share, default=0.0, metavar="SHARE", help="drop this share of messages, such as 5%%")
    add("--corrupt", type=share, default=0.0, metavar="SHARE", help="damage this share of messages")


def _from_flags(kind: type[T], values: dict[str, Any]) -> T:
    return kind(**{f.name: values[f.name] for f in dataclasses.fields(kind) if f.name in values})  # type: ignore[arg-type]


def task_options(args: argparse.Namespace) -> TaskOptions:
    arguments = {name: _literal(value) for name, _, value in (text.partition("=") for text in args.arg)}
    parsed = {"bounds": dict(args.bounds), "wrap": tuple(args.wrap), "arguments": arguments}
    return _from_flags(TaskOptions, vars(args) | parsed)


def rate(args: argparse.Namespace, plant: Plant) -> float | None:
    """In Hz, or None for lockstep."""
    return None if args.lockstep else args.rate or getattr(plant, "default_rate", args.usual_rate)


def faults(args: argparse.Namespace) -> Faults:
    return _from_flags(Faults, vars(args))
