"""The exploration rules, each written once: from the actions' values and deviations to a choice."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from controller.learners.settings import Setting
from controller.metrics.curve import WINDOW
from controller.numerics.compiling import compiled, inlined
from controller.numerics.memory import Array, Record, Reserve, columns
from controller.numerics.rng import below, generator, normal, uniform
from protocol.spec import Spec

RULES = ("epsilon-greedy", "boltzmann", "bayesian", "semi-bayesian", "active")
EPSILON_GREEDY, BOLTZMANN, BAYESIAN, SEMI_BAYESIAN, ACTIVE = range(len(RULES))
_PROGRESS = columns(
    decays=int,  # How many episodes have ended, or windows of steps on a plant with none.
    window_steps=int,
    largest_reward=float,  # In size, of those declared or believed.
)

SETTINGS = {
    "exploration": Setting(RULES[0], f"the rule: {', '.join(RULES)}", choices=RULES, live=True),
    "epsilon": Setting(0.6, "the chance of exploring, before any decay", low=0, high=1, live=True),
    "epsilon_decay": Setting(0.96, "multiplies that chance after each episode", low=0, high=1, live=True),
    "temperature": Setting(0.1, "Boltzmann's temperature, in reward units", low=1e-9, live=True),
    "reward_unit": Setting(None, "the size of a reward; auto is the largest declared or seen", low=1e-30),
}


class Beliefs(NamedTuple):
    """What a learner holds of each action in one state, in the plant's own units of reward."""

    mean: Array
    deviation: Array
    score: Array


class Explorer(NamedTuple):
    rule: int
    epsilon: float
    epsilon_decay: float
    temperature: float
    fixed_unit: float  # 0 where the unit follows the rewards
    window: int  # 0 where the plant has episodes
    rng: Array
    progress: Record
    scratch: Beliefs


def make_explorer(reserve: Reserve, spec: Spec, settings: Mapping[str, Any], seed: int) -> Explorer:
    return Explorer(
        rule=RULES.index(settings["exploration"]),
        epsilon=settings["epsilon"],
        epsilon_decay=settings["epsilon_decay"],
        temperature=settings["temperature"],
        fixed_unit=settings["reward_unit"] or 0.0,
        window=0 if spec.episodic else WINDOW,
        rng=generator(reserve, seed, 0),
        progress=reserve.record(_PROGRESS, largest_reward=max(map(abs, spec.reward_range or (0,)))),
        scratch=Beliefs(*(reserve.array(spec.actions) for _ in Beliefs._fields)),
    )


@inlined
def reward_unit(ex: Explorer) -> float:
    """The size of a reward. Priors and noise are stated in this unit, so the plant's own doesn't matter."""
    if ex.fixed_unit > 0.0:
        return ex.fixed_unit
    return float(ex.progress.largest_reward) if ex.progress.largest_reward > 0.0 else 1.0


@inlined
def note_step(ex: Explorer, largest_reward: float) -> None:
    ex.progress.largest_reward = max(ex.progress.largest_reward, largest_reward)
    if ex.window:
        ex.progress.window_steps += 1
        if ex.progress.window_steps >= ex.window:
            ex.progress.window_steps = 0
            ex.progress.decays += 1


@inlined
def needs_deviation(ex: Explorer) -> bool:
    return ex.rule >= BAYESIAN


@compiled
def _best(rng: Array, scores: Array) -> int:
    """The index of the highest score, with ties broken at random."""
    best, ties = 0, 1
    for i in range(1, len(scores)):
        if scores[i] > scores[best]:
            best, ties = i, 1
        elif scores[i] == scores[best]:
            ties += 1
            if below(rng, ties) == 0:
                best = i
    return best


@inlined
def _gumbel(rng: Array) -> float:
    """Add one of these to each log weight, and the highest is a draw in proportion to the weights."""
    return -math.log(-math.log(uniform(rng)))


@compiled
def choose(ex: Explorer) -> int:
    """An action, given the beliefs in `ex.scratch`. ε follows equations 24 and 25 of Xia and Zhao."""
    mean, deviation, score = ex.scratch.mean, ex.scratch.deviation, ex.scratch.score
    if ex.rule == EPSILON_GREEDY or ex.rule == SEMI_BAYESIAN:  # noqa: SIM109
        if uniform(ex.rng) >= ex.epsilon * ex.epsilon_decay ** float(ex.progress.decays):
            return _best(ex.rng, mean)
        if ex.rule == EPSILON_GREEDY:
            return below(ex.rng, len(mean))
    for a in range(len(mean)):
        if ex.rule == BOLTZMANN:
            score[a] = mean[a] / (ex.temperature * reward_unit(ex)) + _gumbel(ex.rng)
        elif ex.rule == ACTIVE:
            score[a] = math.log(deviation[a]) + _gumbel(ex.rng)
        else:
            score[a] = mean[a] + deviation[a] * normal(ex.rng)
    return _best(ex.rng, score)
