"""Three rigs that no default was chosen on. Their PIDs are tuned by `python -m benchmarks.rigs.pids`."""

import math
from collections import deque

from sim_plant.tasks.rig import SUBSTEPS, Gains, Rig, Sensor


class FourTanks(Rig):
    """Each of two pumps feeds a lower tank, and the tank that drains into the other (Johansson 2000).

    `x` holds the levels of the lower tanks, and then of those above them.
    """

    name, step_seconds, steps, span = "four-tanks", 2.0, 400, 5.0
    start = (8.0, 8.0, 1.0, 1.0)
    sensors = (Sensor("left", "cm", 0.0, 25.0), Sensor("right", "cm", 0.0, 25.0))
    setpoint_ranges = ((10.0, 15.0), (10.0, 15.0))
    drive_names = ("left pump", "right pump")
    pid = Gains(5.39, 0.727, 8.89, 75.3)
    areas, outlets = (28.0, 32.0, 28.0, 32.0), (0.071, 0.057, 0.071, 0.057)  # cm²

    def move(self, dt, drives):
        left, right = (10 * (drive + 1) for drive in drives)  # cm³/s
        out = [
            outlet * math.sqrt(2 * 981 * level) for outlet, level in zip(self.outlets, self.x, strict=True)
        ]
        fed = 0.7 * left + out[2], 0.6 * right + out[3], 0.4 * right, 0.3 * left
        self.x = [max(self.x[i] + dt * (fed[i] - out[i]) / self.areas[i], 0.0) for i in range(4)]

    def sense(self):
        return [level + self.noise(0.02) for level in self.x[:2]]


class Hopper(Rig):
    """A belt takes eight ticks to bring grain to a hopper that empties at a steady rate.

    `x` is the load, from half full, and the rate at which it grows.
    """

    name, step_seconds, steps, span = "hopper", 0.5, 400, 30.0
    start = (0.0, 0.0)
    sensors = (Sensor("load", "kg", -40.0, 40.0),)
    setpoint_ranges = ((-15.0, 15.0),)
    pid = Gains(6.19, 0.164, 13.4, 1.82)

    def reset(self, *, seed=None):
        self._belt = deque([1.0] * 8 * SUBSTEPS)
        return super().reset(seed=seed)

    def move(self, dt, drives):
        self._belt.append(1.1 * (drives[0] + 1))  # kg/s
        growth = self._belt.popleft() - 1.0
        self.x = [self.x[0] + dt * growth, growth]
        self.end_stops(speed=1, bounce=0.0)

    def sense(self):
        return [round(self.x[0] + self.noise(0.05), 1)]


class Boat(Rig):
    """An autopilot, on Nomoto's model. The rudder is slow, and a gusting wind turns the boat.

    `x` is the heading, its rate, the rudder's angle and the wind, as the rudder that would match it.
    """

    name, step_seconds, steps, span = "boat", 0.2, 400, 2.0
    start = (0.0, 0.0, 0.0, 0.05)
    sensors = (Sensor("heading", "rad", -math.pi, math.pi, wraps=True),)
    setpoint_ranges = ((-1.0, 1.0),)
    drive_names = ("rudder",)
    pid = Gains(6.86, 0.0948, 36.1, 3.63)

    def move(self, dt, drives):
        heading, rate, rudder, wind = self.x
        rudder += min(max(0.6 * drives[0] - rudder, -0.4 * dt), 0.4 * dt)
        wind += dt * (0.05 - wind) / 20 + self.noise(0.01 * math.sqrt(dt))
        rate += dt * (0.6 * (rudder + wind) - rate) / 2.5
        self.x = [heading + dt * rate, rate, rudder, wind]

    def sense(self):
        return [math.remainder(self.x[0] + self.noise(0.003), math.tau)]


UNSEEN = FourTanks, Hopper, Boat
