"""What is asked of an A/B/n table."""

from typing import Any, Self

from pydantic import model_validator

from ...assumptions import Direction, NoiseAssumptions, as_noise_assumptions, require_promises
from ...fdr.intervals import margins_of
from ..question import OTHER_TESTS, Question

IN_ORDER = ("lond", "bonferroni")  # the online rules that hold when experiments overlap


class ABQuestion(NoiseAssumptions):
    """The hypotheses, and the promises about single measurements. `threshold` is the margin."""

    control: str
    threshold: float = 0.0
    direction: Direction = "above"

    @model_validator(mode="before")
    @classmethod
    def _require_promises(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if fields.get("quantile") is not None:
            raise ValueError(
                "against a control, --quantile needs --pair. With no pairs, compare means or give "
                "--ranks"
            )
        require_promises(fields, threshold=False, hint=OTHER_TESTS)
        return {name: value for name, value in fields.items() if value is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        margin = max(map(abs, self.margins.values()))
        if self.bounds and margin >= self.bounds[1] - self.bounds[0]:
            raise ValueError(
                f"against a control the threshold is a margin, and no two means within the bounds "
                f"{self.bounds} differ by more than {margin:g}"
            )
        return self

    @property
    def margins(self) -> dict[int, float]:
        """For each sign that is tested, the margin by which a variant must lead on that side."""
        return margins_of(self.direction, self.threshold, has_control=True)

    @property
    def claim(self) -> str:
        if self.direction == "both":
            return f"with a mean more than {self.threshold:g} from that of {self.control}"
        if self.threshold == 0:
            return f"with a mean {self.direction} that of {self.control}"
        return f"with a mean less that of {self.control} {self.direction} {self.threshold:g}"

    @property
    def promises(self) -> str:
        return f"{self.of_one_arm.promises}, no drift while the split of traffic changes"

    @property
    def promised_scale(self) -> float:
        return self.scale

    @property
    def of_one_arm(self) -> Question:
        """The same promises, for what looks at each arm alone. Its threshold is only an origin."""
        promises = as_noise_assumptions(self).model_dump()
        return Question(**promises, threshold=self.bounds[0] if self.bounds else 0.0)
