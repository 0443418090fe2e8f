"""A NumPy .npz archive with a JSON header. It is never a pickle, and no size that it states is trusted."""

import contextlib
import io
import json
import os
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from controller.numerics.memory import Array
from protocol.errors import TickwiseError
from protocol.text import plain

_HEADER = "header.json"
_MOST_HEADER_BYTES, _MOST_MEMBERS = 1 << 16, 1000
_PIECE_BYTES = 1 << 16
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, ArithmeticError, AttributeError, EOFError,
    LookupError, MemoryError, OSError, RuntimeError, SyntaxError, TypeError, ValueError, Warning,
)  # fmt: skip


@contextlib.contextmanager
def refusing(name: str, kind: str) -> Iterator[None]:
    """Whatever a file's content makes the block raise becomes one refusal, which quotes little of it."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise TickwiseError(f"cannot read the {kind} {name}: {error.strerror}") from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        cause = plain(cause.partition("\n")[0][:300])
        raise TickwiseError(
            f"{name} is not a whole tickwise {kind}, and was left as it is: {cause}"
        ) from None


def is_archive(path: Path) -> bool:
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()
    return False


def write_archive(
    file: IO[bytes],
    header: dict[str, Any],
    arrays: Mapping[str, Array],
    packed: bool = False,
    pause: Callable[[], None] = lambda: None,
) -> None:
    """`pause` is called between small pieces of the work."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED) as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for name, array in arrays.items():
            layout = {"descr": np.lib.format.dtype_to_descr(array.dtype), "shape": array.shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, layout | {"fortran_order": False})
                content = as_bytes(array)
                for start in range(0, len(content), _PIECE_BYTES):
                    pause()
                    member.write(content[start : start + _PIECE_BYTES].data)
        pause()


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Archive:
    """Opening one reads only its header. Use it inside `refusing`."""

    def __init__(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if len(members) > _MOST_MEMBERS or archive.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
                raise ValueError("its header or its list of arrays is too long")
            if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
                raise ValueError("it is packed in a way that cannot be read in pieces")
            if any(member.comment for member in members):  # A flipped bit in its length hides later members.
                raise ValueError("its list of arrays is damaged")
            self.header: dict[str, Any] = json.loads(_content(archive, archive.getinfo(_HEADER)))
        self._members = [member for member in members if member.filename != _HEADER]
        self.file_bytes = file.seek(0, os.SEEK_END)
        self._file = file

    def detach(self) -> None:
        """Take a copy of the file, which may then be closed or replaced."""
        self._file.seek(0)
        self._file = io.BytesIO(self._file.read())

    def verify(self, most_bytes: float) -> None:
        """Every member's CRC, a piece at a time."""
        _check_size(self._members, most_bytes)
        with zipfile.ZipFile(self._file) as archive:
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} is damaged")

    def arrays(self, folder: str, most_bytes: float) -> dict[str, Array]:
        """Those in one folder, which is "" for the top. None is unpacked if all would pass `most_bytes`."""
        members = [member for member in self._members if member.filename.rpartition("/")[0] == folder]
        _check_size(members, most_bytes)
        with zipfile.ZipFile(self._file) as archive:
            return {
                member.filename.rpartition("/")[2].removesuffix(".npy"): _array(_content(archive, member))
                for member in members
            }


def _check_size(members: list[zipfile.ZipInfo], most_bytes: float) -> None:
    if (size := sum(member.file_size for member in members)) > most_bytes:
        raise ValueError(f"its arrays take {size / 1e6:,.1f} MB, which is more than its learner can hold")


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size)  # With no size, all that the data holds is unpacked first.


def _array(content: bytes) -> Array:
    """`numpy.load` would reserve whatever the shape claims."""
    file = io.BytesIO(content)
    if np.lib.format.read_magic(file) != (1, 0):
        raise ValueError("an array is not in version 1.0 of the .npy format")
    with warnings.catch_warnings(action="error"):
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    if min(shape, default=0) < 0:
        raise ValueError("an array has a negative length")
    return np.frombuffer(content, dtype, offset=file.tell()).reshape(
        shape, order="F" if fortran_order else "C"
    )
