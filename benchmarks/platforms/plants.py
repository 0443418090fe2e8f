"""Two easy plants that are too large for the planner, so that each gets another default learner."""

from protocol.spec import Spec


class ManyActions:
    """One action pays 1, and an episode has 20 steps."""

    spec, state = Spec("many-actions", 33, (0,), (1,), reward_range=(0, 1), discount=0.5), (0.5,)

    def reset(self, *, seed=None):
        self.steps = 0
        return self.state, {}

    def step(self, action):
        self.steps += 1
        return self.state, float(action == 2), False, self.steps == 20, {}


class ManyStates(ManyActions):
    spec, state = Spec("many-states", 4, states=300_000, reward_range=(0, 1), discount=0.5), 7
