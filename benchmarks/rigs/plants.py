"""More rigs: the servo under other conditions, and three that a PID finds awkward.

Each PID's gains are what `python -m benchmarks.rigs.pids` finds.
"""

import math
from collections import deque
from dataclasses import replace

from sim_plant.tasks.rig import SUBSTEPS, Gains, Rig, Sensor
from sim_plant.tasks.rigs import Servo, encoder


class FastServo(Servo):
    """With a tick five times shorter."""

    step_seconds, steps = 0.001, 2000
    pid = Gains(48.7, 0.0126, 764.0, 7.14)


class LateServo(Servo):
    """For a link that is two ticks late."""

    delay_ticks = 2
    pid = Gains(21.1, 0.0325, 120.0, 0.411)


class DegreeServo(Servo):
    """It reports thousandths of a degree from one end stop, and pays a thousand times as much, plus 50."""

    def __init__(self):
        super().__init__()
        low, high = self._converted(self.spec.low), self._converted(self.spec.high)
        self.spec = replace(self.spec, low=low, high=high, limits=((0, low[0], high[0]),))

    def _converted(self, state):
        return [1000 * math.degrees(angle + 3) for angle in state]

    def reset(self, *, seed=None):
        state, extras = super().reset(seed=seed)
        return self._converted(state), extras

    def step(self, action):
        state, reward, *rest = super().step(action)
        return self._converted(state), 1000 * reward + 50, *rest


class TwinRotor(Rig):
    """A beam with two propellers, each of which also turns it about the other's axis.

    `x` is its pitch and yaw, their speeds, and the propellers' speeds as shares of the fastest.
    """

    name, step_seconds, steps, span = "twin-rotor", 0.04, 400, 1.0
    start = (0.0,) * 6
    sensors = (Sensor("pitch", "rad", -1.0, 1.0), Sensor("yaw", "rad", -3.0, 3.0))
    setpoint_ranges = ((-0.4, 0.4), (-0.8, 0.8))
    drive_names = ("main", "tail")
    pid = Gains(3.78, 0.0939, 55.4, 0.0809)

    def move(self, dt, drives):
        pitch, yaw, pitch_speed, yaw_speed, *rotors = self.x
        rotors = [speed + dt * (drive - speed) / 0.15 for speed, drive in zip(rotors, drives, strict=True)]
        main, tail = (0.4 * speed + 0.6 * speed * abs(speed) for speed in rotors)
        pitch_speed += dt * (3.0 * main + 1.2 * tail - 2.0 * math.sin(pitch) - 0.35 * pitch_speed)
        yaw_speed += dt * ((2.5 * tail - 1.5 * main) * math.cos(pitch) - 0.9 * yaw_speed)
        self.x = [pitch + dt * pitch_speed, yaw + dt * yaw_speed, pitch_speed, yaw_speed, *rotors]
        self.end_stops(speed=2, bounce=0.2)

    def sense(self):
        return [encoder(self.x[0]), encoder(self.x[1])]


class Blower(Rig):
    """Air is heated at one end of a tube and measured at the other, ten ticks later.

    `x` holds the temperatures of the sensor and of the coil. The heat goes as the square of the voltage.
    """

    name, step_seconds, steps, span = "blower", 0.05, 400, 20.0
    start = (22.0, 22.0)
    sensors = (Sensor("temperature", "°C", 10.0, 85.0),)
    setpoint_ranges = ((30.0, 50.0),)
    pid = Gains(0.725, 0.0333, 4.01, 0.0309)

    def reset(self, *, seed=None):
        self._tube = deque([22.0] * 10 * SUBSTEPS)
        return super().reset(seed=seed)

    def move(self, dt, drives):
        sensor, coil = self.x
        self._tube.append(coil)
        heated = 22 + 50 * ((drives[0] + 1) / 2) ** 2
        self.x = [sensor + dt * (self._tube.popleft() - sensor) / 0.2, coil + dt * (heated - coil) / 0.6]

    def sense(self):
        return [self.x[0] + self.noise(0.08)]


class SpringCart(Rig):
    """A cart that a motor drags by a spring, through a driver with a dead band.

    `x` is the cart's position and speed, and then the motor's.
    """

    name, step_seconds, steps, span = "spring-cart", 0.02, 400, 0.4
    start = (0.0,) * 4
    sensors = (Sensor("position", "m", -0.4, 0.4),)
    setpoint_ranges = ((-0.2, 0.2),)
    pid = Gains(2.08, 0.000235, 1.69, 6.18)

    def move(self, dt, drives):
        cart, cart_speed, motor, motor_speed = self.x
        pull = 90 * (motor - cart) + 0.8 * (motor_speed - cart_speed)
        drive = math.copysign(max(abs(drives[0]) - 0.08, 0.0), drives[0])
        motor_speed += dt * ((0.9 * drive - motor_speed) / 0.1 - 0.5 * pull)
        cart_speed += dt * (pull - 0.5 * cart_speed)
        self.x = [cart + dt * cart_speed, cart_speed, motor + dt * motor_speed, motor_speed]
        self.end_stops(speed=1, bounce=0.3)

    def sense(self):
        return [self.x[0] + self.noise(0.0003)]


AWKWARD = TwinRotor, Blower, SpringCart
