"""Named tuples that compiled code passes by reference.

numba passes a named tuple as every word of every array in it, which for a learner's memory is
hundreds of arguments a call, and much of the time that compiling takes. A nest is one pointer to
those words. Its fields are read by name only: it cannot be unpacked or indexed.
"""

import hashlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model
from numba.np.arrayobj import populate_array

from controller.numerics.memory import Array, as_row

_WORD = ir.IntType(64)
POINTER = _WORD.as_pointer()


class _Nest(types.Type):  # type: ignore[misc]
    """`fields` gives each one's first word and its type."""

    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        super().__init__(f"{name}_{hashlib.sha256(repr(fields).encode()).hexdigest()[:16]}")


register_model(_Nest)(lambda manager, kind: models.PrimitiveModel(manager, kind, POINTER))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Nest

    def generic_resolve(self, nest: _Nest, name: str) -> Any:
        return nest.fields[name][1] if name in nest.fields else None


@lower_getattr_generic(_Nest)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, nest: _Nest, start: Any, name: str) -> Any:
    offset, kind = nest.fields[name]
    return load(context, builder, kind, builder.gep(start, [_WORD(offset)]))


def lay_out(memory: tuple[Any, ...]) -> tuple[Any, Array]:
    """The type of `memory` in compiled code, and the words from which `load` reads it."""
    words: list[int] = []
    return _append(memory, words), np.array(words, np.int64)


def _append(value: Any, words: list[int]) -> Any:
    if isinstance(value, tuple):
        start, names = len(words), getattr(value, "_fields", None)
        places = [(len(words) - start, _append(part, words)) for part in value]
        if names is not None:
            return _Nest(type(value).__name__, dict(zip(names, places, strict=True)))
        return types.BaseTuple.from_types([kind for _, kind in places])
    if isinstance(value, np.ndarray):
        words += [value.ctypes.data, value.itemsize, *value.shape, *value.strides]
    elif isinstance(value, np.record):
        words.append(as_row(value).ctypes.data)
    elif isinstance(value, float):
        words.append(int(np.float64(value).view(np.int64)))
    else:
        words.append(value.__index__())
        return numba.boolean if isinstance(value, bool) else numba.int64
    return numba.typeof(value)


def _length(kind: Any) -> int:
    """How many words `_append` writes for a value of this type."""
    if isinstance(kind, _Nest):
        return sum(_length(field) for _, field in kind.fields.values())
    if isinstance(kind, types.BaseTuple):
        return sum(map(_length, kind))
    return int(2 + 2 * kind.ndim) if isinstance(kind, types.Array) else 1


def load(context: Any, builder: Any, kind: Any, start: Any) -> Any:
    """Emit the code that reads a value from the words at `start`, which never change."""

    def word(offset: int) -> Any:
        loaded = builder.load(builder.gep(start, [_WORD(offset)]))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if isinstance(kind, _Nest):
        return start
    if isinstance(kind, types.BaseTuple):
        offsets = np.cumsum([0, *map(_length, kind)]).tolist()
        starts = (builder.gep(start, [_WORD(offset)]) for offset in offsets)
        parts = [load(context, builder, part, at) for part, at in zip(kind, starts, strict=False)]
        return context.make_tuple(builder, kind, parts)
    wanted = context.get_value_type(kind)
    if isinstance(kind, types.Array):
        sizes = [word(2 + i) for i in range(2 * kind.ndim)]
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(word(0), array.data.type)
        populate_array(array, data, sizes[: kind.ndim], sizes[kind.ndim :], word(1), None)
        return array._getvalue()
    if isinstance(kind, types.Record):
        return builder.inttoptr(word(0), wanted)
    return builder.trunc(word(0), wanted) if kind == numba.boolean else builder.bitcast(word(0), wanted)
