"""The intervals of an agent's report. `fdr.intervals` has their argument."""

import dataclasses
from typing import Any

import numpy as np

from ..assumptions import Assumptions, Hypothesis
from ..evidence import EVIDENCE, Evidence
from ..evidence.auto import Auto
from ..evidence.bounds import lower_bounds
from ..evidence.joint import JointTest, tables
from ..fdr.intervals import Claims, LowerBounds, intervals, selection_bars
from ..fdr.rules import Rule
from ..jit import Floats, Ints
from .kept import MOST_KEPT, Kept
from .report import Report


class Intervals:
    """Inverts the bets of `auto` evidence on an agent's results, or the joint test.

    Attributes:
        need_results: Whether the agent must keep its results for them.
        by_own_bets: Whether the agent's e-values come from those bets alone. If not, as with other
            evidence or after `resume`, the intervals rest on the results and ignore the e-values.
    """

    def __init__(
        self,
        assumptions: Assumptions,
        evidence: Evidence,
        rule: Rule,
        control: int | None,
        allow_invalid: bool,
    ) -> None:
        self.assumptions, self.control, self.why_none = assumptions, control, ""
        if f"{type(evidence).__module__}:{type(evidence).__name__}" not in EVIDENCE.values():
            self.why_none = "your own e-process tests one threshold, and cannot be moved to others"
        if allow_invalid:
            self.why_none = "allow_invalid lets the evidence and the values break the assumptions"
        self.need_results = control is None and not self.why_none
        self.by_own_bets = isinstance(evidence, Auto) and rule.freezes != "bh"

    def add_to(
        self,
        report: Report,
        hypotheses: tuple[Hypothesis, ...],
        loop: Any,
        kept: Kept | None,
        weights: Floats | None,
    ) -> Report:
        why_none, found, ledger = self.why_none, report.rejected, loop.ledger
        if kept and ledger.tally["pulls"][0] > MOST_KEPT:
            why_none = f"an agent keeps {MOST_KEPT:,} results at most, so analyze your own records"
        if why_none or not found.any():
            return dataclasses.replace(report, why_no_intervals=why_none)
        tested, critical = np.arange(found.size) != self.control, np.zeros(found.size)
        critical[tested] = selection_bars(found[tested], report.fdr, weights)
        signs = np.where(report.directions == "below", -1, 1)
        margins = {side.sign: side.margin for side in hypotheses}
        claims = Claims(margins, signs, report.log_e_values, ledger.arms["rejected"])
        bounds = self._alone(report, kept) if kept else self._jointly(report, loop.evidence.joint)
        lower, upper = intervals(bounds, found, critical, claims if self.by_own_bets else None)
        return dataclasses.replace(report, lower=lower, upper=upper)

    def _alone(self, report: Report, kept: Kept) -> LowerBounds:
        entries = kept.entries(int(report.counts.sum()), report.rejected)

        def lower(sign: int, arms: Ints, critical: Floats) -> Floats:
            mirrored, values = sign not in self.assumptions.signs, sign * entries.values
            if mirrored:  # a reading that failed is told as the worst, and could be the best
                values[values == np.inf] = -np.inf
            facing = self.assumptions.facing(-sign if mirrored else sign)
            terms = entries._replace(values=values), arms, sign * report.estimates[arms], critical
            return lower_bounds(facing, *terms, mirrored)

        return lower

    def _jointly(self, report: Report, joint: JointTest) -> LowerBounds:
        def lower(sign: int, arms: Ints, critical: Floats) -> Floats:
            pairs = np.array([arms, np.full(arms.size, self.control)][::sign])
            terms = report.counts.astype(float), pairs, sign * report.estimates[arms], critical
            return tables.lower_bounds(joint, self.assumptions, *terms)

        return lower
