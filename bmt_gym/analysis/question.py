"""What is asked of a table, turned into the one question that evidence answers: above or not."""

import math
from typing import Any, Literal, Self

from pydantic import model_validator

from ..assumptions import Assumptions, NoiseAssumptions, require_promises

OTHER_TESTS = """. Or take a test that needs less. If you have:
  controls measured beside the arms    --control ARM --ranks [--block COLUMN]
  a threshold, but no sigma            --threshold X --quantile 0.5 --epsilon X
See "Which test do I need?" in docs/which-test.md"""


class Question(NoiseAssumptions):
    """The hypotheses, and the promises about single measurements. See `analyze` for the fields."""

    threshold: float
    direction: Literal["above", "below"] = "above"
    control: str | None = None
    independent: bool = False

    @model_validator(mode="before")
    @classmethod
    def _require_promises(cls, fields: dict[str, Any]) -> dict[str, Any]:
        lacks_margin = fields.get("control") is not None and fields.get("threshold") is None
        hint = " (against a control, the threshold is the margin, often 0)"
        require_promises(fields, hint=hint * lacks_margin + OTHER_TESTS)
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.control is None and self.independent:
            raise ValueError("--independent is about an arm and its control, so give --control")
        if self.control is not None and self.epsilon >= 0.25:
            raise ValueError(
                "against a control, epsilon must be below 0.25: "
                "a difference is corrupted if either measurement is"
            )
        if (ends := self._range()) and not ends[0] <= self.sign * self.threshold < ends[1]:
            raise ValueError(
                f"the threshold {self.threshold:g} must leave room for means on both sides of it, "
                f"within the bounds {self.bounds}"
            )
        return self

    @property
    def sign(self) -> int:
        """Values are multiplied by this, so that "below" is tested as "above"."""
        return 1 if self.direction == "above" else -1

    @property
    def claim(self) -> str:
        """What a discovery says of an arm."""
        subject = "mean" if self.control is None else f"mean less that of {self.control}"
        if self.quantile is not None:
            subject = "median" if self.quantile == 0.5 else f"{self.quantile:g}-quantile"
            subject += "" if self.control is None else f" of differences from {self.control}"
        return f"with a {subject} {self.direction} {self.threshold:g}"

    @property
    def promises(self) -> str:
        stated = self.model_dump(
            exclude={"threshold", "direction", "control"}, exclude_defaults=True, exclude_none=True
        )
        return ", ".join(f"{name} = {value}" for name, value in stated.items())

    @property
    def promised_scale(self) -> float:
        """That of the values tested, or 0 for a quantile, which has none."""
        return self.assumptions().scale if self.quantile is None else 0.0

    def assumptions(self) -> Assumptions:
        """What follows for the values tested: signed, and less their controls if there are any.

        A difference is corrupted with chance at most 2ε. Its noise is at most 2σ by Minkowski's
        inequality, and √2·σ if the variances of independent measurements add. The same goes for
        sub-Gaussian scales, by Hölder's inequality. A change of sign turns quantile q into 1 − q.
        """
        sources = 1 if self.control is None else 2
        widening = math.sqrt(sources) if self.independent and self.moment == 2 else sources
        sigma, epsilon = self.sigma and widening * self.sigma, sources * self.epsilon
        quantile = self.quantile if self.sign > 0 else self.quantile and 1 - self.quantile
        changes = {"epsilon": epsilon, "sigma": sigma, "quantile": quantile}
        return self.at(self.sign * self.threshold, bounds=self._range(), **changes)

    def _range(self) -> tuple[float, float] | None:
        if self.bounds is None:
            return None
        low, high = self.bounds
        if self.control is not None:
            return low - high, high - low
        return (low, high) if self.sign > 0 else (-high, -low)
