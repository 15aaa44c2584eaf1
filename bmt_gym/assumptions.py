"""What the analyst assumes about the data: all that evidence may rely on."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from .settings import Positive, Settings

ABOUT_MEANS = ("sigma", "moment", "bounds", "sub_gaussian")
Direction = Literal["above", "below", "both"]
SIGNS = {"above": (1,), "below": (-1,), "both": (1, -1)}


class ImplausibleAssumptionsError(ValueError):
    """The data contradict the assumptions, so no discovery could be trusted."""


class NoiseAssumptions(Settings):
    """The assumptions behind the FDR guarantee. They must be stated before seeing the data.

    A stream of experiments needs only these, since it compares arms with a control.

    Attributes:
        epsilon: A bound on the probability that a sample is corrupted, in [0, 0.5).
        sigma: `sigma ** moment` bounds the clean absolute central moment. With the default
            `moment`, it bounds the standard deviation. A mean needs this or `bounds`.
        moment: The order of that moment, in (1, 2].
        bounds: The range `(low, high)` of the clean values.
        peeking: Whether the adversary may see a clean value before deciding to replace it.
        sub_gaussian: Whether `sigma` is also a sub-Gaussian scale.
        quantile: Test this quantile, such as 0.5 for the median, in place of the mean. It assumes
            nothing of the noise, so `sigma`, `moment`, `bounds` and `sub_gaussian` are dropped.
    """

    stored_if_changed: ClassVar[tuple[str, ...]] = ("quantile",)

    epsilon: Annotated[float, Field(ge=0, lt=0.5)]
    sigma: Positive | None = None
    moment: Annotated[float, Field(gt=1, le=2)] = 2.0
    bounds: tuple[float, float] | None = None
    peeking: bool = True
    sub_gaussian: bool = False
    quantile: Annotated[float, Field(ge=1e-9, le=1 - 1e-9)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unused(cls, fields: Any) -> Any:
        """So that `quantile` alone converts a preset, whose `sigma` TOML cannot unset."""
        if not isinstance(fields, Mapping) or fields.get("quantile") is None:
            return fields
        return {name: value for name, value in fields.items() if name not in ABOUT_MEANS}

    @model_validator(mode="after")
    def _check_spread(self) -> Self:
        if self.sigma is None and self.bounds is None and self.quantile is None:
            raise ValueError(
                "give sigma or bounds: no test of a mean is valid without a limit on the noise. "
                "If you know none, test the median, with quantile=0.5"
            )
        if self.bounds is not None and not 0 < self.bounds[1] - self.bounds[0] < math.inf:
            raise ValueError(f"bounds {self.bounds} must be (low, high) with low < high")
        return self

    @property
    def scale(self) -> float:
        """The tightest `sigma` implied: values within `bounds` have at most half their range."""
        half_range = math.inf if self.bounds is None else (self.bounds[1] - self.bounds[0]) / 2
        return min(self.sigma or math.inf, half_range)

    def at(self, threshold: float, **changes: Any) -> "Assumptions":
        """The same assumptions, but for any `changes`, for a test above `threshold`."""
        return Assumptions(threshold=threshold, **_noise_fields(self) | changes)


class Hypothesis(NamedTuple):
    """One side of a test. Its null is that `sign` times an arm's parameter is at most `margin`.

    The parameter is the arm's mean, its quantile, or its difference in means from a control.
    `share` is this side's part of the level. `evidence.directions` has the argument for two sides.
    """

    sign: int
    margin: float
    share: float


def margins_of(direction: str, threshold: float, has_control: bool) -> dict[int, float]:
    """Each side's, by its sign. Against a control, a threshold for both sides is a distance."""
    if not (has_control and direction == "both"):
        return {sign: sign * threshold + 0.0 for sign in SIGNS[direction]}
    if threshold < 0:
        raise ValueError(
            "with a control and both directions, the threshold is a distance: at least 0"
        )
    return {1: threshold, -1: threshold}


