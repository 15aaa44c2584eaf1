"""Arrays that kernels read all over, in pages large enough that finding them costs nothing."""

import math
from typing import Any

import numpy as np

_HUGE_PAGE = 2**21


def scattered_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """`np.zeros`, which asks Linux for huge pages only from two of them up. This starts sooner."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _HUGE_PAGE // 4 <= size < 4 * _HUGE_PAGE:
        return np.zeros(shape, dtype)
    memory = np.zeros(size + 2 * _HUGE_PAGE, np.uint8)  # what is never touched takes no room
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _HUGE_PAGE)
