"""Our policy, and the index by which it chooses single pulls."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Guidance, Search, packed
from bmt_gym.jit import Floats, Records, kernel, records, struct
from bmt_gym.jit.intrinsics import clamp

from ..index import IndexPolicy
from .items import SoonestFound
from .noise import NoiseModel
from .rounds import Planned
from .rounds.learning import Learner
from .side import JointFit, Refit, Refits

_HIGHEST = 1e3  # of the ordinary scores
_FIRST = 1e4  # of the urgent ones
_TURN = 100.0  # above any difference in evidence, so each urgent arm is served before any is again

_CLOCK = records(next_refresh=np.int64, evidence_weight=np.float64, pulls_a_nat=np.float64)


class Adaptive(IndexPolicy):
    """Pulls the arm that is likeliest to hold an effect, and plans large batches as rounds.

    One pull at a time, and in small batches, it follows an index (`Likeliest`). For a large batch
    it learns how effects are spread across the arms (`Learner`), and chooses each arm's samples
    with the remaining rounds in mind (`plan_round`). Both rest on one `NoiseModel`.

    If the arms have features or groups, a `FeatureModel` gives each arm a prior for both.
    With costs, the index fills every batch. A finite set of items has an index of its own.
    """

    def index(self, view: View) -> Any:
        return self.planner(view) if view.items is None else SoonestFound.of(view, view.items)

    def planner(self, view: View) -> Planned:
        index = Likeliest.of(view)
        learner = Learner(view, index.noise, JointFit(view))
        return Planned.of(view, index, learner, Refits.of(view, Refit(view, index)))


@struct
class Likeliest(NamedTuple):
    """Searches for one effect size θ at a time, by a sequential probability ratio test (SPRT).

    From an arm's sum S of N samples (`NoiseModel.standardised`), and its prior log odds b,

        Λ = θ·S − N·θ²/2 + b

    are the posterior log odds of an effect θ against none. Wald's (1945) test would give an arm up
    once Λ fell below the boundary −L. Here such arms wait in the order of θ*, the largest effect
    whose test they still survive, so that neither bad luck nor a forecast shuts one out for ever:

        θ* = (S + √(S² + 2·L·N)) / N,    with b as made-up samples;
        score = (Λ if Λ ≥ −L, or else breadth·log(θ*/θ) − L) + weight·log E
                − D − thrift·log cost.

    b comes from any features, and from the arm's outliers, which count for at most L either way.
    D turns Λ into odds against nulls that lie below the threshold (`_log_ratio_of_depth`). An arm
    that stays near the threshold is then unlike them, and keeps its place as its samples grow.

    The term in the arm's e-value E finishes the arms that are near discovery, and its weight grows
    as the budget runs out. `sought` chooses θ, and arms with extreme values come first (`urgency`).

    An effect may be plain in S and yet too small for E ever to grow, since E must allow for ε. So
    an arm's score is capped once its nats have cost far more pulls than they should at θ.
    """

    noise: NoiseModel
    priors: Floats  # of each arm; these and `guess` stay 0 unless a model of features sets them
    guess: Floats  # one number: a θ to start from, in place of the budget's
    clock: Records
    tuning: Records
    budget: float

    @classmethod
    def of(cls, view: View) -> "Likeliest":
        tuning = packed(Search, favoured=Guidance.favoured, novelty=0.0)
        if not view.side.is_empty:
            tuning["novelty"], tuning["evidence"] = Guidance.novelty, Guidance.guided_evidence
            tuning["guess_weight"] = Guidance.guided_weight
        state = np.zeros(view.n_arms), np.zeros(1), np.zeros(1, _CLOCK)
        return cls(NoiseModel.of(view), *state, tuning, float(view.budget or math.inf))

    def clear(self, ledger: Ledger) -> None:
        self.noise.clear()
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.noise.add(arm, ledger.standardise(value), self.priors[arm] > self.tuning[0].favoured)
        if ledger.tally[0].pulls < self.clock[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def refresh(self, ledger: Ledger) -> None:
        """Every arm is then scored again, so refreshes are at least K/8 pulls apart."""
        clock, tuning = self.clock[0], self.tuning[0]
        pulls, n_arms = ledger.tally[0].pulls, ledger.arms.size
        budget = ledger.affordable(self.budget)
        budget = budget if pulls < budget else 2.0 * pulls  # a user may carry on past it
        self.noise.refresh()
        fit = self.noise.fit[0]
        fit.effect = self.sought(ledger, budget)
        most = tuning.most_share * min(budget, pulls + tuning.foresight * n_arms)
        clock.pulls_a_nat = min(tuning.patience / min(fit.effect * fit.width, 1.0) ** 2, most)
        clock.evidence_weight = tuning.evidence + tuning.late_evidence * (pulls / budget) ** 3
        clock.next_refresh = pulls + int(max(min(pulls / 2, budget / 16), n_arms / 8, 8.0))

    def sought(self, ledger: Ledger, budget: float) -> float:
        """θ, in widths: the geometric mean of a guess and of the discoveries' effects.

        The guess is the smallest effect that the pulls in sight could search all the arms for. θ
        is at most the open arms' largest θ*, and a falling share of that as the budget is spent.
        """
        fit, tuning = self.noise.fit[0], self.tuning[0]
        pulls, n_arms = ledger.tally[0].pulls, ledger.arms.size
        in_sight = min(budget, (pulls + n_arms) * (1 + tuning.foresight * n_arms / budget))
        guess = self.guess[0] if self.guess[0] > 0 else math.sqrt(tuning.cost * n_arms / in_sight)
        weight, logs = tuning.guess_weight, tuning.guess_weight * math.log(guess)
        for arm in ledger.order[: ledger.tally[0].n_rejected]:
            own = self.noise.arms[arm]
            if own.clipped_total > 0:
                logs += math.log(own.clipped_total / own.count / fit.width)
                weight += 1
        expected, possible = math.exp(logs / weight), 1e-3
        share = tuning.late_share ** (pulls / budget)
        for arm, own in enumerate(self.noise.arms):
            if possible < expected and not ledger.arms[arm].rejected:
                total = own.clipped_total / fit.width - own.count * fit.centre
                possible = max(possible, share * _largest_effect(total, own.count, tuning.boundary))
        return min(expected, possible)

    def urgency(self, ledger: Ledger, arm: int) -> float:
        noise = self.noise
        width = noise.fit[0].width if noise.clips else math.inf
        return urgency(ledger, arm, width, noise.tuning[0].extreme, self.tuning[0].urgent_pulls)

    def score(self, ledger: Ledger, arm: int) -> float:
        urgent = self.urgency(ledger, arm)
        if urgent > 0:
            return urgent
        entry, fit, tuning = ledger.arms[arm], self.noise.fit[0], self.tuning[0]
        (total, count), effect = self.noise.standardised(arm), fit.effect
        outliers = clamp(self.noise.log_ratio_of_outliers(arm), -tuning.boundary, tuning.boundary)
        prior = self.priors[arm] + outliers
        score = effect * (total - count * effect / 2) + prior
        deeper = _log_ratio_of_depth(total, count, fit.depth) if fit.depth else 0.0
        if score < -tuning.boundary:
            total += max(prior, 0.0) / effect
            count -= 2 * min(prior, 0.0) / effect**2
            largest = _largest_effect(total, count, tuning.boundary)
            score = tuning.breadth * math.log(largest / effect + 1e-300) - tuning.boundary
        score += self.clock[0].evidence_weight * entry.log_e + tuning.novelty * (count == 0)
        score -= deeper
        allowed = self.clock[0].pulls_a_nat * (max(entry.log_e, 0.0) + tuning.boundary)
        if entry.pulls > allowed:
            score = min(score, math.log(allowed / entry.pulls))
        if ledger.costs.size:
            score -= tuning.thrift * math.log(ledger.cost(arm))
        if entry.pending:
            # `excess` is the share by which these pulls outnumber those that the arm should need.
            growth = min(max((effect * fit.width) ** 2 / 4, entry.log_e / (entry.pulls + 1)), 1.0)
            missing = tuning.booking * max(
                ledger.next_critical() - entry.log_e, tuning.least_missing
            )
            excess = max(entry.pending * growth / missing - 1, 0.0)
            score -= tuning.pending * entry.pending * effect**2 / 2 + excess * (1 + max(score, 0.0))
        return min(score, _HIGHEST) - 1e-6 * (entry.pulls + entry.pending)


@kernel
def _largest_effect(total: float, count: float, boundary: float) -> float:
    """θ*: the largest θ for which θ·total − count·θ²/2 is at least −boundary."""
    count += 1e-9
    return (total + math.sqrt(total * total + 2 * boundary * count)) / count


@kernel
def _log_ratio_of_depth(total: float, count: float, depth: float) -> float:
    """D: the log likelihood ratio of a mean of −|N(0, τ²)| against one of 0, for a `depth` τ.

    With v = 1 + N·τ² and z = S·τ/√v, it is z²/2 + log(2·Φ(−z)/√v).
    """
    spread = math.sqrt(1 + count * depth**2)
    z = min(total * depth / spread, 20.0)  # Φ(−z) would vanish
    return z * z / 2 + math.log(math.erfc(z / math.sqrt(2)) / spread)


@kernel
def urgency(ledger: Ledger, arm: int, width: float, extreme: float, most_pulls: float) -> float:
    """A score above all others for an arm whose estimate is over `extreme` widths, and else 0.

    Robust sums cannot tell such an arm from an outlier, or from a modest effect. One more sample
    can, and if the value was real, no arm is nearer to discovery.
    """
    entry = ledger.arms[arm]
    if entry.location <= extreme * width:
        return 0.0
    if int(entry.location > extreme) + int(entry.log_e > 0) + int(entry.pulls < most_pulls) < 2:
        return 0.0
    # A batch at most doubles the arm's samples, and stops at those that should get it rejected.
    expected = entry.log_e + max(entry.log_e, 0.0) * entry.pending / entry.pulls
    if entry.pending >= min(entry.pulls, most_pulls) or expected > ledger.next_critical():
        return 0.0
    evidence = min(max(entry.log_e, -_TURN / 4), _TURN / 2)
    return _FIRST - _TURN * entry.pending + evidence + 1e-3 * math.log(entry.location)
