"""Thirty-two float32 lanes as one value in compiled code, so that code for one rollout runs a batch of them.

A batch takes the arithmetic operators, and a number stands for a batch of that number. In memory it is
the last axis of a float32 array. Indices are not checked, and are never negative.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from controller.numerics.compiling import compiled, has_wide_vectors, inlined
from controller.numerics.memory import Array, Reserve

LANES = 32
BLOCK = 4
"""`multiply_add` makes this many rows at once, so their count is a multiple of it."""
Batch: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_WIDE = has_wide_vectors()
_FUSE = ("contract",)


class _BatchType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Batch")


_BATCH = _BatchType()
register_model(_BatchType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def batches(reserve: Reserve, *shape: int) -> Array:
    """An array that holds a batch at each index of `shape`."""
    return reserve.array((*shape, LANES), 0, np.float32)


def whole_blocks(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


def _shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTEGERS, list(picks)))


def _as_batch(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _BATCH:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _define(name: Any, emit: Callable[..., Any], result: Any = _BATCH) -> None:
    """Let compiled code call `name` on one or two batches. `emit` takes an LLVM builder and the batches."""
    is_operator = hasattr(operator, name.__name__)

    def typer(a: Any, b: Any = None) -> Any:
        return result if _BATCH in (a, b) or not is_operator else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_as_batch(context, builder, *pair) for pair in pairs))

    if emit.__code__.co_argcount == 2:
        type_callable(name)(lambda _: lambda a: typer(a))
        forms: list[Any] = [(_BatchType,)] + [(types.Number,)] * (not is_operator)
    else:
        type_callable(name)(lambda _: lambda a, b: typer(a, b))
        forms = [(_BatchType, _BatchType), (_BatchType, types.Number), (types.Number, _BatchType)]
    for form in forms:
        lower_builtin(name, *form)(lower)


def _instruction(emit: Callable[..., Any], result: Any = _BATCH) -> Any:
    _define(emit, emit, result)
    return emit


def _call(builder: Any, name: str, x: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [x])


def _define_arithmetic(name: str, instruction: str) -> None:
    for symbol in (getattr(operator, name), getattr(operator, f"i{name}")):
        _define(symbol, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))


for _pair in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_arithmetic(*_pair)
_define(operator.neg, lambda builder, x: builder.fneg(x))
_define(abs, lambda builder, x: _call(builder, "fabs", x))


@_instruction
def splat(builder: Any, number: Any) -> Any:
    return number


@_instruction
def sqrt(builder: Any, x: Any) -> Any:
    return _call(builder, "sqrt", x)


@_instruction
def nearest(builder: Any, x: Any) -> Any:
    """The nearest whole number."""
    return _call(builder, "rint", x)


@_instruction
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """b, where a is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_instruction
def _power_of_two(builder: Any, whole: Any) -> Any:
    biased = builder.add(builder.fptosi(whole, _INTEGERS), ir.Constant(_INTEGERS, [127] * LANES))
    return builder.bitcast(builder.shl(biased, ir.Constant(_INTEGERS, [23] * LANES)), _FLOATS)


