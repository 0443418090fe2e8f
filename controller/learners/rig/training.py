"""What each slice of training does, and how a new policy comes into use.

A cycle is a row of jobs, each one batch of rollouts. Most improve the policy and the critic. Then a running
average of the policy, the candidate, is tried in the model against the one in use, on the same starts and the
same noise, and replaces it unless it does worse. A probe at full drive sets the stride. Now and then a PID
is tuned, and the policy is matched against it. Last comes an audit, if there is a baseline to take over from.
"""

import math

from controller.learners.rig import (
    audit,
    fitting,
    gradients,
    network,
    outcomes,
    rival,
    rollouts,
    scaling,
    starts,
)
from controller.learners.rig.experience import Experience
from controller.learners.rig.history import Timing
from controller.learners.rig.layout import WINDOW
from controller.learners.rig.policy import Policy
from controller.learners.rig.rollouts import HORIZON
from controller.learners.rig.workspace import Parameters, Workspace
from controller.numerics.batch import LANES, copy, load, store, total
from controller.numerics.compiling import compiled, inlined
from controller.numerics.rng import below

UPDATES, TRIAL_LENGTH = 16, 3
"""In a cycle: how many jobs improve the policy, and how many in a row make up one policy's trial."""
CANDIDATE = UPDATES
INCUMBENT = CANDIDATE + TRIAL_LENGTH
PROBE = INCUMBENT + TRIAL_LENGTH
RIVAL_LENGTH, RIVAL_EVERY = 6, 4
"""The jobs in a run of the PID, or of the policy against it, and in how many cycles they come once."""
RIVAL = PROBE + 1
MATCH = RIVAL + RIVAL_LENGTH
AUDIT = MATCH + RIVAL_LENGTH
JOBS = AUDIT + TRIAL_LENGTH
STEPS_A_SLICE = 8
LEAST_ROWS = 4
AFTER_PROBATION = 32
"""The policy waits while a change is judged, and then for this many more updates."""


@compiled
def _begin(p: Parameters, e: Experience, policy: Policy, w: Workspace) -> None:
    s, r = w.schedule, w.rollouts
    if s.job == CANDIDATE:
        s.trial_seed, s.candidate_return, s.incumbent_return = w.rng[0], 0.0, 0.0
    elif s.job == RIVAL:
        s.trial_seed = w.rng[0]
    elif s.job in (INCUMBENT, MATCH):
        w.rng[0] = s.trial_seed
    if s.job < CANDIDATE:
        r.gauge.authority = policy.style.authority
    if s.job <= CANDIDATE or s.job in (INCUMBENT, PROBE, RIVAL, MATCH):
        starts.start(p, e, w, p.tuning.go_on if 0 < s.job < CANDIDATE else 0.0)
    elif s.job == AUDIT:
        audit.begin(p, e, w)
    else:
        starts.go_on(r)
    if s.job in (RIVAL, MATCH):
        starts.calm(r)
        rival.begin(w.rival, r, p.plant, p.normals, w.rng)
    for i in range(len(r.offsets) if s.job == PROBE else 0):
        for lane in range(LANES):
            r.offsets[i, lane] = 2 * below(w.rng, 2) - 1


@compiled
def _play(p: Parameters, e: Experience, policy: Policy, w: Workspace, lag: int) -> None:
    s, r = w.schedule, w.rollouts
    weights, scales = w.actor.weights if s.job < CANDIDATE else w.candidate, w.scales
    if s.job >= INCUMBENT:
        weights, scales = p.blank if s.job == PROBE else policy.weights, policy.scales
    for step in range(s.step, s.step + STEPS_A_SLICE):
        if RIVAL <= s.job < MATCH:
            rival.decide(w.rival, p.taps.policy, p.plant, r.tape, WINDOW + step, w.scratch.drives)
        else:
            rollouts.choose(r, step, weights, scales, p.taps.policy, p.plant, p.tuning, w.scratch)
        rollouts.play_step(
            r, step, w.dynamics, w.outcomes, p.taps, p.plant, p.tuning, lag, p.normals, w.rng, w.scratch
        )
        earned = total(load(r.weights, step) * load(r.rewards, step))
        if s.job < INCUMBENT:
            s.candidate_return += earned
        elif s.job < PROBE:
            s.incumbent_return += earned
        elif s.job >= AUDIT:
            audit.follow(p, e, w, step)
        elif s.job >= RIVAL:
            rival.follow(w.rival, p.taps.policy, w.scales, p.plant, r.tape, WINDOW + step)


