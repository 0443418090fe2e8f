"""Steering a run while it goes on: what the commands are, and their way from a user to the loop.

A `client` finds a run in the `directory`, and sends a line of text. The `server`, in the worker,
checks it and leaves it in shared memory, where the loop looks after each tick.
"""
