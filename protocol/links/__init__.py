"""Links, opened by address: `tcp://host:port`, `ipc://path`, a serial port or a pyserial URL."""

from pathlib import Path

from protocol.errors import UsageError
from protocol.links.base import Link

__all__ = ["DEFAULT_BAUD", "Link", "open_link"]

DEFAULT_BAUD = 115_200


def open_link(
    address: str,
    *,
    listen: bool = False,
    baud: int = DEFAULT_BAUD,
    key: str | Path | None = None,
    insecure: bool = False,
    dtr_rts: bool = True,
) -> Link:
    """The plant's end if `listen`, else the controller's. A plant may also give `pty:PATH`."""
    if address.startswith(("tcp://", "ipc://")):
        from protocol.links.zeromq import ConnectingLink, ListeningLink

        return ListeningLink(address, key, insecure) if listen else ConnectingLink(address, key)
    if key:
        raise UsageError(f"--key is for tcp:// and ipc:// links, and {address} is a serial port")
    from protocol.links.serial_line import SerialLink

    return SerialLink(address, baud, listen, dtr_rts)
