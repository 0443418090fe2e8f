"""The MicroPython file, under the unix port, as a `Board`. Its callbacks cross a pipe."""

import dataclasses
import functools
import json
import os
import subprocess

from firmware_stub.build import MICROPYTHON
from tests.firmware_stub.board import Board
from tests.firmware_stub.c_plant import EXTRAS, need_board


@functools.cache
def _interpreter():
    """It ends when this process does, at the end of its input."""
    need_board("micropython")
    line, env = ["micropython", EXTRAS / "hooks.py"], os.environ | {"MICROPYPATH": str(MICROPYTHON)}
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)


class MicroBoard(Board):
    _fault = None

    def _call(self, *message):
        process = _interpreter()
        while True:
            line = json.dumps([self.now, self._fault, message]).replace("Infinity", "1e999")
            print(line, file=process.stdin, flush=True)
            name, *arguments = json.loads(process.stdout.readline())
            if name == "return":
                return arguments[0]
            assert name != "raise", arguments[0]
            arguments = [tuple(value) if isinstance(value, list) else value for value in arguments]
            message = "return", getattr(self, name)(*arguments)

    def begin(self, period_us, **extra):
        attributes = dataclasses.asdict(self.spec) | {"rate": period_us and 1e6 / period_us} | extra
        return self._call("begin", attributes)

    def write(self, data):
        return self.take(bytes.fromhex(data))

    def run(self):
        data = bytes(self.incoming)
        self.incoming.clear()
        return self._call("poll", data.hex())

    def rejected(self):
        return self._call("rejected")

    def set_tick(self, tick):
        self._call("set_tick", tick)

    def fault(self, text):
        self._fault = text

    def clear_fault(self):
        self._fault = None
