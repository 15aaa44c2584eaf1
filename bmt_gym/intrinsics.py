"""Two small operations that the hottest kernels need, and that Numba lacks."""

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
