"""The intervals of an agent's report, and the results that it keeps for them.

`fdr.intervals` has their argument.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions, Hypothesis
from ..evidence import EVIDENCE, Evidence
from ..evidence.auto import Auto
from ..evidence.bounds import Entries, lower_bounds
from ..evidence.joint import tables
from ..fdr.intervals import Claims, LowerBounds, intervals, log_critical_values
from ..fdr.rules import Rule
from ..jit import Bools, Floats, Ints
from .plausibility import LossTest, check_and_tell
from .report import Report

MOST_KEPT = 10_000_000


class Kept(NamedTuple):
    """Each result at its place in the order of counting, up to `MOST_KEPT`.

    A result is written before it is counted, so an interrupted tell can write it again.
    """

    arms: NDArray[np.int32]  # with its bits flipped if it shares a unit with the one before
    values: Floats

    @classmethod
    def empty(cls, size: int = 0) -> "Kept":
        return cls(np.zeros(size, np.int32), np.zeros(size))

    def with_room(self, size: int) -> "Kept":
        if (size := min(size, MOST_KEPT)) <= self.values.size:
            return self
        larger = Kept.empty(size)
        larger.put(0, self.arms, self.values, unit=False)
        return larger

    def put(self, start: int, arms: NDArray[np.integer], values: Floats, unit: bool) -> None:
        """The rows of a `unit` come sorted by arm."""
        if (end := start + arms.size) <= self.values.size:
            marked = np.where(np.diff(arms, prepend=-1) == 0, ~arms, arms) if unit else arms
            self.arms[start:end], self.values[start:end] = marked, values

    def entries(self, pulls: int, wanted: Bools) -> Entries:
        """Those of the `wanted` arms, among the first so many results."""
        arms = np.maximum(self.arms[:pulls], ~self.arms[:pulls])
        places = np.flatnonzero(wanted[arms])
        places = np.sort(arms[places].astype(np.int64) << 32 | places) & 2**32 - 1
        opens, values = self.arms[places] >= 0, self.values[places]
        units: Ints | None = None if opens.all() else np.cumsum(opens, dtype=np.int64)
        return Entries(arms[places].astype(np.int64), values, np.ones(places.size), units)


def keep_and_tell(state: tuple[Any, LossTest, Kept], arm: int, value: float) -> bool:
    """Compiled, since keeping a result in Python would add a quarter to the time of a pull."""
    loop, test, kept = state
    place = loop.ledger.tally[0].pulls
    if place < kept.values.size:
        kept.arms[place], kept.values[place] = arm, value
    return check_and_tell((loop, test), arm, value)


def tested_arms(n_arms: int, control: int | None) -> Bools:
    return np.arange(n_arms) != (-1 if control is None else control)  # None compares as an object


def critical_values(report: Report, control: int | None, weights: Floats | None = None) -> Floats:
    """The log e-value at which each arm's interval ends. A control takes none of the level."""
    found = report.rejected
    tested, critical = tested_arms(found.size, control), np.zeros(found.size)
    critical[tested] = log_critical_values(found[tested], report.fdr, weights)
    return critical


def claims_of(report: Report, hypotheses: tuple[Hypothesis, ...], frozen: Bools) -> Claims:
    margins = {side.sign: side.margin for side in hypotheses}
    signs = np.where(report.directions == "below", -1, 1)
    return Claims(margins, signs, report.log_e_values, frozen)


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
        critical = critical_values(report, self.control, weights)
        claims = claims_of(report, hypotheses, ledger.arms["rejected"])
        bounds = self._alone(report, kept) if kept else self._jointly(report, loop.evidence)
        lower, upper = intervals(bounds, found, critical, claims if self.by_own_bets else None)
        return dataclasses.replace(report, lower=lower, upper=upper)

    def _alone(self, report: Report, kept: Kept) -> LowerBounds:
        entries = kept.entries(int(report.counts.sum()), report.rejected)

        def lower(sign: int, arms: Ints, critical: Floats) -> Floats:
            mirrored, values = sign not in self.assumptions.signs, sign * entries.values
            if mirrored:  # a reading that failed is told as the worst, and could be the best
                values[values == np.inf] = -np.inf
            values[np.isnan(values)] = -np.inf  # one that failed, with both directions
            facing = self.assumptions.facing(-sign if mirrored else sign)
            terms = entries._replace(values=values), arms, sign * report.estimates[arms], critical
            return lower_bounds(facing, *terms, mirrored)

        return lower

    def _jointly(self, report: Report, evidence: Any) -> LowerBounds:
        def lower(sign: int, arms: Ints, critical: Floats) -> Floats:
            counts = np.tile(report.counts.astype(float), 2 if evidence.lower else 1)
            terms = counts, evidence.slots(sign, arms), sign * report.estimates[arms], critical
            return tables.lower_bounds(evidence.joint, self.assumptions, *terms)

        return lower
