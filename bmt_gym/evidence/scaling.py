"""Values in units of the noise, and the limits at which they are clipped."""

from typing import Any, NamedTuple

from ..assumptions import Assumptions
from ..jit import kernel, struct
from ..jit.intrinsics import clamp

FAR = 1e6  # estimates, observations and policies treat anything further as this far
FINITE = 1e100  # evidence does so here: every bet is flat long before, and the square is finite


@kernel
def standardised(value: Any, origin: float, scale: float, limit: float) -> Any:
    return clamp((value - origin) / scale, -limit, limit)


@struct
class Scaling(NamedTuple):
    """Turns a value into one whose mean is tested, in `scale`s above its threshold.

    For a quantile that is the centred indicator of `Assumptions.for_means`. So whatever is built
    for bounded means serves quantiles too, and cannot depend on the unit of measurement.
    """

    threshold: float
    scale: float
    share: float  # for a quantile, the most that a null has above the threshold; otherwise 0

    @classmethod
    def of(cls, assumptions: Assumptions, scale: float | None = None) -> "Scaling":
        means = assumptions.for_means
        share = 0.0 if assumptions.quantile is None else means.threshold
        return cls(assumptions.threshold, scale or means.scale, share)

    def standardise(self, value: Any, limit: float) -> Any:
        if self.share:
            return ((value > self.threshold) - self.share) / self.scale
        return standardised(value, self.threshold, self.scale, limit)
