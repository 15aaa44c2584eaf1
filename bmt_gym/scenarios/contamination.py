"""Who corrupts which samples, and with what."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from pydantic import field_validator, model_validator

from ..assumptions import Assumptions
from ..settings import Settings, import_object, unknown
from .distributions import Distribution, Law, PaperOutliers, Point

ATTACKS = {
    "inflate": "nulls get very high outliers",
    "suppress": "non-nulls get very low outliers",
    "both": "inflate and suppress at once",
    "mimic": "outliers are ordinary samples of an arm of the other class",
    "peeking": "the lowest values of nulls go very high, and the highest of non-nulls very low",
}
_EXTREME = 1000  # in units of the noise


def extremes(assumptions: Assumptions) -> tuple[float, float]:
    """The values that attacks use: the bounds, or else far to either side of the threshold."""
    reach = _EXTREME * assumptions.scale
    return assumptions.bounds or (assumptions.threshold - reach, assumptions.threshold + reach)


class Tactic(enum.IntEnum):
    BLIND = 0
    MIMIC = 1
    PEEK = 2
    CUSTOM = 3


class Plan(NamedTuple):
    """What happens to the arms of one class. A `rate` of None means the contamination's own."""

    tactic: Tactic
    rate: Distribution | None
    outliers: Distribution


class Contamination(Settings):
    """Huber's model, in which each sample is replaced with chance `rate`, or a named attack.

    Attributes:
        rate: That chance, or a distribution from which it is drawn once an episode.
        outliers: The replacements' distribution; by default the paper's Lévy-stable law.
        null_rate, non_null_rate, null_outliers, non_null_outliers: The same, for one class.
        attack: A name in `ATTACKS`, or a function (or `package.module:function`) that takes a
            `History` and returns the replacement. It is used in place of `outliers`.
    """

    rate: Law = Point(0.0)
    outliers: Law = PaperOutliers()
    null_rate: Law | None = None
    non_null_rate: Law | None = None
    null_outliers: Law | None = None
    non_null_outliers: Law | None = None
    attack: str | Callable[[Any], float] | None = None

    @field_validator("rate", "null_rate", "non_null_rate")
    @classmethod
    def _check_chance(cls, rate: Distribution | None) -> Distribution | None:
        if rate is not None and not 0 <= rate.support()[0] <= rate.support()[1] <= 1:
            raise ValueError(f"a chance lies from 0 to 1, unlike {rate.describe()}")
        return rate

    @model_validator(mode="after")
    def _check_attack(self) -> Self:
        if self.model_fields_set and not any("rate" in name for name in self.model_fields_set):
            raise ValueError("give the rate at which samples are corrupted")
        if isinstance(self.attack, str) and self.attack not in ATTACKS:
            if ":" not in self.attack:
                raise unknown("attack", self.attack, ATTACKS)
            if not callable(import_object(self.attack)):
                raise ValueError(f"the attack {self.attack} is not a function")
        return self

    def function(self) -> Callable[[Any], float] | None:
        """The user's own attack, if that is what this is."""
        if isinstance(self.attack, str):
            return None if self.attack in ATTACKS else import_object(self.attack)
        return self.attack

    def plans(self, assumptions: Assumptions) -> tuple[Plan, Plan]:
        """The plan for null arms, and the plan for non-null arms."""
        null = Plan(Tactic.BLIND, self.null_rate, self.null_outliers or self.outliers)
        non_null = Plan(Tactic.BLIND, self.non_null_rate, self.non_null_outliers or self.outliers)
        if self.attack is None:
            return null, non_null
        low, high = extremes(assumptions)
        tactics = {"mimic": Tactic.MIMIC, "peeking": Tactic.PEEK}
        tactic = Tactic.CUSTOM if self.function() else tactics.get(str(self.attack), Tactic.BLIND)
        spared = Point(0.0)
        return (
            Plan(tactic, spared if self.attack == "suppress" else null.rate, Point(high)),
            Plan(tactic, spared if self.attack == "inflate" else non_null.rate, Point(low)),
        )
