"""What the analyst promises about the data: all that evidence may rely on."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from .settings import Positive, Settings


class NoiseAssumptions(Settings):
    """The promises behind the FDR guarantee. They must be made before seeing the data.

    A stream of experiments needs only these, since it compares arms with a control.

    Attributes:
        epsilon: A bound on each sample's chance of being corrupted, in [0, 0.5).
        sigma: `sigma ** moment` bounds the clean absolute central moment. With the default
            `moment`, it bounds the standard deviation. This or `bounds` is required.
        moment: The order of that moment, in (1, 2].
        bounds: The range `(low, high)` of the clean values.
        peeking: Whether the adversary may see a clean value before deciding to replace it.
        sub_gaussian: Whether `sigma` is also a sub-Gaussian scale.
    """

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
        if self.bounds is not None and not 0 < self.bounds[1] - self.bounds[0] < math.inf:
            raise ValueError(f"bounds {self.bounds} must be (low, high) with low < high")
        return self

    @property
    def scale(self) -> float:
        """The tightest `sigma` promised: values within `bounds` have at most half their range."""
        half_range = math.inf if self.bounds is None else (self.bounds[1] - self.bounds[0]) / 2
        return min(self.sigma or math.inf, half_range)

    def at(self, threshold: float, **changes: Any) -> "Assumptions":
        """The same promises, but for any `changes`, for a test against `threshold`."""
        return Assumptions(threshold=threshold, **_promises(self) | changes)


class Assumptions(NoiseAssumptions):
    """The promises of `NoiseAssumptions`, and the threshold that arms are tested against.

    Attributes:
        threshold: An arm is null when its clean mean is at most this.
        epsilon, sigma, moment, bounds, peeking, sub_gaussian: See `NoiseAssumptions`.
    """

    threshold: float

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        if self.bounds is not None and not self.bounds[0] <= self.threshold < self.bounds[1]:
            raise ValueError(
                f"bounds {self.bounds} must be (low, high) with low <= threshold < high; "
                f"the threshold is {self.threshold}"
            )
        return self


def as_noise_assumptions(source: Any) -> NoiseAssumptions:
    """From either kind of assumptions, or a table of fields."""
    if isinstance(source, NoiseAssumptions):
        source = _promises(source)
    if not isinstance(source, Mapping):
        raise ValueError(f"assumptions must be NoiseAssumptions or a table, not {source!r}")
    if "threshold" in source:
        raise ValueError("a stream has no threshold: each arm is compared with the control")
    return NoiseAssumptions(**source)


def _promises(assumptions: NoiseAssumptions) -> dict[str, Any]:
    names = assumptions.model_fields_set & NoiseAssumptions.model_fields.keys()
    return {name: getattr(assumptions, name) for name in names}


def require_promises(promises: Mapping[str, Any], threshold: bool = True, hint: str = "") -> None:
    """For a user's own table, where no promise has a default, name the options that are missing."""
    needed = [["threshold"]] * threshold + [["epsilon"], ["sigma", "bounds"]]
    missing = [names for names in needed if all(promises.get(name) is None for name in names)]
    if missing:
        options = "; ".join(" or ".join(f"--{name}" for name in names) for names in missing)
        raise ValueError(
            f"state the assumptions, which cannot be taken from these data: give {options}{hint}"
        )
