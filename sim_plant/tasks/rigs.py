"""Five bench rigs, wired as people wire them: one drive, a coarse or noisy sensor, and no speeds."""

import math
from collections.abc import Sequence

from sim_plant.tasks.rig import Gains, Rig, Sensor

COUNTS_PER_TURN = 2048


def encoder(angle: float) -> float:
    return round(angle * COUNTS_PER_TURN / math.tau) * math.tau / COUNTS_PER_TURN


class Servo(Rig):
    """A geared DC motor with dry friction. `x` is its angle and speed."""

    name, step_seconds, steps, span = "servo", 0.005, 400, 4.0
    start = (0.0, 0.0)
    sensors = (Sensor("angle", "rad", -3.0, 3.0),)
    setpoint_ranges = ((-2.0, 2.0),)
    pid = Gains(29.3, 0.0314, 114, 1.25)
    top_speed, lag, friction = 25.0, 0.08, 30.0  # rad/s, s, rad/s²

    def move(self, dt: float, drives: Sequence[float]) -> None:
        angle, speed = self.x
        speed += dt * ((self.top_speed * drives[0] - speed) / self.lag)
        speed = math.copysign(max(abs(speed) - dt * self.friction, 0.0), speed)
        self.x = [angle + dt * speed, speed]
        self.end_stops(speed=1, bounce=0.2)

    def sense(self) -> list[float]:
        return [encoder(self.x[0])]


class BallBeam(Rig):
    """A ball on a beam that a hobby servo tilts. `x` is the ball's position and speed, and the tilt."""

    name, step_seconds, steps, span = "ball-beam", 0.02, 500, 0.24
    start = (0.0, 0.0, 0.0)
    sensors = (Sensor("position", "m", -0.25, 0.25),)
    setpoint_ranges = ((-0.12, 0.12),)
    pid = Gains(4.54, 0.0182, 75.1, 2.57)
    full_tilt, off_level, lag = 0.15, 0.01, 0.08  # rad, rad, s
    rolling_gravity, sensor_noise = 7.0, 0.001  # m/s², m

    def move(self, dt: float, drives: Sequence[float]) -> None:
        position, speed, tilt = self.x
        tilt += dt * (self.full_tilt * drives[0] + self.off_level - tilt) / self.lag
        speed += dt * self.rolling_gravity * math.sin(tilt)
        self.x = [position + dt * speed, speed, tilt]
        self.end_stops(speed=1, bounce=0.3)

    def sense(self) -> list[float]:
        return [self.x[0] + self.noise(self.sensor_noise)]


class Heater(Rig):
    """One heater of the Temperature Control Lab, with the constants of its published model.

    `x` holds the temperatures of the sensor, the heater and its idle neighbour. A drive of -1 is off.
    """

    name, step_seconds, steps, span = "heater", 5.0, 240, 25.0
    default_rate = 50.0  # An episode of 20 minutes takes 5 s to watch.
    start = (21.0, 21.0, 21.0)
    sensors = (Sensor("temperature", "°C", 15.0, 90.0),)
    setpoint_ranges = ((30.0, 55.0),)
    pid = Gains(8.8, 0.804, 9.12, 2.65)
    room, full_heating = 21.0, 200 * 100 / 5720  # °C, °C/s
    sensor_lag, cooling_lag, coupling_lag = 140.0, 20.0, 100.0  # s
    sensor_noise, resolution = 0.043, 0.3223  # °C

    def move(self, dt: float, drives: Sequence[float]) -> None:
        sensor, heater, idle = self.x
        heating, across = self.full_heating * (drives[0] + 1) / 2, (heater - idle) / self.coupling_lag
        self.x = [
            sensor + dt * (heater - sensor) / self.sensor_lag,
            heater + dt * (heating + (self.room - heater) / self.cooling_lag - across),
            idle + dt * ((self.room - idle) / self.cooling_lag + across),
        ]

    def sense(self) -> list[float]:
        return [round((self.x[0] + self.noise(self.sensor_noise)) / self.resolution) * self.resolution]


class Flywheel(Rig):
    """A speed loop. After 20 episodes the battery sags and a brake drags."""

    name, step_seconds, steps, span = "flywheel", 0.01, 300, 1000.0
    start = (0.0,)
    sensors = (Sensor("speed", "rpm", -3000.0, 3000.0),)
    setpoint_ranges = ((300.0, 1300.0),)
    pid = Gains(4.28, 0.654, 0, 0)
    top_speed, sagged_speed, drag, sensor_noise = 3000.0, 2000.0, 400.0, 5.0  # rpm
    lag, good_episodes = 0.25, 20

    def move(self, dt: float, drives: Sequence[float]) -> None:
        worn = self.episode >= self.good_episodes
        steady = self.sagged_speed * drives[0] - self.drag if worn else self.top_speed * drives[0]
        self.x[0] += dt * (steady - self.x[0]) / self.lag

    def sense(self) -> list[float]:
        return [self.x[0] + self.noise(self.sensor_noise)]


class Furuta(Rig):
    """A rotary pendulum, with the published constants of Quanser's Qube. It starts hanging, at an angle of 0.

    `x` is the arm's angle, the pendulum's, and their speeds.
    """

    name, step_seconds, steps = "furuta", 0.01, 500
    start = (0.0, 0.0, 0.0, 0.0)
    sensors = (Sensor("arm", "rad", -2.3, 2.3), Sensor("pendulum", "rad", -math.pi, math.pi, wraps=True))
    held_below = 0.03
    """An episode whose settled error is under this has held the pendulum up."""
    centring = 0.02  # The error for each rad² that the arm is off centre.
    volts, motor_constant, resistance = 4.0, 0.042, 8.4  # V, N m/A, Ω
    arm_inertia, rod_inertia, swung_inertia, coupling = 2.306e-4, 1.331e-4, 9.985e-5, 1.316e-4  # kg m²
    weight_torque, damping = 1.519e-2, 5e-6  # N m, N m s

    def move(self, dt: float, drives: Sequence[float]) -> None:
        arm, rod, arm_speed, rod_speed = self.x
        sin, cos = math.sin(rod), math.cos(rod)
        motor = (
            self.motor_constant * (self.volts * drives[0] - self.motor_constant * arm_speed) / self.resistance
        )
        whirl = self.swung_inertia * sin * cos * arm_speed
        on_arm = motor - self.damping * arm_speed - 2 * whirl * rod_speed + self.coupling * sin * rod_speed**2
        on_rod = whirl * arm_speed - self.weight_torque * sin - self.damping * rod_speed
        inertia, cross = self.arm_inertia + self.swung_inertia * sin * sin, self.coupling * cos
        determinant = inertia * self.rod_inertia - cross * cross
        arm_speed += dt * (self.rod_inertia * on_arm - cross * on_rod) / determinant
        rod_speed += dt * (inertia * on_rod - cross * on_arm) / determinant
        self.x = [arm + dt * arm_speed, rod + dt * rod_speed, arm_speed, rod_speed]
        self.end_stops(speed=2, bounce=0.2)

    def sense(self) -> list[float]:
        return [encoder(self.x[0]), math.remainder(encoder(self.x[1]), math.tau)]

    def error(self, readings: Sequence[float]) -> float:
        return (1 + math.cos(readings[1])) / 2 + self.centring * readings[0] ** 2
