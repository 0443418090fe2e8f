"""A run on a live plant: the control loop, the agent, and the worker process."""
