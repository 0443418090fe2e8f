"""Sending a command to a run."""

import contextlib
import json
import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import zmq

from controller.runtime.commands.directory import live_runs
from protocol.errors import PeerError, TickwiseError, UsageError
from protocol.links.endpoint import Endpoint
from protocol.text import plain

LONGEST_COMMAND = 256
"""In bytes."""
_PATIENCE, _POLL_MS = 3.0, 50


class Target(NamedTuple):
    address: str
    key: str


def find_run(to: str | None, key: str | None) -> Target:
    """`to` is the process, link or telemetry address of a run of this user's, or an address for `key`."""
    runs = live_runs()
    named = [run for run in runs if to in (None, str(run.pid), run.link, run.telemetry)]
    if len(named) == 1 and (to or not key):
        return Target(named[0].address, named[0].key)
    if to and key:
        return Target(to, key)
    if key:
        raise UsageError("--key goes with --to, and the address that the run was given as --commands")
    listing = "".join("\n" + plain(f"  --to {run.pid}: {run.plant} at {run.link}") for run in runs)
    if named:
        raise UsageError(f"several runs are going, so nothing was sent; name one:{listing}")
    raise TickwiseError(
        f"no run of yours is going on this machine{f' at {to}' * bool(to)}; "
        f"for one on another, give --to tcp://HOST:PORT and --key FILE{listing}"
    )


def watched_run(telemetry: str, announced: dict[str, Any] | None, key: str | None) -> Target:
    """The run that publishes at `telemetry`. `announced` is its snapshot's `commands`."""
    announced = announced or {}
    for run in live_runs():
        if run.id == announced.get("id"):
            return Target(run.address, run.key)
    if key and (port := announced.get("port")):
        return Target(f"tcp://{urlsplit(telemetry).netloc.rpartition(':')[0]}:{port}", key)
    raise TickwiseError("this run is not yours on this machine; it needs --commands, and both ends --key")


def send(target: Target, text: str) -> str:
    """Returns what the run did, once it has done it."""
    if len(request := text.encode(errors="replace")) > LONGEST_COMMAND:
        raise UsageError(f"a command is limited to {LONGEST_COMMAND} bytes")
    endpoint, ends = Endpoint(zmq.REQ, target.address, target.key), time.monotonic() + _PATIENCE

    def wait(event: int, trouble: str) -> None:
        while not endpoint.socket.poll(_POLL_MS, event):
            try:
                endpoint.check_handshake()
            except PeerError as error:
                raise PeerError(f"{error}; or it is not the address that --commands was given") from None
            if time.monotonic() > ends:
                raise TickwiseError(trouble)

    endpoint.socket.immediate, endpoint.socket.linger = True, 0  # Nothing is left to arrive later.
    endpoint.connect()
    with contextlib.closing(endpoint):
        wait(zmq.POLLOUT, f"no run takes commands at {target.address}, so nothing was sent")
        endpoint.socket.send(request)
        wait(zmq.POLLIN, f"the run at {target.address} did not answer, so check whether it has obeyed")
        reply = json.loads(endpoint.socket.recv())
    if reply["status"]:
        raise (UsageError if reply["status"] == UsageError.status else TickwiseError)(plain(reply["text"]))
    return plain(reply["text"])
