"""The worker: a second process that does all of a run's work that has no deadline.

It follows the journal in shared memory, and from it keeps the statistics, publishes telemetry,
draws the display, appends to the recording and writes checkpoints. The control loop therefore
never waits for a disk, a terminal, a viewer or the interpreter's lock.
"""
