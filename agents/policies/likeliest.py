"""The index by which `adaptive` chooses single pulls on a tight budget, or with features."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Floats, Records, records, struct

from .largest_effect import SCARCE_PULLS, largest_effect, overbooking, refresh_time
from .leaders import lead
from .robust_sums import RobustSums
from .tuning import Search

HIT = 5.0  # nats of likelihood ratio, above which an arm looks real
FAVOURED = 1.0  # nats of prior odds, likewise

_CLOCK = records(next_refresh=np.int64, evidence_weight=np.float64)


@struct
class Likeliest(NamedTuple):
    """The arm that is likeliest to hold an effect of the size θ that is worth looking for.

    `LargestEffect` tries every size in turn. A tight budget cannot pay for that, and features would
    be learned from too late. Here θ starts as the smallest that the budget can search all the arms
    for. It moves towards the effects that are found, and falls once no open arm could hold it.

    The score is the posterior log odds θS − nθ²/2 + b, where b is the arm's prior, so a promising
    arm is finished at once. Arms whose odds have outrun its patience go by their largest effect,
    with b as made-up samples, so that neither bad luck nor a forecast shuts one out for ever.
    """

    sums: RobustSums
    priors: Floats  # each arm's b; this and `guess` stay 0 unless a model of features sets them
    guess: Floats  # one number: a θ to start from, in place of the budget's
    clock: Records
    search: Search
    budget: float

    @classmethod
    def of(cls, view: View, search: Search) -> "Likeliest":
        state = np.zeros(view.n_arms), np.zeros(1), np.zeros(1, _CLOCK)
        budget = float(view.budget or math.inf)
        return cls(RobustSums.of(view, search.caution), *state, search, budget)

    def clear(self, ledger: Ledger) -> None:
        self.sums.clear()
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.sums.add(arm, ledger.standardise(value), self.priors[arm] > FAVOURED)
        if ledger.tally[0].pulls < self.clock[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def refresh(self, ledger: Ledger) -> None:
        clock, search = self.clock[0], self.search
        pulls, n_arms = ledger.tally[0].pulls, ledger.arms.size
        budget = self.budget if pulls < self.budget else 2.0 * pulls  # a user may carry on past it
        self.sums.refresh()
        horizon = min(budget, search.foresight * (pulls + n_arms))
        guess = self.guess[0] if self.guess[0] > 0 else math.sqrt(search.cost * n_arms / horizon)
        self.sums.terms[0].effect = self.sought(ledger, guess, pulls / budget)
        clock.evidence_weight = (
            search.evidence
            + search.late_evidence * (pulls / budget) ** 3
            + search.outlier_evidence * self.sums.epsilon
            + search.scarce_evidence * min(SCARCE_PULLS * n_arms / self.budget, 1.0) ** 2
        )
        clock.next_refresh = refresh_time(pulls, budget, n_arms)

    def sought(self, ledger: Ledger, guess: float, spent: float) -> float:
        """θ, in observed sigmas."""
        terms, search = self.sums.terms[0], self.search
        weight = search.found_prior
        logs = weight * math.log(guess)
        for arm in ledger.order[: ledger.tally[0].n_rejected]:
            own = self.sums.arms[arm]
            if own.total > 0:
                logs += math.log(search.found_share * own.total / own.count / terms.width)
                weight += 1
        expected, possible = math.exp(logs / weight), 1e-3
        share = search.survivor_share * search.late_share**spent
        for arm, own in enumerate(self.sums.arms):
            if possible < expected and not ledger.arms[arm].rejected:
                total = own.total / terms.width - own.count * terms.centre
                survives = largest_effect(total, own.count + 1e-9, search.patience)
                possible = max(possible, share * survives)
        return min(expected, possible)

    def looks_real(self, ledger: Ledger, arm: int) -> bool:
        (total, count), effect = self.sums.standardised(arm), self.sums.terms[0].effect
        return effect * (total - count * effect / 2) > HIT

    def lead(self, ledger: Ledger, arm: int) -> float:
        return lead(ledger, arm, self.sums.spread())

    def score(self, ledger: Ledger, arm: int) -> float:
        first = self.lead(ledger, arm)
        if first > 0:
            return first
        entry, terms, search = ledger.arms[arm], self.sums.terms[0], self.search
        (total, count), effect = self.sums.standardised(arm), terms.effect
        total += self.sums.forgiven(arm)
        surplus, doubt = total - count * effect / 2, (search.spread * effect) ** 2
        prior = self.priors[arm] + doubt * max(surplus, 0.0) ** 2 / (2 + 2 * count * doubt)
        score = min(effect * surplus + prior, search.most_hope)
        if score < -search.patience:
            total += max(prior, 0.0) / effect
            count -= 2 * min(prior, 0.0) / effect**2
            largest = largest_effect(total, count + 1e-9, search.patience)
            score = search.breadth * math.log(largest / effect + 1e-300) - search.patience
        score += self.clock[0].evidence_weight * entry.log_e + search.novelty * (count == 0)
        if entry.pending:
            excess = overbooking(ledger, arm, effect * terms.width, search.reach)
            score -= search.pending * entry.pending * effect**2 / 2 + excess * (1 + max(score, 0.0))
        return min(score, 1e3) - 1e-6 * (entry.pulls + entry.pending)
