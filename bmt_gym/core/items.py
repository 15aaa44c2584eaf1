"""A multiple test on a finite set of items: its driver, and its intervals."""

import dataclasses
import math
from typing import Any

import numpy as np

from ..assumptions import Assumptions, Hypothesis
from ..evidence import Evidence
from ..evidence.auto import Auto
from ..evidence.bets import TINY
from ..evidence.bounds import LINEAR, Entries, search
from ..evidence.directions import BySide
from ..evidence.item_response import as_hints
from ..evidence.items import ItemBets, Outlook
from ..fdr.intervals import intervals
from ..jit import Floats, Ints
from .driver import Driver
from .intervals import claims_of, critical_values
from .policy import Policy
from .report import Report


class _OnItems(Auto):
    def sees_all_arms(self) -> bool:
        return True

    def takes_units(self) -> bool:
        return False


class ItemDriver(Driver):
    """Its evidence is an `ItemBets`. The caller draws each item, and scores any control first."""

    def __init__(
        self,
        policy: Policy,
        n_arms: int,
        assumptions: Assumptions,
        fdr: float,
        *,
        n_items: int,
        predictions: Any = None,
        **options: Any,
    ) -> None:
        self.n_items, self._epsilon, bounds = n_items, assumptions.epsilon, assumptions.bounds
        self._hints = None if predictions is None or not bounds else as_hints(predictions, bounds)
        options["evidence"] = _OnItems()
        super().__init__(policy, n_arms, assumptions, fdr, **options)

    @property
    def _is_joint(self) -> bool:
        return False

    def _build_evidence(
        self, evidence: Evidence, assumptions: Assumptions, by_side: BySide, rng: Any
    ) -> ItemBets:
        hypotheses = self.view.assumptions.hypotheses(self.control is not None)
        terms = by_side, self.control, self.n_items, self._hints, rng
        bets = ItemBets.of(assumptions, hypotheses, *terms)
        self.view.items = Outlook(bets.arms, bets.status, bets.effects.posteriors, self.n_items)
        return bets

    def _with_intervals(self, report: Report, hypotheses: tuple[Hypothesis, ...]) -> Report:
        """A null θ has the test's own e-process, and any other θ those of `_lowest_means`.

        With both directions the test's own has half of the weight at every θ, and so the others
        have half of theirs. `fdr.intervals` has the rest of the argument.
        """
        bets, found = self.loop.evidence, report.rejected
        (low, high), has_control = bets.bounds, self.control is not None

        def lower(sign: int, arms: Ints, log_critical: Floats) -> Floats:
            side, origin = int(sign < 0), low if sign > 0 else -high
            means = _lowest_means(bets, side, arms, log_critical + math.log(len(hypotheses)))
            if has_control:
                means -= 1 - bets.arms["totals"][self.control, 1 - side] / self.n_items
            means = np.maximum(means - self._epsilon * (1 + has_control), -1.0 * has_control)
            return origin * (not has_control) + (high - low) * means

        claims = claims_of(report, hypotheses, frozen=found)
        ends = intervals(lower, found, critical_values(report, self.control), claims)
        estimates = report.estimates + (high - low) * _shrinkage(bets) / self.n_items
        estimates = np.clip(estimates, *np.where(found, ends, [[-np.inf], [np.inf]]))
        return dataclasses.replace(report, estimates=estimates, lower=ends[0], upper=ends[1])


def _shrinkage(bets: ItemBets) -> Floats:
    """What the model's prior takes from each arm's total. A reader expects the arm's own data."""
    arms, draws = bets.arms, bets.draws[: bets.status["counted"][0]]
    lowest, highest = np.ones(arms.size), np.zeros(arms.size)
    np.minimum.at(lowest, draws["arm"], draws["score"])
    np.maximum.at(highest, draws["arm"], draws["score"])
    ratios = arms["prior_precision"] / (arms["precision"] + TINY)
    means = np.clip(arms["mean"] + (arms["mean"] - arms["prior_mean"]) * ratios, lowest, highest)
    return (means - arms["mean"]) * arms["unseen"]


def _lowest_means(bets: ItemBets, side: int, arms: Ints, critical: Floats) -> Floats:
    """Lower bounds on these arms' mean scores over all the items, as one side counts them.

    Validity: each draw's factor f in `evidence.items` has a mean of at most 1 for any level that
    the arm's total does not pass, and falls as the level rises. So it does with no offsets, which
    serves a draw that bet on the other side. The e-process is a mixture over stakes s of the
    products of 1 − s + s·f.
    """
    draws, n_items = bets.draws[: bets.status["counted"][0]], bets.shuffled.size
    draws = draws[np.isin(draws["arm"], arms)]
    draws = draws[draws["arm"].argsort(kind="stable")]
    owners, is_own = np.searchsorted(arms, draws["arm"]), draws["side"] == side
    scores = np.where(draws["failed"], 0.0, abs(side - draws["score"]))
    before = np.cumsum(scores) - scores
    before -= before[np.searchsorted(owners, owners)]
    gains = (is_own * draws["offset"] + scores) * draws["weight"]

    def log_e(own: Entries, means: Floats) -> Floats:
        at = own.values.astype(np.int64)
        null = np.maximum(n_items * means[own.arms] - before[at], 0.0) / draws["unseen"][at]
        factors = gains[at] / (is_own[at] * draws["mean_offset"][at] + null + TINY)
        return own.log_e(LINEAR, means.size, factors)

    entries = Entries(owners, np.arange(owners.size, dtype=float), np.ones(owners.size))
    totals, rest = bets.arms["totals"][arms, side], n_items - bets.arms["counted"][arms]
    guesses = (totals + rest * abs(side - bets.arms["mean"][arms])) / n_items
    return np.maximum(search(log_e, entries, guesses, 0.5, critical), totals / n_items)
