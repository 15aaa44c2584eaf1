"""Who corrupts which samples, and with what: Huber's model, the named attacks and a user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import field_validator, model_validator

from ..assumptions import Assumptions
from ..jit import Bools
from ..settings import Settings, import_object, unknown
from .distributions import Distribution, DistributionField, PaperOutliers, Point

HIGH, LOW, MIMIC = "high", "low", "mimic"
_EXTREME = 1000  # in units of the noise


class Attack(NamedTuple):
    """What replaces the corrupted samples of each class of arm.

    Attributes:
        null, non_null: `HIGH` or `LOW`, for the `extremes`; `MIMIC`, for a sample of the other
            class; a function of the `History`, or `package.module:function`; or None to spare it.
        peeks: Whether the lowest values of nulls and the highest of non-nulls are replaced.

    For an arm that faces down (see `History.below`), high and low change places.
    """

    summary: str
    null: Any = None
    non_null: Any = None
    peeks: bool = False


ATTACKS = {
    "inflate": Attack("nulls get very high outliers", null=HIGH),
    "suppress": Attack("non-nulls get very low outliers", non_null=LOW),
    "both": Attack("inflate and suppress at once", HIGH, LOW),
    "mimic": Attack("outliers are ordinary samples of an arm of the other class", MIMIC, MIMIC),
    "peeking": Attack("both, on nulls' lowest values and non-nulls' highest", HIGH, LOW, True),
}


def extremes(assumptions: Assumptions) -> tuple[float, float]:
    """The values that attacks use: the bounds, or else far to either side of the threshold."""
    reach = _EXTREME * assumptions.scale
    return assumptions.bounds or (assumptions.threshold - reach, assumptions.threshold + reach)


@dataclass
class History:
    """What an attack knows when it replaces a sample. Unlike a policy, it knows the truth.

    Attributes:
        non_null: Which arms are non-null.
        assumptions: What the analyst assumed.
        arm: The arm being pulled.
        clean: The value that is being replaced.
        below: Which arms face down: the non-null arms that lie below the threshold, and the nulls
            that the named attacks push down. With both directions, each null draws its side.
        arms: The arms pulled earlier in this episode.
        values: What those pulls returned, corrupted or not.
    """

    non_null: Bools
    assumptions: Assumptions
    arm: int = 0
    clean: float = 0.0
    arms: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    below: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))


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

    rate: DistributionField = Point(0.0)
    outliers: DistributionField = PaperOutliers()
    null_rate: DistributionField | None = None
    non_null_rate: DistributionField | None = None
    null_outliers: DistributionField | None = None
    non_null_outliers: DistributionField | None = None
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
