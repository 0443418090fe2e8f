"""The flags that several commands share."""

import argparse
from collections.abc import Callable

from controller.learners import LEARNERS, YARDSTICKS
from protocol import command_line


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip().replace("-", "_"), value.strip()


def add_set_flag(add: Callable[..., object]) -> None:
    add(
        "--set", type=_setting, action="append", default=[], metavar="KEY=VALUE",
        help="change a setting; a key that is not known lists them all",
    )  # fmt: skip


def add_learner_flags(parser: argparse.ArgumentParser, several: bool = False) -> None:
    add, names = parser.add_argument_group("learner").add_argument, ", ".join(LEARNERS | YARDSTICKS)
    if several:
        add("--learner", action="append", metavar="NAME", help=f"{names}; repeat it to compare several")
    else:
        add(
            "--learner",
            choices=LEARNERS | YARDSTICKS,
            metavar="NAME",
            help=f"{names}; the default suits the plant",
        )
    add_set_flag(add)
    add("--seed", type=command_line.seed, default=0, metavar="N", help="(%(default)s)")


def add_reward_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reward", metavar="FILE.py[:NAME]",
        help="in place of the plant's: a function reward(previous_state, action, state)",
    )  # fmt: skip


def add_baseline_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline", metavar="pid:KP,KI,KD|FILE.py:FACTORY",
        help="the controller that you have: it drives first, or alone with --learner baseline",
    )  # fmt: skip


def add_limit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--episodes", type=command_line.count, metavar="N", help="stop after this many whole episodes")
    add("--steps", type=command_line.count, metavar="N", help="stop after this many of the plant's steps")
