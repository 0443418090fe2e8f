"""What the commands share: value types, the flags of a link, and how they end."""

import argparse
import gc
import math
import os
import re
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from protocol.errors import TickwiseError
from protocol.links import DEFAULT_BAUD
from protocol.waiting import SPIN_CHOICES

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0}


def number(low: float, high: float = math.inf, kind: type = float) -> Callable[[str], float]:
    """An argument type for numbers within limits."""

    def parse(text: str) -> float:
        try:
            value: float = kind(text)
            if low <= value <= high and math.isfinite(value):
                return value
        except (ValueError, OverflowError):
            pass
        limits = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low:,}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number {limits}")

    return parse


count = number(1, 10**15, int)
seed = number(0, 2**63 - 1, int)


def duration(text: str) -> float:
    """Seconds, from text such as `200us`, `1.5 ms` or `2s`."""
    if text.strip() == "0":
        return 0.0
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([nuµμm]?s)\s*", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time with a unit, such as 200us, 5ms or 2s")
    return float(match[1]) * _SECONDS[match[2]]


def share(text: str) -> float:
    """From 0 to 1, from text such as `0.05` or `5%`."""
    text = text.strip()
    return number(0, 100)(text[:-1]) / 100 if text.endswith("%") else number(0, 1)(text)


def add_link_flags(parser: argparse.ArgumentParser, what: str | None) -> None:
    """`what` is the help of --link. With None, the command has a link of its own making."""
    group = parser.add_argument_group("link")
    if what:
        group.add_argument("--link", required=True, help=what)
        group.add_argument(
            "--baud", type=number(50, 10**8, int), default=DEFAULT_BAUD, help="of a serial link (%(default)s)"
        )
        group.add_argument(
            "--no-dtr-rts", dest="dtr_rts", action="store_false",
            help="open a serial port with DTR and RTS off, for a board that they hold in reset",
        )  # fmt: skip
    parser.set_defaults(dtr_rts=True)
    group.add_argument("--key", metavar="FILE", help="encrypt, and admit only peers with this key file")
    group.add_argument("--insecure", action="store_true", help="listen beyond this machine with no key")


def add_real_time_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("real time")
    group.add_argument("--cpu", type=number(0, 4095, int), metavar="N", help="pin the loop to this CPU")
    group.add_argument(
        "--fifo",
        type=number(1, 99, int),
        nargs="?",
        const=50,
        metavar="PRIORITY",
        help="run under SCHED_FIFO",
    )
    group.add_argument("--lock-memory", action="store_true", help="keep all memory out of swap")
    group.add_argument(
        "--spin", choices=SPIN_CHOICES, default="auto", help="busy-wait; auto does as much as the rate needs"
    )


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def stop_signals() -> list[int]:
    """Those that ask a command to end cleanly. A hang-up is one, except under nohup."""
    hang_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    names = ("SIGINT", "SIGTERM", "SIGQUIT", "SIGBREAK", *["SIGHUP"] * hang_up)
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def run_command(name: str, command: Callable[[], int | None]) -> NoReturn:
    """Run `command` and exit. A stop signal acts as Ctrl-C, and an error is one message, no traceback."""
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # Idle BLAS threads spin on cores that the loop needs.
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)
    try:
        status = command() or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # As in `| head`. This keeps Python from complaining again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except TickwiseError as error:
        say(f"{name}: {error}")
        status = error.status
    except OSError as error:
        say(f"{name}: {error.filename}: {error.strerror}" if error.filename else f"{name}: {error}")
        status = 1
    for number in stop_signals():  # Too late to stop anything, and it would only print a traceback.
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # Python's last search for garbage takes a tenth of a second once numba is loaded.
    sys.exit(status)
