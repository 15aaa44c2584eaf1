"""A last round in an agent or a simulation. `evidence.p_values` has the argument."""

import numpy as np

from ..assumptions import Assumptions
from ..evidence import Evidence, p_values
from ..evidence.directions import ABOVE, BELOW, BySide
from ..fdr.rules import E_BH, RULES, Rule, leading
from ..jit import Floats, Ints
from ..jit.state import Stateful
from .ledger import Ledger


def takes_final_round(evidence: Evidence, rule: Rule) -> bool:
    """Any other rule promises something else, or rests on no e-values."""
    return evidence.is_e_process and rule in (E_BH, RULES["closed-e-bh"])


class LastRound(Stateful):
    """`begin` notes the evidence so far, and `add` counts results. It changes no ledger."""

    def __init__(
        self, ledger: Ledger, by_side: BySide, assumptions: Assumptions, control: int | None
    ) -> None:
        margin = None if control is None else ledger.scaling.threshold
        if why_not := p_values.why_no_exact_test(assumptions, margin):
            raise ValueError(f"there can be no final round: {why_not}")
        self.ledger, self.by_side, self.control = ledger, by_side, control
        if control is not None and assumptions.bounds:  # any threshold within them will do
            assumptions = assumptions.replace(threshold=sum(assumptions.bounds) / 2)
        self.facing = {sign: assumptions.facing(sign) for sign in assumptions.signs}

    def begin(self) -> None:
        arms, logs = self.ledger.arms, self.by_side.logs[:, [ABOVE, BELOW]].T
        lags = np.zeros((1, 1))
        if len(self.facing) > 1:
            lags = np.where(arms["pulls"] > 0, logs.max(axis=0) - logs, 0.0)
        # An arm that is found already keeps its side.
        self.earlier = arms["log_e"] - np.where(arms["rejected"] & (lags > 0), np.inf, lags)
        self.was_found = arms["rejected"].copy()
        self.trials, self.successes = np.zeros(arms.size), np.zeros_like(self.earlier)

    def add(self, arms: Ints, values: Floats) -> None:
        np.add.at(self.trials, arms, 1)
        for successes, (sign, facing) in zip(self.successes, self.facing.items(), strict=True):
            are_successes = p_values.are_successes(sign * values, facing, arms == self.control)
            np.add.at(successes, arms, are_successes)

    def scores(self, is_whole: bool = True) -> tuple[Floats, Ints]:
        """Each arm's log W/q on its stronger side, for e-BH; and the sign of that side."""
        sides, size = {}, self.trials.size
        controls = None if self.control is None else np.full(size, self.control)
        for side, (sign, facing) in enumerate(self.facing.items()):
            tails = p_values.of_successes(self.trials, self.successes[side], facing, controls)
            if controls is not None and len(self.facing) > 1:
                factor = p_values.dependence_factor(size - 1, size - 1)
                tails = p_values.corrected(tails, factor, self.was_found)
            sides[sign] = self.earlier[side] - np.log(tails) * is_whole
        return leading(sides)[:2]
