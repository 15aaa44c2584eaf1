"""What the analyst promises about the data: all that evidence may rely on."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from .settings import Positive, Settings


class Assumptions(Settings):
    """The promises behind the FDR guarantee. They must be made before seeing the data.

    Attributes:
        threshold: An arm is null when its clean mean is at most this.
        epsilon: A bound on each sample's chance of being corrupted, in [0, 0.5).
        sigma: `sigma ** moment` bounds the clean absolute central moment. With the default
            `moment`, it bounds the standard deviation. This or `bounds` is required.
        moment: The order of that moment, in (1, 2].
        bounds: The range `(low, high)` of the clean values.
        peeking: Whether the adversary may see a clean value before deciding to replace it.
        sub_gaussian: Whether `sigma` is also a sub-Gaussian scale.
    """

    threshold: float
    epsilon: Annotated[float, Field(ge=0, lt=0.5)]
    sigma: Positive | None = None
    moment: Annotated[float, Field(gt=1, le=2)] = 2.0
    bounds: tuple[float, float] | None = None
    peeking: bool = True
    sub_gaussian: bool = False

    @model_validator(mode="after")
    def _check_spread(self) -> Self:
        if self.sigma is None and self.bounds is None:
            raise ValueError("give sigma or bounds: no test is valid without a limit on the noise")
        if self.bounds is not None:
            low, high = self.bounds
            if not (low <= self.threshold < high and math.isfinite(high - low)):
                raise ValueError(
                    f"bounds {self.bounds} must be (low, high) with low <= threshold < high; "
                    f"the threshold is {self.threshold}"
                )
        return self

    @property
    def scale(self) -> float:
        """The tightest `sigma` promised: values within `bounds` have at most half their range."""
        half_range = math.inf if self.bounds is None else (self.bounds[1] - self.bounds[0]) / 2
        return min(self.sigma or math.inf, half_range)
