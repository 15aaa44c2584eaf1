"""A screen's evidence, and the discoveries that follow from it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...evidence.ranks import RankEvidence
from ...fdr import ebh
from ...fdr.rules import Rule
from ...jit import Bools, Floats, Ints
from .screen import Screen


class Judge(NamedTuple):
    rule: Rule
    fdr: float
    weights: Floats | None


class Verdict(NamedTuple):
    """Each arm's log e-value on its stronger side, the sign of that side, and the decision.

    The `settled` discoveries are e-BH's too. The others could drop out of a later report.
    """

    log_e: Floats
    signs: Ints
    rejected: Bools
    settled: Bools


class Tally:
    """Evidence on each side that is tested, from the units that have been added.

    It is the mean of two e-processes, on the units' means and on their medians. So it keeps nearly
    all the power of the means on clean data, and most of the medians' among wild readings.
    """

    def __init__(self, screen: Screen, signs: tuple[int, ...]) -> None:
        self.screen, self.signs = screen, np.array(signs)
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
        """With two sides there are two hypotheses an arm, so a wrong direction counts as false.

        The weaker side's e-value is lowered to at most 1, even once weighted, so that no arm is
        found twice.
        """
        log_e = np.array(
            [
                np.logaddexp.reduce([evidence.log_e for evidence, _ in side]) - math.log(len(side))
                for side in self.sides
            ]
        )
        ordered = np.sort(log_e, axis=0)[::-1]
        most = 0 if judge.weights is None else -np.log(np.maximum(judge.weights, 1))
        tested, n_arms = np.append(ordered[0], np.minimum(ordered[1:], most)), log_e.shape[1]
        weights = None if judge.weights is None else np.tile(judge.weights, len(log_e))
        rejected = judge.rule.apply(tested, judge.fdr, weights)[:n_arms]
        settled = rejected & ebh(tested, judge.fdr, weights=weights, log=True)[:n_arms]
        return Verdict(ordered[0], self.signs[log_e.argmax(axis=0)], rejected, settled)
