"""From each side's e-values to the discoveries and their directions, whichever test gave them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..jit import Bools, Floats, Ints
from .rules import E_BH, Rule

Sides = Mapping[int, Floats]  # for each sign that is tested, every arm's log e-value


class Verdict(NamedTuple):
    """An entry for each arm.

    Attributes:
        stronger, signs: Its log e-value on its stronger side, and the sign of that side.
        log_e: The same, halved if there are two sides, which makes it an e-value for the arm.
        settled: The discoveries that are e-BH's too. The others could drop out of a later report.
    """

    stronger: Floats
    signs: Ints
    log_e: Floats
    rejected: Bools
    settled: Bools


class Judge(NamedTuple):
    rule: Rule
    fdr: float
    weights: Floats | None

    def verdict(self, sides: Sides) -> Verdict:
        """With two sides there are two hypotheses an arm, so a wrong direction counts as false.

        `evidence.directions` has the argument.
        """
        stronger, signs, log_e = leading(sides)
        terms = stronger, self.fdr, self.weights, len(sides)
        rejected = self.rule.apply(*terms)
        return Verdict(stronger, signs, log_e, rejected, rejected & E_BH.apply(*terms))


def leading(sides: Sides) -> tuple[Floats, Ints, Floats]:
    """The first three fields of a `Verdict`."""
    logs = np.array([*sides.values()])
    stronger = logs.max(axis=0)
    return stronger, np.array([*sides])[logs.argmax(axis=0)], stronger - math.log(len(sides))
