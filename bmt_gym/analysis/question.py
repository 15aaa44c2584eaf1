"""What is asked of a table, turned into the one question that evidence answers: above or not."""

import math
from typing import Any, Self

from pydantic import model_validator

from ..assumptions import Assumptions, Direction, NoiseAssumptions, require_promises
from ..fdr.intervals import margins_of, thresholds_of

OTHER_TESTS = """. Or take a test that needs less. If you have:
  controls measured beside the arms    --control ARM --ranks [--block COLUMN]
  a threshold, but no sigma            --threshold X --quantile 0.5 --epsilon X
See "Which test do I need?" in docs/which-test.md"""


class Question(NoiseAssumptions):
    """The hypotheses, and the promises about single measurements. See `analyze` for the fields."""

    threshold: float
    direction: Direction = "above"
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
        for sign, margin in self.margins.items():
            if (ends := self._range(sign)) and not ends[0] <= margin < ends[1]:
                raise ValueError(
                    f"the threshold {self.threshold:g} must leave room for means on both sides of "
                    f"it, within the bounds {self.bounds}"
                )
        return self

    @property
    def margins(self) -> dict[int, float]:
        """For each sign that is tested, what a discovery times that sign exceeds."""
        return margins_of(self.direction, self.threshold, self.control is not None)

    @property
    def sign(self) -> int:
        """Values are multiplied by this, so that "below" is tested as "above"."""
        return -1 if self.direction == "below" else 1

    @property
    def claim(self) -> str:
        """What a discovery says of an arm."""
        subject = "mean" if self.control is None else f"mean less that of {self.control}"
        if self.quantile is not None:
            subject = "median" if self.quantile == 0.5 else f"{self.quantile:g}-quantile"
            subject += "" if self.control is None else f" of differences from {self.control}"
        if len(ends := thresholds_of(self.margins)) > 1:
            return f"with a {subject} above {ends[1]:g} or below {ends[0]:g}"
        side = self.direction.replace("both", "above or below")
        return f"with a {subject} {side} {self.threshold:g}"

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

    def assumptions(self, sign: int = 0) -> Assumptions:
        """What follows for the values less any controls, times `sign`: by default, the question's.

        A difference is corrupted with chance at most 2ε. Its noise is at most 2σ by Minkowski's
        inequality, and √2·σ if the variances of independent measurements add. The same goes for
        sub-Gaussian scales, by Hölder's inequality. A change of sign turns quantile q into 1 − q.
        """
        sign, sources = sign or self.sign, 1 if self.control is None else 2
        widening = math.sqrt(sources) if self.independent and self.moment == 2 else sources
        sigma, epsilon = self.sigma and widening * self.sigma, sources * self.epsilon
        quantile = self.quantile if sign > 0 else self.quantile and 1 - self.quantile
        changes = {"epsilon": epsilon, "sigma": sigma, "quantile": quantile}
        return self.at(self.margins[sign], bounds=self._range(sign), **changes)

    def _range(self, sign: int) -> tuple[float, float] | None:
        if self.bounds is None:
            return None
        low, high = self.bounds
        if self.control is not None:
            return low - high, high - low
        return (low, high) if sign > 0 else (-high, -low)
