"""The named attacks, and what an attack that is written as a function may know."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Bools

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
