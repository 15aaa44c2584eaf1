"""Three small operations that kernels need, and that Numba lacks."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

_CACHE_LINE = 64


def clamp(value: Any, low: Any, high: Any) -> Any:
    """`np.clip` on arrays in Python. In kernels, on numbers, without its slow care for NaN."""
    return np.minimum(np.maximum(value, low), high)


@overload(clamp, jit_options={"forceinline": True}, strict=False)
def _clamp(value: Any, low: Any, high: Any) -> Any:
    def on_numbers(value: float, low: float, high: float) -> float:
        raised = value if value > low else low
        return raised if raised < high else high

    return on_numbers


@intrinsic
def prefetch(typing_context: Any, array: Any, lines: Any) -> Any:
    """Start loading the first few cache lines of `array`. It reads nothing, so it cannot fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        start, word = builder.bitcast(data, cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        with cgutils.for_range(builder, arguments[1]) as loop:
            offset = builder.mul(loop.index, loop.index.type(_CACHE_LINE))
            builder.call(hint, [builder.gep(start, [offset]), word(1), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


@intrinsic
def call_python(typing_context: Any, address: Any, numbers: Any) -> Any:
    """Call the live Python function at `address`, and pass on any exception that it raises.

    `numba.objmode` takes several times as long, and turns Ctrl-C into a `SystemError`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        values = zip(
            numbers, cgutils.unpack_tuple(builder, arguments[1], len(numbers)), strict=True
        )
        boxed = [python.from_native_value(kind, value) for kind, value in values]
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), boxed)
        for item in boxed:
            python.decref(item)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        number = cgutils.alloca_once_value(builder, ir.DoubleType()(0.0))
        with builder.if_then(builder.icmp_unsigned("!=", result, python.borrow_none())):
            builder.store(python.float_as_double(result), number)
        python.decref(result)
        with cgutils.if_unlikely(builder, python.c_api_error()):
            context.call_conv.return_exc(builder)
        return builder.load(number)

    return numba.float64(numba.intp, numbers), generate
