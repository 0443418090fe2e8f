"""The floor: a state and an action as msgpack between two processes, with nothing else.

Both ends spin and yield, which is the quickest way to wait. Each function returns times in µs.
"""

import contextlib
import multiprocessing
import os
import tty
from select import select
from time import perf_counter as clock

import msgpack
import zmq

from controller.runtime.demo import free_address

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
    """Back to back, or at `rate` calls a second."""
    times, deadline = [], clock()
    for _ in range(count + 100):
        while rate and clock() < deadline:
            os.sched_yield()
        began = clock()
        call()
        times.append((clock() - began) * 1e6)
        deadline = began + 1 / rate if rate else 0
    return times[100:]


def _ready(socket):
    while not socket.get(zmq.EVENTS) & 1:
        os.sched_yield()
    return socket


def _zeromq_controller(address):
    socket = zmq.Context().socket(zmq.DEALER)
    socket.connect(address)
    socket.send(b"")
    while True:
        state = msgpack.unpackb(_ready(socket).recv())
        socket.send(msgpack.packb([3, state[1], state[2], 1]))


def zeromq_echo(count, rate):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.bind(address := free_address())
        with other_process(_zeromq_controller, address):
            peer = socket.recv_multipart()[0]

            def call():
                socket.send(peer, zmq.SNDMORE)
                socket.send(msgpack.packb(STATE, use_single_float=True))
                _ready(socket).recv()
                msgpack.unpackb(socket.recv())

            return time_calls(call, count, rate)


def _read(descriptor):
    while not select([descriptor], (), (), 0)[0]:
        os.sched_yield()
    return msgpack.unpackb(os.read(descriptor, 4096))


def _pty_controller(path):
    descriptor = os.open(path, os.O_RDWR | os.O_NOCTTY)
    while True:
        state = _read(descriptor)
        os.write(descriptor, msgpack.packb([3, state[1], state[2], 1]))


def pty_echo(count, rate):
    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def call():
        os.write(ours, msgpack.packb(STATE, use_single_float=True))
        _read(ours)

    with open(ours), open(theirs), other_process(_pty_controller, os.ttyname(theirs)):
        return time_calls(call, count, rate)
