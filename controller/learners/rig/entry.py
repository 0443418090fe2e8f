"""The one compiled function that Python calls."""

from controller.learners import handover
from controller.learners.rig import acting, dynamics, experience, scaling, training
from controller.learners.rig.acting import INBOX_ROWS, Live
from controller.learners.rig.experience import Experience
from controller.learners.rig.fitting import MEASURE
from controller.learners.rig.history import Timing, load_history
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.policy import Policy
from controller.learners.rig.workspace import Parameters, Workspace
from controller.numerics.batch import combine, store
from controller.numerics.compiling import compiled, fetch

OBSERVE, CHOOSE, PLAN, PREDICT = range(4)
ASIDE = 4
"""Added to OBSERVE or CHOOSE, for a history of which nothing is kept."""
_IN_FLIGHT_ROWS = 64  # Those at the inbox's old end may have been written over by drives in flight.


@compiled
def _keep_inbox(
    p: Parameters, e: Experience, policy: Policy, w: Workspace, live: Live, held_back: int
) -> None:
    progress, fit, watch = live.progress, w.fit.progress, w.fit.watch
    oldest = max(progress.kept, progress.written - INBOX_ROWS + _IN_FLIGHT_ROWS)
    for row in range(oldest, progress.written - held_back):
        if e.counts.rows == len(e.log.steps):
            gone = experience.make_room(e, p.plant)
            fit.stage, fit.cursor, fit.new_from = MEASURE, 0, max(fit.new_from - gone, 0)
            watch.since = max(watch.since - gone, 0)
            watch.earlier_change = max(watch.earlier_change - gone, 0)
        experience.keep(e, p.plant, live.inbox, row % INBOX_ROWS, row == progress.kept)
        if experience.meets_strange_error(e, p.plant):
            live.handover.wait = max(live.handover.wait, handover.STRANGE_WAIT)
        progress.kept, e.counts.delay = row + 1, progress.delay
        policy.trust.floor = handover.floor(e.counts.baseline_mean, e.counts.baseline_worst)
        scaling.pace_exploring(p, e.counts, policy.style)


@compiled
def _predict(p: Parameters, w: Workspace, live: Live) -> None:
    """Write to `live.state` what the model expects of the newest row, from the history a step before it."""
    d, newest, x = w.dynamics, live.progress.written - 1, w.scratch.dx
    load_history(live.inbox, newest, Timing(d.shape.stride, 0, newest, INBOX_ROWS - 1), p.plant, live.tape, 0)
    phi = x[p.coordinates : dynamics.features(d, p.taps.dynamics, live.tape, WINDOW - 1, x)]
    for n in range(len(p.plant.readings)):
        store(live.units, 0, combine(d.mean[n], phi) * dynamics.pace(d, n))
        live.state[p.plant.readings[n]] = live.tape[WINDOW - 1, p.plant.readings[n], 0] + live.units[0, 0]


def run(address: int, op: int, n: int, first: bool, second: bool, reward: float) -> None:
    """What `n` and the two flags mean depends on `op`."""
    m, lives = fetch(address)
    p, live = m.parameters, lives[int(op >= ASIDE)]
    if op % ASIDE == OBSERVE:
        acting.observe(live, p.plant, m.policy.leaps, n, first, reward, second)
    elif op % ASIDE == CHOOSE:
        rng = m.workspace.dither_rng
        acting.choose(live, m.policy, p.taps.policy, p.plant, p.tuning, rng, n, first, second)
    elif op == PLAN:
        _keep_inbox(p, m.experience, m.policy, m.workspace, live, int(first))
        for _ in range(n if m.experience.counts.rows >= training.LEAST_ROWS else 0):
            training.work(p, m.experience, m.policy, m.workspace)
    else:
        _predict(p, m.workspace, live)
