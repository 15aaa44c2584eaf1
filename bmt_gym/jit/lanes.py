"""Four numbers at a time, in one register. It uses Numba's private parts.

Lanes take + − × ÷, and < and >, which give 1 or 0 in each lane; beside them, a plain
number stands for itself in every lane. In plain Python they are an array. No sum is reordered,
so only `multiply_add` may round differently there, or on another processor.

Numba's own vectoriser will not add up a sum, or call `log`, and on a loop over a dozen bets its
checks cost as much as it saves.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from . import Floats

WIDTH = 4
Lanes = Any

_FLOATS, _WORDS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))
_MANTISSA_BITS, _BIAS = 52, 1023
_WHOLE = 2.0**_MANTISSA_BITS  # adding this puts a whole number in the lowest bits


class LanesType(numba.types.Type):
    pass


_LANES = LanesType("Lanes")


@register_model(LanesType)
def _model(manager: Any, kind: Any) -> Any:
    return models.PrimitiveModel(manager, kind, _FLOATS)


def padded(size: int) -> int:
    """The least multiple of `WIDTH` that holds so many."""
    return -(-size // WIDTH) * WIDTH


def load(array: Floats, first: int) -> Lanes:
    """`array` is contiguous, and reaches to `first + WIDTH`."""
    return array[first + np.arange(WIDTH)]


def store(array: Floats, first: int, lanes: Lanes) -> None:
    array[first + np.arange(WIDTH)] = lanes


def spread(number: float) -> Lanes:
    return np.full(WIDTH, number)


def where(condition: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    return np.where(condition, chosen, other)


def larger(first: Lanes, second: Lanes) -> Lanes:
    return np.fmax(first, second)


def smaller(first: Lanes, second: Lanes) -> Lanes:
    return np.fmin(first, second)


def multiply_add(first: Lanes, second: Lanes, term: Lanes) -> Lanes:
    """Rounded once where the processor can, and otherwise twice."""
    return first * second + term


def any_of(condition: Lanes) -> bool:
    return bool(condition.any())


def sum_of(lanes: Lanes) -> float:
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


def largest_of(lanes: Lanes) -> float:
    return lanes.max()


def exponent(lanes: Lanes) -> Lanes:
    """⌊log₂⌋, of positive normal numbers."""
    return np.frexp(lanes)[1] - 1.0


def power_of_two(lanes: Lanes) -> Lanes:
    """Of whole numbers from −1022 to 1023."""
    return np.ldexp(1.0, lanes.astype(np.int64))


def _each(number: Any, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [number] * WIDTH)


def _define(function: Any, emit: Callable[..., Any], arity: int = 2, result: Any = _LANES) -> None:
    """Compile `function` of lanes and numbers as `emit(builder, *lanes)`."""

    def result_type(*kinds: Any) -> Any:
        fits = all(kind == _LANES or isinstance(kind, numba.types.Number) for kind in kinds)
        return result if fits and (_LANES in kinds or function is spread) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_lanes(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            number, zero = context.cast(builder, value, kind, numba.float64), cgutils.int32_t(0)
            first = builder.insert_element(_each(0.0), number, zero)
            return builder.shuffle_vector(first, first, _each(0, ir.VectorType(zero.type, WIDTH)))

        return emit(builder, *map(as_lanes, arguments, signature.args))

    typers = (
        lambda a: result_type(a),
        lambda a, b: result_type(a, b),
        lambda a, b, c: result_type(a, b, c),
    )
    type_callable(function)(lambda context: typers[arity - 1])
    for kinds in itertools.product((LanesType, numba.types.Number), repeat=arity):
        if LanesType in kinds or function is spread:
            lower_builtin(function, *kinds)(lower)


def _choice(sign: str, *choices: Any) -> Callable[..., Any]:
    """Compares two lanes, and gives one of the `choices`, or else of the two."""
    return lambda builder, *pair: builder.select(
        builder.fcmp_ordered(sign, *pair), *(choices or pair)
    )


def _is_set(builder: Any, condition: Any) -> Any:
    return builder.fcmp_ordered("!=", condition, _each(0.0))


def _multiply_add(builder: Any, *lanes: Any) -> Any:
    kind, name = ir.FunctionType(_FLOATS, [_FLOATS] * 3), f"llvm.fmuladd.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), lanes)


def _any_of(builder: Any, condition: Any) -> Any:
    bits = builder.bitcast(_is_set(builder, condition), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        a, b, c, d = (builder.extract_element(lanes, cgutils.int32_t(i)) for i in range(WIDTH))
        return combine(builder, combine(builder, a, c), combine(builder, b, d))

    return emit


def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _WORDS), _each(_MANTISSA_BITS, _WORDS))
    whole = builder.or_(biased, builder.bitcast(_each(_WHOLE), _WORDS))
    return builder.fsub(builder.bitcast(whole, _FLOATS), _each(_WHOLE + _BIAS))


def _power_of_two(builder: Any, lanes: Any) -> Any:
    biased = builder.bitcast(builder.fadd(lanes, _each(_WHOLE + _BIAS)), _WORDS)
    return builder.bitcast(builder.shl(biased, _each(_MANTISSA_BITS, _WORDS)), _FLOATS)


for _name, _emit in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}.items():
    _define(getattr(operator, _name), _emit)
    _define(getattr(operator, "i" + _name), _emit)
_define(operator.lt, _choice("<", _each(1.0), _each(0.0)))
_define(operator.gt, _choice(">", _each(1.0), _each(0.0)))
_define(smaller, _choice("<"))
_define(larger, _choice(">"))
_define(where, lambda builder, test, *pair: builder.select(_is_set(builder, test), *pair), 3)
_define(multiply_add, _multiply_add, 3)
_define(spread, lambda builder, lanes: lanes, 1)
_define(any_of, _any_of, 1, numba.boolean)
_define(sum_of, _fold(ir.IRBuilder.fadd), 1, numba.float64)
_define(largest_of, _fold(_choice(">")), 1, numba.float64)
_define(exponent, _exponent, 1)
_define(power_of_two, _power_of_two, 1)


def _is_row(array: Any) -> bool:
    return isinstance(array, numba.types.Array) and (array.dtype, array.layout) == (
        numba.float64,
        "C",
    )


type_callable(load)(lambda context: lambda array, first: _LANES if _is_row(array) else None)
type_callable(store)(
    lambda context: lambda array, first, lanes: numba.none if _is_row(array) else None
)


@lower_builtin(load, numba.types.Array, numba.types.Integer)
@lower_builtin(store, numba.types.Array, numba.types.Integer, LanesType)
def _move(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, first, *lanes = arguments
    data = context.make_array(signature.args[0])(context, builder, array).data
    address = builder.bitcast(builder.gep(data, [first]), _FLOATS.as_pointer())
    if not lanes:
        return builder.load(address, align=8)
    builder.store(*lanes, address, align=8)
    return context.get_dummy_value()
