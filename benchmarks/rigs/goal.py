"""A reward that moves the goal: 90% of the setpoint, at a price on effort."""


def reward(previous_state, action, state):
    reading, setpoint = state
    return -abs(reading - 0.9 * setpoint) - 0.01 * abs(setpoint) * action[0] ** 2
