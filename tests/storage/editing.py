"""Editing stored files as a tool would, so that every checksum still holds."""

import io
import json
import struct
import zipfile

import numpy as np

from controller.storage import recording_version_1
from controller.storage.recording import Recording, records

_PREAMBLE = struct.Struct("<24sQ")


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def unzip(content):
    """The header, and each array by its member's name."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]}
        return json.loads(archive.read("header.json")), arrays


def rezip(header, arrays):
    """An array may be given as its member's bytes."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            archive.writestr(name, array if isinstance(array, bytes) else npy(array))
    return file.getvalue()


def edit_checkpoint(path, edit):
    """`edit(header, arrays)` changes them in place."""
    edit(*(parts := unzip(path.read_bytes())))
    path.write_bytes(rezip(*parts))


def edit_recording(path, edit):
    """`edit(header, arrays, rows)` changes them in place, or returns other rows."""
    recording, content = Recording(path), path.read_bytes()
    magic, length = _PREAMBLE.unpack_from(content)
    header, arrays = unzip(content[_PREAMBLE.size :][:length])
    rows = np.frombuffer(
        content, [("row", recording._stored), ("check", "<u4")], offset=_PREAMBLE.size + length
    )
    rows = rows["row"].copy()
    rows = rows if (other := edit(header, arrays, rows)) is None else other
    if recording.start.version == 1:
        body = b"".join(row.tobytes() + recording_version_1.check(row.tobytes()) for row in rows)
    else:
        body = records(rows)
    path.write_bytes(_PREAMBLE.pack(magic, len(start := rezip(header, arrays))) + start + body)