@_instruction
def _zip_low(builder: Any, a: Any, b: Any) -> Any:
    return _shuffle(builder, a, b, (lane // 2 + lane % 2 * LANES for lane in range(LANES)))


@_instruction
def _zip_high(builder: Any, a: Any, b: Any) -> Any:
    return _shuffle(builder, a, b, ((lane + LANES) // 2 + lane % 2 * LANES for lane in range(LANES)))


def _sum_lanes(builder: Any, x: Any) -> Any:
    for half in (16, 8, 4, 2, 1):
        x = builder.fadd(x, _shuffle(builder, x, x, (lane ^ half for lane in range(LANES))))
    return builder.extract_element(x, ir.IntType(32)(0))


total = _instruction(_sum_lanes, types.float32)


def _access(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Define `name(array, *indices)`, with a batch as its last argument unless it gives a `result`."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (kind, *kinds), (array, *rest) = signature.args, values
            given = [] if result == _BATCH else [_as_batch(context, builder, kinds.pop(), rest.pop())]
            indices = [context.cast(builder, *pair, types.intp) for pair in zip(rest, kinds, strict=True)]
            indices.append(context.get_constant(types.intp, 0))
            array = context.make_array(kind)(context, builder, array)
            start = cgutils.get_item_pointer(context, builder, kind, array, indices)
            return (
                emit(builder, builder.bitcast(start, _FLOATS.as_pointer()), *given)
                or context.get_dummy_value()
            )

        type_callable(emit)(lambda _: lambda array, a=None, b=None, c=None, d=None: result)
        lower_builtin(emit, types.Array, types.VarArg(types.Any))(lower)
        return emit

    return define


@_access(_BATCH)
def load(builder: Any, place: Any) -> Any:
    return builder.load(place, align=4)


@_access(types.void)
def store(builder: Any, place: Any, value: Any) -> None:
    builder.store(value, place, align=4)


@_access(types.void)
def add_to(builder: Any, place: Any, value: Any) -> None:
    builder.store(builder.fadd(builder.load(place, align=4), value, flags=_FUSE), place, align=4)


@inlined
def clip(x: Batch, limit: Any) -> Batch:
    return minimum(maximum(x, -limit), limit)


@inlined
def exp(x: Batch) -> Batch:
    """To 4e-6 of its value. x is taken to lie within ±30, which keeps infinities and denormals out."""
    doublings = clip(x, 30.0) * (1 / math.log(2))
    whole = nearest(doublings)
    r = (doublings - whole) * math.log(2)
    return (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))) * _power_of_two(whole)


@inlined
def sine(turns: Batch) -> Batch:
    """Of an angle in whole turns, to 4e-6."""
    from_peak = turns - 0.25
    a = (0.25 - abs(from_peak - nearest(from_peak))) * math.tau
    q = a * a
    return a * (1 - q * (1 / 6 - q * (1 / 120 - q * (1 / 5040 - q * (1 / 362880)))))


@compiled
def fill(rows: Array, number: float) -> None:
    for i in range(len(rows)):
        store(rows, i, number)


@compiled
def copy(source: Array, target: Array) -> None:
    """From the first row on, so `target` may be an earlier part of `source`."""
    for i in range(len(source)):
        store(target, i, load(source, i))


@compiled
def combine(weights: Array, rows: Array) -> Batch:
    """The sum of weights[k] * rows[k], in whole blocks."""
    a = b = splat(0.0)
    for k in range(0, len(rows), 2):
        a, b = a + weights[np.uintp(k)] * load(rows, k), b + weights[np.uintp(k + 1)] * load(rows, k + 1)
    return a + b


@compiled
def multiply_add(matrix: Array, rows: Array, out: Array) -> None:
    """out[i] += the sum of matrix[i, k] * rows[k]."""
    for i in range(0, len(out), BLOCK if _WIDE else 2):  # As many sums as the registers hold.
        j = i + 2 * _WIDE
        a, b, c, d = load(out, i), load(out, i + 1), load(out, j), load(out, j + 1)
        for k in range(len(rows)):
            row, column = load(rows, k), np.uintp(k)  # Unsigned indices need no test for wrapping.
            a, b = a + matrix[np.uintp(i), column] * row, b + matrix[np.uintp(i + 1), column] * row
            c, d = c + matrix[np.uintp(j), column] * row, d + matrix[np.uintp(j + 1), column] * row
        store(out, i, a)
        store(out, i + 1, b)
        if _WIDE:
            store(out, j, c)
            store(out, j + 1, d)


@inlined
def _perfect_shuffle(source: Array, target: Array) -> None:
    for i in range(LANES // 2):
        upper, lower = load(source, i), load(source, i + LANES // 2)
        store(target, 2 * i, _zip_low(upper, lower))
        store(target, 2 * i + 1, _zip_high(upper, lower))


@compiled
def transpose(square: Array, out: Array) -> None:
    """Five perfect shuffles transpose 32 batches. `square` is spoiled."""
    for _ in range(2):
        _perfect_shuffle(square, out)
        _perfect_shuffle(out, square)
    _perfect_shuffle(square, out)
