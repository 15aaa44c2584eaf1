"""Values in units of the noise, and how far out they may lie."""

from typing import Any

from ..jit import kernel
from ..jit.intrinsics import clamp

FAR = 1e6  # estimates, observations and policies treat anything further as this far
FINITE = 1e100  # evidence does so here: every bet is flat long before, and the square is finite


@kernel
def standardised(value: Any, origin: float, scale: float, limit: float) -> Any:
    return clamp((value - origin) / scale, -limit, limit)
