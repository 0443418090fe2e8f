"""Eight float64 lanes as one value in compiled code. LLVM maps them to the processor's vectors.

The learners' rows are short, and loops that numba vectorises by itself spend most of their time
in set-up and remainders. Offsets count elements of a contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM into one that compiled code calls. `None` stands for an array."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(kind)(context, builder, value).data if wanted is None else value
                for wanted, kind, value in zip(parameters, signature.args, values, strict=True)
            ]
            return emit(builder, *operands) or context.get_dummy_value()

        def typed(*given: Any) -> Any:
            kinds = [
                kind if wanted is None else wanted for wanted, kind in zip(parameters, given, strict=True)
            ]
            return result(*kinds), generate

        # numba reads the number of parameters off the function.
        by_count = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
        by_count[len(parameters) - 1].__name__ = emit.__name__
        return intrinsic(by_count[len(parameters) - 1])

    return define


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, WIDTH), picks))


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_DOUBLES, None), number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f64"), [a, b, c])


@_instruction(_LANES, None, types.intp)
def load(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), _DOUBLES.as_pointer()), align=8)


@_instruction(types.void, None, types.intp, _LANES)
def store(builder: Any, data: Any, at: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(data, [at]), _DOUBLES.as_pointer()), align=8)


@_instruction(_LANES, types.float64)
def splat(builder: Any, number: Any) -> Any:
    """`number` in every lane."""
    return _spread(builder, number)


@_instruction(_LANES, None, types.intp)
def splat_at(builder: Any, data: Any, at: Any) -> Any:
    """One element of an array in every lane."""
    return _spread(builder, builder.load(builder.gep(data, [at])))


@_instruction(_LANES, _LANES, _LANES, _LANES)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _multiply_add(builder, a, b, c)


@_instruction(_LANES, _LANES, _LANES)
def pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """The sums of neighbouring lanes: a0 + a1, ..., a6 + a7, b0 + b1, ..., b6 + b7."""
    even = _shuffle(builder, a, b, list(range(0, 2 * WIDTH, 2)))
    return builder.fadd(even, _shuffle(builder, a, b, list(range(1, 2 * WIDTH, 2))))


@_instruction(types.float64, _LANES)
def total(builder: Any, value: Any) -> Any:
    """The sum of the lanes."""
    for half in (4, 2, 1):
        value = builder.fadd(value, _shuffle(builder, value, value, [lane ^ half for lane in range(WIDTH)]))
    return builder.extract_element(value, _INDEX(0))


@_instruction(_LANES, _LANES)
def decay(builder: Any, x: Any) -> Any:
    """exp(-x) for x >= 0, to 1e-15 of its value. It is 0 from x = 100 on, which keeps denormals out."""

    def constant(number: float) -> Any:
        return ir.Constant(_DOUBLES, [number] * WIDTH)

    # -x = n ln 2 + r. Adding 1.5 * 2^52 rounds n, and leaves it in the low bits of the sum.
    shifted = _multiply_add(builder, x, constant(-1.4426950408889634), constant(1.5 * 2**52))
    n = builder.fsub(shifted, constant(1.5 * 2**52))
    r = _multiply_add(builder, n, constant(-0.6931471803691238), builder.fsub(constant(0.0), x))
    r = _multiply_add(builder, n, constant(-1.9082149292705877e-10), r)
    series, coefficient = constant(1 / 479001600), 1 / 479001600
    for power in range(12, 0, -1):
        coefficient *= power
        series = _multiply_add(builder, series, r, constant(coefficient if power > 2 else 1.0))
    exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), ir.Constant(_INTEGERS, [52] * WIDTH))
    value = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _DOUBLES)
    return builder.select(builder.fcmp_ordered("<", x, constant(100.0)), value, constant(0.0))


@_instruction(_LANES, _LANES)
def floor(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.floor.v8f64"), [x])


@_instruction(_LANES, _LANES, _LANES)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction(_LANES, _LANES, _LANES)
def at_least(builder: Any, a: Any, b: Any) -> Any:
    """1 where a >= b, and 0 elsewhere."""
    return builder.uitofp(builder.fcmp_ordered(">=", a, b), _DOUBLES)


@_instruction(_LANES, None, types.intp, _LANES)
def gather(builder: Any, data: Any, at: Any, offsets: Any) -> Any:
    """The elements at `at` plus each lane's offset, which is a whole number below 2^31."""
    start, value = builder.gep(data, [at]), ir.Constant(_DOUBLES, None)
    whole = builder.fptosi(offsets, ir.VectorType(_INDEX, WIDTH))
    for lane in map(_INDEX, range(WIDTH)):
        element = builder.load(builder.gep(start, [builder.extract_element(whole, lane)]))
        value = builder.insert_element(value, element, lane)
    return value


def _define_operator(symbol: Any, name: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(lambda _, builder, __, pair: getattr(builder, name)(*pair))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
