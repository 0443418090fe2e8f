"""Taking commands, in a thread of the worker's, so that no disk holds one up."""

import contextlib
import json
import os
import secrets
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zmq

from controller.runtime.commands.client import LONGEST_COMMAND
from controller.runtime.commands.command import Command, Verb
from controller.runtime.commands.directory import Entry, add, live_runs, own_key_path, remove
from controller.runtime.commands.mailbox import Mailbox
from controller.runtime.demo import free_address
from protocol.errors import TickwiseError, UsageError
from protocol.links.endpoint import Endpoint, listening_address
from protocol.links.keys import write_key
from protocol.spec import Spec

_HANDSHAKE_BYTES = 1024
_DONE = {
    Verb.PAUSE: "paused: the plant is told to go safe",
    Verb.RESUME: "resumed: a paused plant starts a new episode",
    Verb.FREEZE: "frozen: the policy drives as it is, and nothing is learned",
    Verb.LEARN: "learning",
    Verb.SET: "{} until another is sent",
    Verb.RELEASE: "{}: the plant's own is followed",
}


class CommandServer:
    """It listens at `address` for holders of `key`. With no address, it makes both up for this user alone.

    `learns` is false for a run that could keep nothing of what it learned.
    """

    def __init__(self, mailbox: Mailbox, spec: Spec, learns: bool, address: str | None, key: str | None):
        self._mailbox, self._spec, self._learns = mailbox, spec, learns
        self._id, self._given = secrets.token_hex(8), address
        self._replying = threading.Lock()
        self._address = address or free_address()
        self._key = Path(key).absolute() if key and address else None

    def start(self, stack: contextlib.ExitStack, link: str, telemetry: str | None) -> dict[str, Any]:
        """It serves until `stack` closes. Returns what telemetry says of it."""
        live_runs()  # Clears the entry of a killed run, which may have had this address.
        stack.callback(remove, self._id)
        if not (key := self._key):
            write_key(key := own_key_path(self._id))
        endpoint = Endpoint(zmq.REP, self._address, key)
        endpoint.listen(False, LONGEST_COMMAND + _HANDSHAKE_BYTES)
        local = listening_address(self._address, True)
        local = local.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        entry = Entry(self._id, local, str(key), os.getppid(), self._spec.name, link, telemetry)
        add(entry)
        threading.Thread(target=self._serve, args=(endpoint,), daemon=True).start()
        stack.callback(self._stop, endpoint)
        return {"id": self._id, "port": urlsplit(local).port if self._given else None}

    def _stop(self, endpoint: Endpoint) -> None:
        """A command may be the last thing that a run does, and its reply must still go out."""
        with self._replying:
            pass
        endpoint.socket.context.term()  # Ends the thread's wait, and returns once it has closed the socket.

    def _serve(self, endpoint: Endpoint) -> None:
        with endpoint.socket as socket, contextlib.suppress(zmq.ContextTerminated):
            while True:
                text = b" ".join(socket.recv_multipart()).decode(errors="replace")
                with self._replying:
                    try:
                        reply = {"status": 0, "text": self._carry_out(text)}
                    except TickwiseError as error:
                        reply = {"status": error.status, "text": str(error)}
                    socket.send(json.dumps(reply).encode())

    def _carry_out(self, text: str) -> str:
        command = Command.parse(text, self._spec)
        if command.verb == Verb.LEARN and not self._learns:
            raise UsageError("this run was started to learn and save nothing; start another to learn")
        if not self._mailbox.deliver(command):
            raise TickwiseError("the run has stalled or ended, so the command was dropped")
        return _DONE[command.verb].format(command.text(self._spec))
