"""A screen's evidence, and the discoveries that follow from it."""

import math
from typing import Any

import numpy as np

from ...evidence.ranks import RankEvidence
from ...fdr.verdict import Judge, Verdict
from .screen import Screen


class Tally:
    """Evidence on each side that is tested, from the units that have been added.

    It is the mean of two e-processes, on the units' means and on their medians. So it keeps nearly
    all the power of the means on clean data, and most of the medians' among wild readings.
    """

    def __init__(self, screen: Screen, signs: tuple[int, ...]) -> None:
        self.screen, self.signs = screen, signs
        self.sides = [
            [(RankEvidence(len(screen.names)), values) for values in screen.unit_values(sign)]
            for sign in signs
        ]

    def add(self, units: Any = slice(None)) -> None:
        """Count these units, whose blocks must be new and come with all their controls."""
        for side in self.sides:
            for evidence, values in side:
                evidence.add(self.screen.strata[units], self.screen.unit_arms[units], values[units])

    def verdict(self, judge: Judge) -> Verdict:
        sides = [
            np.logaddexp.reduce([evidence.log_e for evidence, _ in side]) - math.log(len(side))
            for side in self.sides
        ]
        return judge.verdict(dict(zip(self.signs, sides, strict=True)))
