"""Serial framing: COBS(message + CRC-32) between zero bytes. Whatever else arrives is text or noise."""

import re
import zlib
from collections import deque

from cobs import cobs

from protocol.errors import BadMessage, PeerError
from protocol.messages import MAX_MESSAGE_BYTES, decode
from protocol.text import plain

OVERHEAD = 7
"""The bytes that a frame adds to a short message: two zeros, the COBS code and the CRC."""
MAX_FRAME_BYTES = MAX_MESSAGE_BYTES + 16
_RESIDUE = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32, low byte first.
_EVIDENCE = 5  # Of this many failed frames, most must agree before the CRC is blamed.
_NOT_TEXT = re.compile("[\x00-\x06\x0e-\x1a\x1c-\x1f\x7f\ufffd]")


def frame(payload: bytes) -> bytes:
    return b"\0%b\0" % cobs.encode(payload + zlib.crc32(payload).to_bytes(4, "little"))


def _is_message(payload: bytes) -> bool:
    try:
        decode(payload)
    except (BadMessage, PeerError):
        return False
    return True


def _crc_fault(body: bytes) -> str | None:
    """None for noise, which is what a wrong baud rate gives."""
    for size in (4, 2, 1, 0):
        message, check = body[: len(body) - size], body[len(body) - size :]
        if not _is_message(message):
            continue
        if size != 4:
            return f"each has {size} bytes of CRC, and needs the 4 of a CRC-32"
        if int.from_bytes(check, "big") == zlib.crc32(message):
            return "each CRC is reversed (big-endian); send its low byte first"
        if int.from_bytes(check, "little") == zlib.crc32(message) ^ 0xFFFFFFFF:
            return "each CRC lacks its final inversion by 0xFFFFFFFF"
        return "each CRC is wrong; it must be zlib's CRC-32 of the message, low byte first"
    return None


class Deframer:
    """Takes bytes in any pieces, and sorts them into `payloads`, lines of `log` and a count of `damaged`."""

    def __init__(self) -> None:
        self.payloads: deque[bytes] = deque()
        self.log: deque[str] = deque(maxlen=100)
        self.damaged = 0
        self.oversized = 0
        self._rest = b""
        self._failed: deque[bytes] = deque(maxlen=_EVIDENCE)  # The newest bodies since a good frame.

    @property
    def wrong_crc(self) -> str | None:
        """Set if the frames since the last good one hold whole messages, and all fail their CRC one way."""
        faults = [_crc_fault(body) for body in self._failed]
        return next((fault for fault in faults if fault and faults.count(fault) > _EVIDENCE // 2), None)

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
            if self._failed:
                self._failed.clear()
        elif piece.strip() and not self._take_text(piece):
            self.damaged += 1
            self._failed.append(body)
            self.oversized += len(piece) > MAX_FRAME_BYTES

    def _take_text(self, piece: bytes) -> bool:
        text = piece.decode(errors="replace")
        if not text.strip() or _NOT_TEXT.search(text):
            return False
        self.log.extend(plain(line.strip()[:200]) for line in text.splitlines() if line.strip())
        return True
