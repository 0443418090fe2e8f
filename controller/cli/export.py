"""Write a checkpoint's greedy policy as one C header, so that a board can run with no computer."""

from __future__ import annotations

import argparse
import math
import re
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from controller.cli.flags import add_set_flag
from controller.storage.outputs import POLICY, check_replaceable
from protocol.command_line import duration, number, say
from protocol.errors import TickwiseError, UsageError
from protocol.spec import Spec
from sim_plant import flags

if TYPE_CHECKING:
    from controller.export.simulation import Simulation

UNO_FLASH_BYTES, UNO_MEGAHERTZ = 32_256, 16
USUAL_FLASH_BYTES = 10_000.0
"""With half of each tick, that leaves most of an Uno to the sketch."""


def _size(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([km]?)b?\s*", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 8000 or 8KB")
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a file from `controller run --checkpoint`")
    parser.add_argument("-o", "--output", type=Path, default="policy.h", metavar="FILE", help="(%(default)s)")
    parser.add_argument(
        "--prefix", default="policy", metavar="NAME", help="of every name in the header (%(default)s)"
    )
    parser.add_argument("--best", action="store_true", help="the checkpoint's best policy, not its newest")
    add_set_flag(parser.add_argument)
    add = parser.add_argument_group(
        "fitting a board",
        "With none of the first three, the header holds the exact policy and, if that is too much for an "
        "Uno, a form for AVRs that takes 10 KB and half a tick.",
    ).add_argument
    add("--exact", action="store_true", help="only the exact policy, whatever it takes")
    add("--flash", type=_size, metavar="SIZE", help="only a form that takes at most this, such as 8KB")
    add("--time", type=duration, metavar="TIME", help="only a form that chooses within this, such as 2ms")
    add("--mhz", type=number(0.1, 10_000), default=UNO_MEGAHERTZ, help="the board's clock (%(default)s)")
    add("--plant", metavar="TASK", help="measure what fitting costs on this simulation, not in the model")
    flags.add_task_flags(parser)


def _simulation(args: argparse.Namespace, spec: Spec) -> Simulation:
    from controller.export.simulation import Simulation
    from sim_plant import load_task

    plant = load_task(args.plant, flags.task_options(args))
    if hasattr(plant, "actuate"):
        raise UsageError(f"{args.plant} has actuate(), so it is hardware, and --plant takes a simulation")
    if misfit := spec.misfit(plant.spec):
        raise UsageError(f"{args.checkpoint} does not fit {args.plant}, which has {misfit}")
    options = flags.task_options(args)
    return Simulation(
        "On the simulation", lambda: load_task(args.plant, options), args.noise, args.delay_ticks
    )


def main(args: argparse.Namespace) -> None:
    from controller.export import export_policy
    from controller.export.budget import Budget
    from controller.runtime.judge import standing
    from controller.storage.checkpoint import Checkpoint

    if (asked := (args.flash, args.time) != (None, None)) and args.exact:
        raise UsageError("--exact takes no --flash or --time")
    check_replaceable(args.output, POLICY)
    saved = Checkpoint.read(args.checkpoint)
    simulation = _simulation(args, saved.spec) if args.plant else None
    if not args.best and (best := standing(saved.history)) and best["newest_is_worse"]:
        say(f"the newest policy in {saved.name} is clearly worse than its best, which --best picks")
    learner = (saved.best() if args.best else saved).build(dict(args.set))
    header = export_policy(learner, args.prefix, saved.history.step_seconds)
    limits = USUAL_FLASH_BYTES, (saved.history.step_seconds or math.inf) / 2
    if asked:
        limits = math.inf if args.flash is None else args.flash, math.inf if args.time is None else args.time
    budget = Budget(*limits, hertz=args.mhz * 1e6)
    remarks = f"The exact policy takes at most {budget.describe(header)} on an AVR."
    if not (args.exact or budget.admits(header) or (learner.spec.discrete and not asked)):
        from controller.export.fitting import fit

        try:
            small = fit(learner, header, budget, simulation)
            header.for_avr, header = small, small if asked else header
            remarks += f" So {'this is' if asked else 'an AVR gets'} a smaller form. {small.notes}"
        except TickwiseError as error:
            if asked:
                raise
            remarks += f" It has no smaller form, since {error}."
    args.output.write_text(header.text, encoding="ascii")
    print(f"{args.output}: {header.signature}, with {header.table_bytes:,} bytes of tables")
    print(textwrap.fill(remarks, 110))
    if (header.for_avr or header).flash_bytes > UNO_FLASH_BYTES:
        print(f"That is more than an Arduino Uno's {UNO_FLASH_BYTES:,} bytes of flash.")
