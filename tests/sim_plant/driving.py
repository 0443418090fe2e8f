"""A bare controller, with no learner, and a plant served in a thread."""

import contextlib
import threading
from time import perf_counter as clock

from protocol.connection import Connection
from protocol.links import open_link
from sim_plant import serve
from tests.helpers import free_address


@contextlib.contextmanager
def connected(address, **options):
    with open_link(address, **options) as link:
        connection = Connection(link, spin="never")
        connection.greet(patience=60)
        connection.start()
        yield connection


def drive(connection, until, action=1):
    """Answer every state until a condition holds. Returns the readings."""
    readings, ends = [], clock() + 60
    while not until():
        assert clock() < ends, "it did not happen in time"
        if reading := connection.read(clock() + 0.005):
            readings.append(reading)
            connection.answer(reading.tick, action)
    return readings


@contextlib.contextmanager
def served(plant, rate=None, address=None, **options):
    """Yields the address."""
    address, stop = address or free_address(), threading.Event()
    options |= {"stop": stop.is_set, "spin": "never"}
    thread = threading.Thread(target=serve, args=(plant, address, rate), kwargs=options, daemon=True)
    thread.start()
    try:
        yield address
    finally:
        stop.set()
        thread.join(60)
        assert not thread.is_alive()
