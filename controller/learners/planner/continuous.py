"""The planner on a continuous plant: the parts that the control loop calls, and whose turn it is."""

from controller.learners.base import Memory
from controller.learners.entry import Transition
from controller.learners.exploration import Explorer, reward_unit
from controller.learners.planner import optimism
from controller.learners.planner.changes import watch_for_change
from controller.learners.planner.continuous_memory import Parameters, Policy
from controller.learners.planner.dynamics import predict, stop_at_walls
from controller.learners.planner.experience import record, row_for_step, spread
from controller.learners.planner.fitting import advance, predict_step
from controller.learners.planner.optimism import is_exploring
from controller.learners.planner.outcomes import (
    assign_blame,
    broad_novelty,
    count_visit,
    pick_row,
    train,
    visit,
)
from controller.learners.planner.rollout import rollout
from controller.learners.planner.values import OPTIMISTIC, newest_box, score
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array
from controller.numerics.rng import uniform


@inlined
def _score(p: Parameters, policy: Policy, table: int, values: Array) -> int:
    return score(policy.values, p.lattice, table, policy.dynamics.scratch.outcomes, policy.scratch, 0, values)


@compiled
def evaluate(p: Parameters, policy: Policy, state: Array, values: Array) -> None:
    predict(policy.dynamics, state)
    _score(p, policy, policy.values.greedy.acting, values)


@compiled
def add_optimism(p: Parameters, policy: Policy, state: Array, values: Array, unit: float) -> None:
    """Follow the optimistic table, but first try any action that the model has seen too little of."""
    if policy.exploring.now and p.curiosity > 0.0:
        top = values[_score(p, policy, OPTIMISTIC, values)]
        for action in range(len(values)):
            if policy.neglected[action]:
                values[action] = top + abs(top) + unit


@compiled
def predict_state(p: Parameters, policy: Policy, state: Array, action: int) -> None:
    d = policy.dynamics
    predict(d, state)
    for i in range(len(state)):
        state[i] = d.scratch.outcomes[action, i]
    stop_at_walls(d, state)


@compiled
def write_deviations(m: Memory, state: Array, values: Array, deviations: Array, unit: float) -> None:
    """What an action could gain at best, times how new the place is that it leads to."""
    for action in range(len(values)):
        visit(m, m.policy.dynamics.scratch.outcomes[action])
        unknown = broad_novelty(m) / m.parameters.broad_novelty.sum()
        deviations[action] = unknown * max(m.experience.optimism.hope - values[action], unit)


@inlined
def _outgrown(m: Memory) -> bool:
    """Whether the plant is well outside the lattice, or is exploring and needs room to go further."""
    tuning, box, exploring = m.parameters.tuning, newest_box(m), is_exploring(m)
    outgrown = m.experience.counts.seen == 1
    for i in range(len(box)):
        bounds, seen, width = m.parameters.bounds[i], m.experience.extremes[i], 1.0 / box[i].per_width
        low, high = box[i].origin, box[i].origin + width
        below = -tuning.headroom if exploring and bounds.low < low else tuning.overhang
        above = -tuning.headroom if exploring and bounds.high > high else tuning.overhang
        outgrown |= not bounds.period and (low - seen.low > below * width or seen.high - high > above * width)
    return bool(outgrown)


@inlined
def _lay_out(m: Memory) -> None:
    """Lay the lattice over the range that the plant has covered. The table in use keeps its own box."""
    tuning, v, box = m.parameters.tuning, m.policy.values, newest_box(m)
    training = v.greedy.training = 1 - v.greedy.acting
    for i in range(len(box)):
        bounds, seen = m.parameters.bounds[i], m.experience.extremes[i]
        if not bounds.period:
            margin, past = tuning.margin * spread(m, i), tuning.margin_past_bounds * spread(m, i)
            low = max(seen.low - margin, min(seen.low, bounds.low) - past)
            high = min(seen.high + margin, max(seen.high, bounds.high) + past)
            box[i].origin, box[i].per_width = low, 1.0 / (high - low)
        v.boxes[training, i].origin, v.boxes[training, i].per_width = box[i].origin, box[i].per_width
    v.tables[training].offset, v.tables[OPTIMISTIC].offset = (
        optimism.best_for_ever(m),
        m.experience.optimism.hope,
    )
    v.tables[training].rollouts = v.tables[OPTIMISTIC].rollouts = 0
    m.workspace.progress.cleared = m.workspace.progress.counted = 0


@inlined
def _settles_doubt(m: Memory, t: Transition) -> bool:
    """Whether this is the goal after one whose reward was in doubt. If so, that one takes its reward."""
    e, step = m.experience, m.experience.steps[m.experience.counts.doubtful]
    if not step.doubtful or t.discount or t.reward <= optimism.best_for_ever(m):
        return False
    step.reward, step.doubtful, e.rewards[1].high = t.reward, 0, t.reward
    return True


@compiled
def update(m: Memory, ex: Explorer, t: Transition) -> None:
    """Keep the step. The rest is left to `plan`."""
    e, w, row = m.experience, m.workspace, row_for_step(m)
    stale = _settles_doubt(m, t)
    record(m, row, t)
    stale |= assign_blame(m, optimism.best_for_ever(m))
    if optimism.revise(m, ex.progress.decays, reward_unit(ex)) or stale or _outgrown(m):
        _lay_out(m)
    optimism.shun_unseen_actions(m)
    predict_step(m, row)
    train(m, row, m.parameters.tuning.first_rate, 0.0)
    watch_for_change(m, row)
    if w.progress.counted >= e.counts.kept - 1:
        optimism.note_novelty(m, broad_novelty(m))
    if t.discount:
        optimism.note_reward_error(
            m, t.reward - w.estimates[row].action_reward - w.estimates[row].state_reward
        )
    if row <= w.progress.counted:
        count_visit(w.outcomes)
        w.progress.counted = max(w.progress.counted, row + 1)


@inlined
def _clear(m: Memory) -> None:
    """Zero the next stretch of every table that a new layout has left meaningless."""
    w, o, v = m.workspace, m.workspace.outcomes, m.policy.values
    start, end = w.progress.cleared, w.progress.cleared + m.parameters.tuning.nodes_a_slice
    for table in (
        o.rewards[0], o.rewards[1], o.endings, o.visits,
        v.nodes[v.greedy.training], v.nodes[OPTIMISTIC], w.update_counts[0], w.update_counts[1],
    ):  # fmt: skip
        table[start:end] = 0.0
    w.progress.cleared, w.progress.counted = end, 0


@compiled
def plan(m: Memory, ex: Explorer) -> None:
    """After a new layout, clear and refill the tables. Otherwise fit, replay and roll out in turn."""
    tuning, w, kept = m.parameters.tuning, m.workspace, m.experience.counts.kept
    progress = w.progress
    if not kept:
        return
    if progress.cleared < len(w.outcomes.visits):
        _clear(m)
    elif progress.counted < kept:
        start, progress.counted = progress.counted, min(progress.counted + tuning.steps_a_slice, kept)
        for row in range(start, progress.counted):
            predict_step(m, row)
            train(m, row, tuning.first_rate, 0.0)
            count_visit(w.outcomes)
    else:
        progress.turn += 1
        if progress.turn % tuning.fit_every == 1:
            advance(m, tuning.fit_ns + tuning.fit_ns_a_dimension * len(m.parameters.bounds))
        elif progress.turn % tuning.replay_every == 2:
            for _ in range(tuning.steps_a_slice):
                train(m, pick_row(m), tuning.replay_rate, tuning.overshoot * uniform(w.rng))
        else:
            rollout(m)
