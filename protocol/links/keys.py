"""Key files: one CURVE secret that both ends hold."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Any

import zmq
from zmq.utils import z85

from protocol.errors import UsageError


def write_key(path: Path) -> None:
    """Make a key file that only its owner can read. An existing file is never replaced."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UsageError(f"{path} exists already, and a key is never overwritten") from None
    with open(descriptor, "w") as file:
        file.write(f"# A tickwise key. Whoever holds it can drive the plant.\n{os.urandom(32).hex()}\n")


def read_key(path: str | Path) -> tuple[bytes, bytes]:
    """The public and the secret key, as ZeroMQ takes them."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(4096).splitlines()
        secret = bytes.fromhex("".join(line.partition("#")[0].strip() for line in lines))
    except OSError as error:
        raise UsageError(f"cannot read the key file {path}: {error.strerror}") from None
    except ValueError:
        secret = b""
    if len(secret) != 32:
        raise UsageError(f"{path} is not a key file; make one with: controller keygen FILE")
    return zmq.curve_public(z85.encode(secret)), z85.encode(secret)


def admit_only(context: zmq.Context[Any], public_key: bytes) -> None:
    """Answer the context's authentication requests (ZeroMQ RFC 27) until it ends.

    pyzmq's own authenticator needs an event loop of a kind that is not the default on Windows.
    """
    requests = context.socket(zmq.REP)
    requests.linger = 0
    requests.bind("inproc://zeromq.zap.01")
    wanted = [b"CURVE", z85.decode(public_key)]

    def answer() -> None:
        with requests, contextlib.suppress(zmq.ContextTerminated):
            while True:
                version, request, _domain, _address, _identity, *credentials = requests.recv_multipart()
                status = b"200" if credentials == wanted else b"400"
                requests.send_multipart([version, request, status, b"", b"", b""])

    threading.Thread(target=answer, name="tickwise keys", daemon=True).start()