@compiled
def _judge(p: Parameters, e: Experience, policy: Policy, w: Workspace) -> None:
    """After a job that only plays."""
    s, stride = w.schedule, w.dynamics.shape.stride
    if s.job == PROBE - 1 and not s.warm_up and math.isfinite(s.candidate_return):
        if policy.style.stride != stride or not s.candidate_return < s.incumbent_return:
            copy(w.candidate, policy.weights)
            for i in range(len(w.scales)):
                policy.scales[i] = w.scales[i]
            policy.style.stride = stride
    elif s.job == PROBE:
        scaling.revise_stride(p, w)
        scaling.revise_bounds(p, e, policy, w)
        scaling.revise_settling(p, policy, w)
        rival.note_responses(w.rival, w.rollouts, p.plant)
    elif s.job == MATCH - 1:
        rival.tune(w.rival, p.tuning)
    elif s.job == AUDIT - 1:
        rival.revise_price(w.rival, w.rollouts.gauge)
    elif s.job == JOBS - 1:
        audit.conclude(policy, w)


@inlined
def _next_job(e: Experience, policy: Policy, w: Workspace) -> int:
    s = w.schedule
    job = s.job + 1
    if job == RIVAL:
        s.cycles += 1
        job = RIVAL if len(w.rival.responses) and s.cycles % RIVAL_EVERY == 0 else AUDIT
    return 0 if job == JOBS or (job == AUDIT and not audit.is_due(e, policy)) else int(job)


@compiled
def _pull_back(p: Parameters, w: Workspace, lag: int) -> None:
    r, k, last = w.rollouts, p.tuning, 2 * HORIZON - 1 - w.schedule.step
    if last == HORIZON - 1:
        gradients.pull_back_end(r, w.scales, w.critic.weights, p.taps.policy, k, w.scratch)
    for step in range(last, last - STEPS_A_SLICE, -1):
        gradients.pull_back_outcome(r, step, w.outcomes, p.taps.outcomes, p.plant, k, w.scratch)
        gradients.pull_back_dynamics(r, step, w.dynamics, p.taps.dynamics, p.plant, w.scratch)
        gradients.pull_back_policy(r, step, w.actor, w.scales, p.taps.policy, p.plant, k, lag, w.scratch)
        gradients.teach_critic(r, step, w.critic, k, w.scratch)


@compiled
def _update(p: Parameters, e: Experience, w: Workspace) -> None:
    s, k, c, stride = w.schedule, p.tuning, w.scratch, w.dynamics.shape.stride
    rate = max(k.policy_rate / (1 + e.counts.seen / stride / k.rate_halving), k.least_policy_rate)
    s.warm_up = max(s.warm_up, w.fit.watch.on_probation * AFTER_PROBATION)
    network.ascend(w.actor, 0.0 if s.warm_up else rate)
    network.ascend(w.critic, k.critic_rate)
    s.warm_up = max(s.warm_up - 1, 0)
    for row in range(len(w.candidate)):
        average = load(w.candidate, row)
        store(w.candidate, row, average + k.averaging * (load(w.actor.weights, row) - average))
    scaling.measure(p, w)
    if outcomes.needs_network(w.outcomes):
        outcomes.train(
            w.outcomes, e, p.taps.outcomes, p.plant, Timing(stride, 0, e.counts.rows - 1, -1), k, w.rng,
            w.rollouts.dtape, c.outcome_x, c.trace, c.out[:3], c.dout[:3], c.dx[: len(c.outcome_x)], c.net,
        )  # fmt: skip


@compiled
def work(p: Parameters, e: Experience, policy: Policy, w: Workspace) -> None:
    """One slice."""
    s, stride = w.schedule, w.dynamics.shape.stride
    if s.fit_slices or stride != w.fit.progress.stride:
        s.fit_slices = max(s.fit_slices - 1, 0)
        fitting.advance(
            w.fit, e, w.dynamics, w.outcomes, p.taps, p.plant, p.tuning, p.normals, w.rng, w.scratch.dx
        )
    elif s.step == 2 * HORIZON:
        _update(p, e, w)
        s.job, s.step, s.fit_slices = s.job + 1, 0, int(p.tuning.fit_slices)
    else:
        lag = min((e.counts.delay + stride // 2) // stride, WINDOW)
        if s.step == 0:
            _begin(p, e, policy, w)
        if s.step < HORIZON:
            _play(p, e, policy, w, lag)
        else:
            _pull_back(p, w, lag)
        s.step += STEPS_A_SLICE
        if s.step == HORIZON and s.job >= CANDIDATE:
            _judge(p, e, policy, w)
            s.job, s.step = _next_job(e, policy, w), 0