class Assumptions(NoiseAssumptions):
    """The fields of `NoiseAssumptions`, and the threshold that arms are tested against.

    Attributes:
        threshold: An arm is null when its clean mean is at most this. With a `quantile` q, it is
            null when a clean value lies strictly above this with probability at most 1 − q. So
            values on the threshold count against a discovery, and the lowest q-quantile is tested.
        direction: Where a discovery lies. "below" mirrors all that is said of "above". With "both",
            each discovery names its side, and one that names the wrong side counts as false.
        epsilon, sigma, moment, bounds, peeking, sub_gaussian, quantile: See `NoiseAssumptions`.
    """

    stored_if_changed = ("quantile", "direction")

    threshold: float
    direction: Direction = "above"

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        # Otherwise it may be a difference from a control, which need not lie within the bounds.
        if self.direction == "above" and self.threshold:
            self.facing(1)
        return self

    @property
    def signs(self) -> tuple[int, ...]:
        """The sides that are tested: 1 for above the threshold, and −1 for below it."""
        return SIGNS[self.direction]

    def hypotheses(self, has_control: bool = False) -> tuple[Hypothesis, ...]:
        """One for each side."""
        margins = margins_of(self.direction, self.threshold, has_control)
        return tuple(Hypothesis(*side, 1 / len(margins)) for side in margins.items())

    def facing(self, sign: int) -> "Assumptions":
        """One side's test, as a test for "above" of the values multiplied by `sign`."""
        low, high = self.bounds or (-math.inf, math.inf)
        if not low <= self.threshold <= high or self.threshold == (high if sign > 0 else low):
            order = "low <= threshold < high" if sign > 0 else "low < threshold <= high"
            raise ValueError(
                f"bounds {self.bounds} must be (low, high) with {order}; "
                f"the threshold is {self.threshold}. To compare arms with a control, give "
                "threshold=0, and then any margin as EBHAgent(..., control=, margin=)"
            )
        if sign > 0:
            return self if self.direction == "above" else self.at(self.threshold)
        bounds, quantile = self.bounds and (-high, -low), self.quantile and 1 - self.quantile
        return self.at(0.0 - self.threshold, bounds=bounds, quantile=quantile)

    @property
    def scale(self) -> float:
        """As in `NoiseAssumptions`. A quantile has none: no result depends on this stand-in."""
        return super().scale if self.quantile is None else abs(self.threshold) or 1.0

    @property
    def for_means(self) -> "Assumptions":
        """The same test as one of a mean: for a quantile, of 1 above the threshold and else 0."""
        if self.quantile is None:
            return self
        return self.at(1 - self.quantile, bounds=(0, 1), quantile=None, direction=self.direction)


def as_noise_assumptions(source: Any) -> NoiseAssumptions:
    """From either kind of assumptions, or a table of fields."""
    if isinstance(source, Assumptions):
        source = _noise_fields(source) | {"direction": source.direction}
    elif isinstance(source, NoiseAssumptions):
        source = _noise_fields(source)
    if not isinstance(source, Mapping):
        raise ValueError(f"assumptions must be NoiseAssumptions or a table, not {source!r}")
    if "threshold" in source:
        raise ValueError("a stream has no threshold: each arm is compared with the control")
    if source.get("quantile") is not None:
        raise ValueError("a stream compares means, not quantiles: give sigma or bounds instead")
    if (fields := dict(source)).pop("direction", "above") != "above":
        raise ValueError(
            "a stream looks only for arms above the control: if lower is better, negate the values"
        )
    return NoiseAssumptions(**fields)


def _noise_fields(assumptions: NoiseAssumptions) -> dict[str, Any]:
    names = assumptions.model_fields_set & NoiseAssumptions.model_fields.keys()
    return {name: getattr(assumptions, name) for name in names}


def require_assumptions(given: Mapping[str, Any], threshold: bool = True, hint: str = "") -> None:
    """No assumption about a user's own table has a default, so name the missing options."""
    needed = [["threshold"]] * threshold + [["epsilon"], ["sigma", "bounds", "quantile"]]
    missing = [names for names in needed if all(given.get(name) is None for name in names)]
    if missing:
        missing = [[name for name in names if threshold or name != "quantile"] for names in missing]
        options = "; ".join(" or ".join(f"--{name}" for name in names) for names in missing)
        raise ValueError(
            f"state the assumptions, which cannot be taken from these data: give {options}{hint}"
        )
