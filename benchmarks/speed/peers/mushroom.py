"""MushroomRL's true online SARSA(λ), with the ten 10 x 10 tilings of its own mountain car example."""

import numpy as np
from mushroom_rl.algorithms.value import TrueOnlineSARSALambda
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils import spaces
from mushroom_rl.utils.parameters import Parameter


def mushroom_step(spec):
    """A function that chooses and learns for one transition."""
    low, high = np.array(spec.low), np.array(spec.high)
    info = MDPInfo(spaces.Box(low, high), spaces.Discrete(spec.actions), 1.0, 500)
    features = Features(tilings=Tiles.generate(10, [10, 10], low, high))
    shapes = {"input_shape": (features.size,), "output_shape": (spec.actions,), "n_actions": spec.actions}
    agent = TrueOnlineSARSALambda(info, EpsGreedy(Parameter(0.0)), Parameter(0.01), 0.9, features, shapes)
    agent.episode_start()
    actions = np.arange(spec.actions)[:, None]

    def step(state, action, reward, following, next_action, terminated):
        agent.fit([(state, actions[action], reward, following, terminated, terminated)])
        return agent.draw_action(following)

    return step
