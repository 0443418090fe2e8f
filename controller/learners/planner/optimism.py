"""How optimistic the planner is about what it hasn't seen, and how that fades.

It explores in two stages. At first an unvisited state may be worth its hope, so it goes out of its
way to look. After that it only adds a reward bonus where it has rarely been. Neither fades until the
plant has shown something to seek or avoid.
"""

import math

from controller.learners.base import Memory
from controller.numerics.compiling import inlined


@inlined
def is_exploring(m: Memory) -> bool:
    return bool(m.experience.optimism.level > 0.0 and m.parameters.curiosity > 0.0)


@inlined
def best_for_ever(m: Memory) -> float:
    """The value of earning the best reward seen on every step, and never ending."""
    e = m.experience
    return (
        float(e.rewards[0].high / (1.0 - m.parameters.discount)) if e.counts.seen > e.counts.endings else 0.0
    )


@inlined
def distrust(m: Memory) -> float:
    """The share of its steps that another drove, and in which it could not put its model to the test."""
    return min(float(m.experience.optimism.watched / m.experience.counts.seen), 1.0)


@inlined
def despair(m: Memory) -> float:
    """The value of the worst reward seen on every step, or of the worst ending."""
    rewards = m.experience.rewards
    return float(min(rewards[0].low / (1.0 - m.parameters.discount), rewards[1].low))


@inlined
def shun_unseen_actions(m: Memory) -> None:
    """While it has mostly watched, an action that it never saw taken is charged the worst that can be."""
    e = m.experience
    for action in range(len(e.actions) if distrust(m) > 0.5 else 0):
        if not e.actions[action].tries:
            m.policy.values.risks[action] = despair(m) - e.optimism.ceiling


@inlined
def reward_bonus(m: Memory) -> float:
    """How much better than its estimate the reward may be, in a wholly new place."""
    o = m.experience.optimism
    return float(m.parameters.tuning.bonus * o.bonus_level * (1.0 - distrust(m)) * math.sqrt(o.reward_error))


@inlined
def note_reward_error(m: Memory, error: float) -> None:
    o, rate = m.experience.optimism, max(1.0 / m.experience.counts.seen, m.parameters.tuning.error_rate)
    o.reward_error += (error * error - o.reward_error) * rate


@inlined
def note_novelty(m: Memory, novelty: float) -> None:
    """When the coarse grids hold nothing new, raise the gain until the finer ones matter."""
    tuning, o = m.parameters.tuning, m.experience.optimism
    gain = o.novelty_gain * math.exp(
        tuning.gain_rate * (tuning.usual_novelty - min(o.novelty_gain * novelty, 1.0))
    )
    o.novelty_gain = min(max(gain, 1.0), tuning.most_gain)


@inlined
def _set_hopes(m: Memory, unit: float) -> float:
    """From what the plant has shown. Return the episodes in which optimism is to fade by a factor of e."""
    tuning, e, o = m.parameters.tuning, m.experience, m.experience.optimism
    endings, lasting = e.rewards[1], best_for_ever(m)
    can_fail, varied = endings.low < lasting, e.counts.varied > 0
    o.ceiling, o.cautious = max(lasting, endings.high), can_fail and not varied
    o.hope = max(o.ceiling, 0.0) if m.parameters.episodic else o.ceiling
    if endings.high > lasting:  # It has found a goal.
        return float(tuning.goal_episodes)
    if o.cautious and lasting <= 0.0:  # It has found only what to avoid.
        o.hope = max(o.hope, 2 * lasting - endings.low)
        return float(tuning.failure_episodes)
    if can_fail or varied:
        return float(tuning.exploring_episodes)
    o.hope = lasting + unit / (1.0 - m.parameters.discount)
    return math.inf


@inlined
def revise(m: Memory, episodes_ended: int, unit: float) -> bool:
    """Let time pass. Return whether what it explores for has changed, which leaves its values stale."""
    tuning, e, o, policy = m.parameters.tuning, m.experience, m.experience.optimism, m.policy
    episodes, curiosity = _set_hopes(m, unit), m.parameters.curiosity
    changed, o.episodes = is_exploring(m) and episodes != o.episodes, episodes
    clock = max(episodes_ended, e.counts.seen / tuning.longest_episode)
    elapsed, o.clock = clock - o.clock, clock
    if is_exploring(m):
        o.level *= math.exp(-elapsed / (curiosity * episodes))
        o.level *= o.level > tuning.least_optimism
    else:
        o.bonus_level *= math.exp(-1.0 / (curiosity * tuning.bonus_steps))
        o.bonus_level *= o.bonus_level > tuning.least_bonus
    policy.exploring.now = is_exploring(m)
    for action in range(len(e.actions)):
        policy.neglected[action] = e.actions[action].tries < 1.0 + tuning.least_tries * math.sqrt(
            e.counts.seen
        )
    return bool(changed)
