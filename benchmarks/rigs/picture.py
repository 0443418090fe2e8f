"""Draws the README's picture: the ball and beam's first episodes, beside its tuned PID on the same setpoints.

python -m benchmarks.rigs.picture docs/images/ball-beam.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from controller import make_learner
from sim_plant.tasks.pid import pid_episodes
from sim_plant.tasks.rigs import BallBeam
from tests.learning import drive

EPISODES = 4


class Traced(BallBeam):
    def __init__(self):
        super().__init__()
        self.trace = []

    def step(self, action):
        result = super().step(action)
        self.trace.append((100 * self.x[0], 100 * self.setpoints[0], action[0]))
        return result


if __name__ == "__main__":
    learned, tuned = Traced(), Traced()
    drive(make_learner(learned.spec), learned, EPISODES * BallBeam.steps)
    pid_episodes(tuned, EPISODES)
    (ours, setpoints, our_drives), (theirs, _, their_drives) = (
        np.transpose(r.trace) for r in (learned, tuned)
    )
    seconds = np.arange(len(ours)) * BallBeam.step_seconds
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    position, effort = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    position.plot(seconds, setpoints, "k--", linewidth=0.8, label="setpoint")
    position.plot(seconds, theirs, color="tab:orange", label="tuned PID")
    position.plot(seconds, ours, color="tab:blue", label="tickwise, from nothing")
    effort.plot(seconds, np.clip(their_drives, -1, 1), color="tab:orange", linewidth=0.6)
    effort.plot(seconds, our_drives, color="tab:blue", linewidth=0.8)
    for episode in range(1, EPISODES):
        position.axvline(seconds[episode * BallBeam.steps], color="0.8", linewidth=0.8)
    position.set(ylabel="ball position (cm)", xlim=(0, seconds[-1]))
    effort.set(ylabel="drive", xlabel="seconds on the rig; a grey line starts an episode")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(sys.argv[1], dpi=90)
