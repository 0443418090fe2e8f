"""The rigs in lockstep, from nothing, as ratios to the tuned PID on the same setpoints and noise."""

import numpy as np

from benchmarks.rigs import pids, plants
from benchmarks.rigs.running import SETTLED, STOPS, TRAVEL, ratio, with_interval
from benchmarks.rigs.unseen import UNSEEN
from sim_plant.tasks.rigs import BallBeam, Flywheel, Furuta, Heater, Servo

TRACKING = Servo, BallBeam, Heater, Flywheel
_HEADER = (
    "Rig",
    "Error, episodes 6 to 10",
    "Settled",
    "Travel",
    "Error, 3 to 5",
    "End stops: first, later",
    "s",
)


def stops(sheet, name, figures):
    first, later = figures[:, 0, STOPS], figures[:, 1:, STOPS].sum(axis=1)
    sheet.target(f"{name}: most end stops in a first episode", first.max(), "at most", 1)
    sheet.target(f"{name}: later end stops, a trial", later.mean(), "at most", 0.1)


def _row(sheet, runner, rig, episodes=10):
    (ours, seconds), theirs = runner.figures(rig, episodes), pids.figures(rig, episodes, runner.seeds)
    hits = int(ours[:, 0, STOPS].sum()), int(ours[:, 1:, STOPS].sum())
    rest = [with_interval(ours, theirs, *of) for of in ((6, 10, SETTLED), (6, 10, TRAVEL), (3, 5))]
    sheet.row(rig.__name__, with_interval(ours, theirs, 6, 10), *rest, hits, seconds * 10 / episodes)
    return ours, theirs, seconds * 10 / episodes


def _against_pids(sheet, runner, title, rigs):
    sheet.table(title, *_HEADER)
    errors, changed = [], None
    for rig in rigs:
        name, (ours, theirs, seconds) = rig.__name__, _row(sheet, runner, rig, 25 if rig is Flywheel else 10)
        errors.append(ratio(ours, theirs, 6, 10))
        sheet.target(f"{name}: error in episodes 6 to 10", errors[-1], "at most", 1.05)
        sheet.target(f"{name}: settled error", ratio(ours, theirs, 6, 10, SETTLED), "at most", 1.5)
        sheet.target(f"{name}: travel", ratio(ours, theirs, 6, 10, TRAVEL), "at most", 1)
        sheet.target(f"{name}: error in episodes 3 to 5", ratio(ours, theirs, 3, 5), "at most", 1.15)
        sheet.target(f"{name}: seconds for ten episodes", seconds, "under", 20)
        stops(sheet, name, ours)
        changed = (ours, theirs, 22, 25) if rig is Flywheel else changed
    sheet.target(f"{title}: mean error", float(np.mean(errors)), "at most", 0.9)
    if changed:
        what = "Flywheel: error in episodes 22 to 25, after its change"
        sheet.target(what, ratio(*changed), "at most", 1.2, with_interval(*changed))


def tracking(sheet, runner):
    _against_pids(sheet, runner, "Tracking rigs", TRACKING)


def awkward(sheet, runner):
    _against_pids(sheet, runner, "Awkward rigs", plants.AWKWARD)


def unseen(sheet, runner):
    _against_pids(sheet, runner, "Unseen rigs", UNSEEN)


def variants(sheet, runner):
    sheet.table("The servo under other conditions", *_HEADER)
    for rig in plants.FastServo, plants.LateServo:
        sheet.target(f"{rig.__name__}: error", ratio(*_row(sheet, runner, rig)[:2], 6, 10), "under", 1.2)
    ours, theirs = runner.figures(plants.DegreeServo, 10)[0], pids.figures(Servo, 10, runner.seeds)
    sheet.target(
        "DegreeServo: error", ratio(ours, theirs, 6, 10), "under", 1.2, with_interval(ours, theirs, 6, 10)
    )


def holding(sheet, name, settled_errors):
    """`settled_errors` are [trial, episode], for 12 episodes."""
    held = settled_errors < Furuta.held_below
    firsts = np.where(held.any(axis=1), held.argmax(axis=1) + 1, np.inf)
    sheet.target(f"{name}: median episode that first holds", float(np.median(firsts)), "at most", 4)
    sheet.target(f"{name}: % of episodes 8 to 12 that hold", 100 * held[:, 7:].mean(), "at least", 90)


def furuta(sheet, runner):
    figures, seconds = runner.figures(Furuta, 12)
    holding(sheet, "Furuta", figures[..., SETTLED])
    stops(sheet, "Furuta", figures)
    sheet.target("Furuta: seconds for ten episodes", seconds * 10 / 12, "under", 20)
