"""Small operations that kernels need, and that Numba lacks."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from . import internals, plain

_HUGE_PAGE = 2**21
prefetch: Any = (lambda *_: None) if numba.config.DISABLE_JIT else internals.prefetch
move: Any = plain.move if numba.config.DISABLE_JIT else internals.move
call_python: Any = plain.call_python if numba.config.DISABLE_JIT else internals.call_python
check_signals: Any = (lambda: None) if numba.config.DISABLE_JIT else internals.check_signals


def clamp(value: Any, low: Any, high: Any) -> Any:
    """`np.clip`, without its slow care for NaN, which becomes `low`. In kernels, on numbers."""
    return np.fmin(np.fmax(value, low), high)


@overload(clamp, jit_options={"forceinline": True}, strict=False)
def _clamp(value: Any, low: Any, high: Any) -> Any:
    def on_numbers(value: float, low: float, high: float) -> float:
        raised = value if value > low else low
        return raised if raised < high else high

    return on_numbers


def scattered_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """`np.zeros`, which asks Linux for huge pages only from two of them up. This starts sooner."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _HUGE_PAGE // 4 <= size < 4 * _HUGE_PAGE:
        return np.zeros(shape, dtype)
    memory = np.zeros(size + 2 * _HUGE_PAGE, np.uint8)  # what is never touched takes no room
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _HUGE_PAGE)
