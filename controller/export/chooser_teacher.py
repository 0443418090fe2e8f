"""Any learner of numbered actions as a teacher. Its pupil scores each action, and takes the highest."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from controller.export import maths
from controller.export.distilling import Trial
from controller.export.header import Header
from controller.export.inputs import Inputs, add_inputs
from controller.export.network import Network, add_network
from controller.export.simulation import Choose, Simulation, compare
from controller.learners.base import Learner
from controller.learners.planner import Planner
from controller.learners.rig.taps import FURTHEST, LINEAR, SINE
from controller.numerics.memory import Array

_SAMPLES = 6000
_JITTER = 0.3  # The most by which known states are moved, in deviations, so that a pupil learns to return.
_HEAVIEST = 0.8  # No state counts for more than this quantile does.

_ACTION = """
static inline uint8_t policy_action(const float state[POLICY_DIMENSIONS]) {
  policy_number nodes[POLICY_NODES];
  policy_sum scores[POLICY_ACTIONS];
  uint8_t i;
  for (i = 0; i < POLICY_INPUTS - 1; i++)
    nodes[POLICY_WIDTH + i] = policy_input(i, state[POLICY_UINT8(policy_sources[i])]);
  nodes[POLICY_WIDTH + i] = POLICY_ONE;
  policy_network(nodes, scores);
  return policy_first_best(scores);
}
"""


class PlannersModel:
    """As a plant. It moves as the planner predicts, and pays and ends as the nearest kept step did."""

    def __init__(self, planner: Planner) -> None:
        e, self.spec, self._planner = planner.memory.experience, planner.spec, planner
        self.states, arrivals, self._steps = (a[: e.counts.kept] for a in (e.states, e.next_states, e.steps))
        self._spread, reached = arrivals.std(axis=0) + 1e-30, set(map(tuple, arrivals.tolist()))
        self._starts = [state for state in self.states.tolist() if tuple(state) not in reached]
        self._nearest = KDTree(self._place(arrivals, self._steps["action"]))

    def _place(self, states: Array, actions: Any) -> Array:
        return np.column_stack([states / self._spread, _JITTER * np.divide(actions, self.spec.actions)])

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state = self._rng.choice(self._starts or self.states)
        return self._state, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        path = self._planner.predict(np.array([self._state] * 2), np.array([action] * 2), 0)
        self._state, step = path[0], self._steps[self._nearest.query(self._place(path, [action])[0])[1]]
        return self._state, step["reward"], step["ended"], False, {}


class ChooserTeacher:
    own: Network | None = None

    def __init__(self, learner: Learner, simulation: Simulation | None) -> None:
        self._learner, spec, known = learner, learner.spec, []
        if isinstance(learner, Planner) and learner.memory.experience.counts.kept:
            known.append((model := PlannersModel(learner)).states)
            simulation = simulation or Simulation("In the learner's model", lambda: model)
        self._simulation, self._rng = simulation, np.random.default_rng(0)
        if simulation:
            known.append(simulation.run(self._greedy, 0)[0])
        self._states = self._near(known) if known else self._anywhere()
        period, rows = np.subtract(spec.high, spec.low), []
        for i, (centre, spread) in enumerate(zip(self._states.mean(0), self._states.std(0), strict=True)):
            if i in spec.wraps:
                rows += [(i, SINE, turn * period[i], 1 / period[i]) for turn in (0, -0.25)]
            else:
                rows.append((i, LINEAR, centre, 1 / spread if spread > 1e-6 * abs(centre) else 0.0))
        self._sources, *columns = map(np.array, zip(*rows, strict=True))
        self._inputs, self.shape = Inputs(*columns), (len(rows) + 1, spec.actions)
        self._values: dict[bytes, Array] = {}

    def _near(self, known: list[Array]) -> Array:
        states = np.vstack([self._rng.choice(part, _SAMPLES // len(known)) for part in known])
        sizes = _JITTER * self._rng.random((len(states), 1)) ** 2 * states.std(axis=0)
        return self._rng.normal(states, sizes)

    def _anywhere(self) -> Array:
        low, high = np.nan_to_num([self._learner.spec.low, self._learner.spec.high], posinf=1, neginf=-1)
        return self._rng.uniform(low, high, (_SAMPLES, len(low)))

    def _greedy(self) -> Choose:
        return lambda state, _: self._learner.greedy(state)

    def _read(self, states: Array) -> Array:
        x = (states[:, self._sources] - self._inputs.centres) * self._inputs.gains
        x = np.where(self._inputs.shapes == SINE, np.sin(2 * np.pi * x), x.clip(-FURTHEST, FURTHEST))
        return np.column_stack([x, np.ones(len(x))]).astype(np.float32)

    def _labelled(self, states: Array) -> Array:
        """Their inputs. The teacher's values there are kept."""
        x = self._read(states)
        self._values |= {row.tobytes(): self._learner.values(s)[0] for row, s in zip(x, states, strict=True)}
        return x

    def _regrets(self, inputs: Array) -> Array:
        values = np.array([self._values[row.tobytes()] for row in inputs])
        return np.array(values.max(axis=1, keepdims=True) - values)

    def write(self, header: Header, network: Network) -> None:
        add_network(header, network, fixed=True)
        add_inputs(header, self._inputs, fixed=True)
        header.table("sources", self._sources, np.uint8)
        header.code(maths.first_best("policy_sum"))
        header.code(_ACTION)

    def samples(self) -> Array:
        return self._labelled(self._states)

    def try_out(self, network: Network | None, seed: int) -> Trial:
        def choose(state: Any, _: object) -> int:
            assert network
            return int(network.outputs(self._read(np.array([state]))).argmax())

        if not self._simulation:
            return Trial(self._labelled(self._anywhere()), None)
        states, earned = self._simulation.run((lambda: choose) if network else self._greedy, seed)
        return Trial(self._labelled(states), earned)

    def loss_gradient(self, inputs: Array) -> Callable[[Array, Array], Array]:
        """Of the cross entropy, with each state weighted by what a wrong action costs there."""
        regrets = self._regrets(inputs)
        best, stakes = regrets == 0, regrets.mean(axis=1, keepdims=True)
        stakes = (
            (stakes / (np.quantile(stakes, _HEAVIEST) or stakes.max() or 1)).clip(0, 1).astype(np.float32)
        )
        wanted = (best / best.sum(axis=1, keepdims=True)).astype(np.float32)
        return lambda rows, outputs: stakes[rows] * (softmax(outputs, axis=1) - wanted[rows])

    def describe_cost(self, network: Network) -> str:
        x, ours = self.try_out(network, 1)
        if self._simulation and ours is not None:
            return compare(self._simulation.place, ours, self.try_out(None, 1).mean_return or 0.0)
        lost = self._regrets(x)[np.arange(len(x)), network.outputs(x).argmax(axis=1)]
        return (
            f"It takes the learner's action in {np.mean(lost == 0):.1%} of random states, and by the "
            f"learner's values the mean choice gives up {lost.mean():.2g} of return. This learner has no "
            "model, so give --plant TASK to measure whole episodes."
        )
