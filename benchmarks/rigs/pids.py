"""The tuned PIDs, and how they are tuned: with the true rig at hand, for the least error plus a tenth of the
travel, over six episodes.

python -m benchmarks.rigs.pids
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.rigs import plants
from benchmarks.rigs.unseen import UNSEEN
from sim_plant.tasks.pid import pid_episodes
from sim_plant.tasks.rig import Gains


def figures(rig, episodes, seeds, share=1.0):
    """As [seed, episode, figure], with a `share` of the tuned gains."""
    gains, delay = rig.pid.scaled(share), getattr(rig, "delay_ticks", 0)
    return np.array([pid_episodes(rig(), episodes, seed, gains, delay) for seed in seeds])


def tune(rig):
    def cost(logs):
        tried = type(rig.__name__, (rig,), {"pid": Gains(*np.exp(logs).tolist())})
        error, _, travel, _ = figures(tried, 6, [100])[0].mean(axis=0)
        return error + 0.1 * travel

    start = np.log(rig.pid)
    options = {"maxfev": 200, "initial_simplex": np.vstack([start, start + np.eye(4)])}
    found = minimize(cost, start, method="Nelder-Mead", options=options).x
    return Gains(*(float(f"{gain:.3g}") for gain in np.exp(found)))


if __name__ == "__main__":
    for rig in (plants.FastServo, plants.LateServo, *plants.AWKWARD, *UNSEEN):
        print(rig.__name__, tune(rig), flush=True)
