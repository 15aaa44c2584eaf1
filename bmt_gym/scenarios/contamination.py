"""Who corrupts which samples, and with what."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from pydantic import field_validator, model_validator

from ..assumptions import Assumptions
from ..settings import Settings, import_object, unknown
from .attacks import ATTACKS, HIGH, LOW, MIMIC, Attack, extremes
from .distributions import Distribution, Law, PaperOutliers, Point


class CorruptionPlan(NamedTuple):
    """What happens to the arms of one class. A `rate` of None means the contamination's own."""

    rate: Distribution | None
    outliers: Any  # a distribution, `MIMIC`, or a function of the `History`
    peeks: bool = False
    mirrored: float | None = None  # for an arm that faces down, if it gets the other extreme


class Contamination(Settings):
    """Huber's model, in which a sample is replaced with probability `rate`, or an attack.

    Attributes:
        rate: That probability, or a distribution from which it is drawn once an episode.
        outliers: The replacements' distribution; by default the paper's Lévy-stable one.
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
    def _check_rate(cls, rate: Distribution | None) -> Distribution | None:
        if rate is not None and not 0 <= rate.support()[0] <= rate.support()[1] <= 1:
            raise ValueError(f"a probability lies from 0 to 1, unlike {rate.describe()}")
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

    @property
    def singles_out_nulls(self) -> bool:
        return any(part is not None for part in (self.attack, self.null_rate, self.null_outliers))

    @property
    def is_aimed(self) -> bool:
        """Whether it corrupts some samples, and heeds which arms they come from."""
        rates = (rate for rate in (self.rate, self.null_rate, self.non_null_rate) if rate)
        heeds = self.singles_out_nulls or self.non_null_rate or self.non_null_outliers
        return bool(heeds) and any(rate.support()[1] > 0 for rate in rates)

    def plans(self, assumptions: Assumptions) -> tuple[CorruptionPlan, CorruptionPlan]:
        """The plan for null arms, and the plan for non-null arms."""
        if self.attack is None:
            null = CorruptionPlan(self.null_rate, self.null_outliers or self.outliers)
            return null, CorruptionPlan(self.non_null_rate, self.non_null_outliers or self.outliers)
        named = ATTACKS.get(self.attack) if isinstance(self.attack, str) else None
        attack = named or Attack("a user's own", self.attack, self.attack)
        low, high = extremes(assumptions)
        known = {LOW: Point(low), HIGH: Point(high), MIMIC: MIMIC}

        def plan(rate: Distribution | None, outliers: Any) -> CorruptionPlan:
            mirrored = None
            if isinstance(outliers, str):
                mirrored = {LOW: high, HIGH: low}.get(outliers)
                outliers = known.get(outliers) or import_object(outliers)
            spared = CorruptionPlan(Point(0.0), Point(0.0))
            return (
                spared
                if outliers is None
                else CorruptionPlan(rate, outliers, attack.peeks, mirrored)
            )

        return plan(self.null_rate, attack.null), plan(self.non_null_rate, attack.non_null)
