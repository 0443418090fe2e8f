"""Serial framing: COBS(message + CRC-32) between zero bytes. Whatever else arrives is text or noise."""

import re
import zlib
from collections import deque

from cobs import cobs

from protocol.messages import MAX_MESSAGE_BYTES
from protocol.text import plain

OVERHEAD = 7
"""The bytes that a frame adds to a short message: two zeros, the COBS code and the CRC."""
MAX_FRAME_BYTES = MAX_MESSAGE_BYTES + 16
_RESIDUE = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32, low byte first.
_NOT_TEXT = re.compile("[\x00-\x06\x0e-\x1a\x1c-\x1f\x7f\ufffd]")


def frame(payload: bytes) -> bytes:
    return b"\0%b\0" % cobs.encode(payload + zlib.crc32(payload).to_bytes(4, "little"))


class Deframer:
    """Takes bytes in any pieces, and sorts them into `payloads`, lines of `log` and a count of `damaged`."""

    def __init__(self) -> None:
        self.payloads: deque[bytes] = deque()
        self.log: deque[str] = deque(maxlen=100)
        self.damaged = 0
        self.oversized = 0
        self._rest = b""

    def feed(self, data: bytes) -> None:
        *pieces, rest = (self._rest + data).split(b"\0")
        for piece in pieces:
            if piece:
                self._sort(piece)
        if rest:
            # No zero need follow a line of text. Part of a frame can't pass for one: 0x9N is not text.
            lines, newline, after = rest.rpartition(b"\n")
            if newline and self._take_text(lines):
                rest = after
            if len(rest) > MAX_FRAME_BYTES:
                self._sort(rest)
                rest = b""
        self._rest = rest

    def _sort(self, piece: bytes) -> None:
        try:
            body = cobs.decode(piece)
        except cobs.DecodeError:
            body = b""
        if len(body) > 4 and zlib.crc32(body) == _RESIDUE:
            self.payloads.append(body[:-4])
        elif piece.strip() and not self._take_text(piece):
            self.damaged += 1
            self.oversized += len(piece) > MAX_FRAME_BYTES

    def _take_text(self, piece: bytes) -> bool:
        text = piece.decode(errors="replace")
        if not text.strip() or _NOT_TEXT.search(text):
            return False
        self.log.extend(plain(line.strip()[:200]) for line in text.splitlines() if line.strip())
        return True
