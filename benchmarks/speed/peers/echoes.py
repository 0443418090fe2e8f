"""The floor: a state and an action as msgpack between two processes, with nothing else.

Both ends spin and yield, unless they are told to block. A `tuned` echo also waits as tickwise does.
"""

import contextlib
import fcntl
import math
import multiprocessing
import os
import termios
import tty
from select import select
from time import perf_counter as clock

import msgpack
import zmq

from controller.runtime.demo import free_address
from protocol.links.io_thread import IoThread

STATE = [6, 2**31, 1000, [0.5, 0.5], -1.0, 1, 1, 0, 50, 0]


@contextlib.contextmanager
def other_process(function, *arguments, method="spawn"):
    process = multiprocessing.get_context(method).Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def time_calls(call, count, rate=None):
    """In µs. Back to back, or at `rate` calls a second."""
    times, deadline = [], clock()
    for _ in range(count + 100):
        while rate and clock() < deadline:
            os.sched_yield()
        began = clock()
        call()
        times.append((clock() - began) * 1e6)
        deadline = began + 1 / rate if rate else 0
    return times[100:]


def _ready(socket, spin):
    while spin and not socket.get(zmq.EVENTS) & 1:
        os.sched_yield()
    return socket


def _socket(context, kind, tuned):
    """With what to call after a send. If `tuned`, that brings ZeroMQ's thread close, as tickwise does."""
    with (thread := IoThread()).starting():
        return context.socket(kind), thread.keep_close if tuned else lambda: None


def _zeromq_controller(address, spin, tuned):
    socket, keep_close = _socket(zmq.Context(), zmq.DEALER, tuned)
    socket.connect(address)
    socket.send(b"")
    while True:
        state = msgpack.unpackb(_ready(socket, spin).recv())
        socket.send(msgpack.packb([3, state[1], state[2], 1]))
        keep_close()


@contextlib.contextmanager
def zeromq_echo(spin=True, tuned=False):
    """Yields a function that makes one exchange."""
    socket, keep_close = _socket(context := zmq.Context(), zmq.ROUTER, tuned)
    with context, socket:
        socket.bind(address := free_address())
        with other_process(_zeromq_controller, address, spin, tuned):
            peer = socket.recv_multipart()[0]

            def call():
                socket.send(peer, zmq.SNDMORE)
                socket.send(msgpack.packb(STATE, use_single_float=True))
                keep_close()
                _ready(socket, spin).recv()
                msgpack.unpackb(socket.recv())

            yield call


def _has_bytes(descriptor, tuned):
    """If `tuned`, it asks as tickwise does, which never sleeps."""
    if tuned:
        return fcntl.ioctl(descriptor, termios.FIONREAD, b"\0\0\0\0") != b"\0\0\0\0"
    return select([descriptor], (), (), 0)[0]


def _read(descriptor, spin, tuned):
    while spin and not _has_bytes(descriptor, tuned):
        os.sched_yield()
    return msgpack.unpackb(os.read(descriptor, 4096))


def _pty_controller(path, spin, tuned):
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
    while True:
        state = _read(descriptor, spin, tuned)
        os.write(descriptor, msgpack.packb([3, state[1], state[2], 1]))


@contextlib.contextmanager
def pty_echo(spin=True, tuned=False):
    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def call():
        os.write(ours, msgpack.packb(STATE, use_single_float=True))
        _read(ours, spin, tuned)

    with open(ours), open(theirs), other_process(_pty_controller, os.ttyname(theirs), spin, tuned):
        yield call


def round_trips(echo, count, rate, spin=True):
    with echo(spin) as call:
        return time_calls(call, count, rate)


def failed_share(echo, count, rate):
    """Of deadlines that are missed or skipped, by a plant's own rules.

    A tick is missed if its answer comes after the next deadline. A tick that starts over half a period
    late skips a deadline for each period.
    """
    with echo() as call:
        time_calls(call, 0)
        missed, skipped, deadline = 0, 0, clock()
        for _ in range(count):
            while (now := clock()) < deadline:
                os.sched_yield()
            late = max(math.ceil((now - deadline) * rate - 0.5), 0)
            skipped, deadline = skipped + late, deadline + (1 + late) / rate
            call()
            missed += clock() > deadline
    return (missed + skipped) / (count + skipped)
