"""The index by which `adaptive` chooses one pull at a time when its budget is tight."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.design import leans_on_bounds
from bmt_gym.jit import Records, kernel, records, struct

from .largest_effect import largest_effect, overbooking, refresh_time
from .leaders import lead
from .shared_noise import NOISE, add_to_noise, clear_noise, noise_shape

_WINSOR = 4.0


class Tuning(NamedTuple):
    """Its tuner is scripts/tune_policies.py. It is state, so that tuning compiles nothing."""

    search: float = 3.78  # θ², times the pulls an arm that a search for θ takes
    foresight: float = 2.97  # the pulls planned for, as a multiple of K and those made
    found_prior: float = 3.71  # discoveries, before their effect counts as much as the budget's
    found_share: float = 1.03
    patience: float = 1.5  # nats
    survivor_share: float = 0.455
    spread: float = 0.433  # of the effects, as a share of θ
    evidence: float = 0.264  # the weight of the log e-value: always, near the end, and with ε
    late_evidence: float = 0.697
    outlier_evidence: float = 0.645
    clip: float = 1.26  # in observed sigmas, with ε = 0 and with more
    robust_clip: float = 1.82
    gross: float = 6.33  # in promised sigmas; further out, a value is taken for an outlier
    skew: float = 0.737  # the trust in the noise's skewness, and the pulls that earn half of it
    skew_pulls: float = 41.2
    lift: float = 1.36  # of the nulls' common lift
    pending: float = 0.527  # the share of a null's loss that an outstanding pull counts as
    reach: float = 0.53
    noise_pulls: float = 9.13


TUNED = Tuning()

_ARM = records(count=np.float64, total=np.float64, squares=np.float64)
_TERMS = records(  # they change only on a refresh, so that scores stay comparable
    width=np.float64,
    centre=np.float64,
    bend=np.float64,
    sharpness=np.float64,
    effect=np.float64,
    evidence_weight=np.float64,
    next_refresh=np.int64,
)


@kernel
def log_odds(total: float, count: float, effect: float, spread: float) -> float:
    """The log likelihood ratio for the effect θ, θ(S − nθ/2), and a bonus for larger ones."""
    surplus, doubt = total - count * effect / 2, (spread * effect) ** 2
    return effect * surplus + doubt * max(surplus, 0.0) ** 2 / (2 + 2 * count * doubt)


@struct
class Likeliest(NamedTuple):
    """The arm that is likeliest to hold an effect of the size θ that is worth looking for.

    `LargestEffect` tries every size in turn, which a tight budget cannot pay for. Here θ starts as
    the smallest that the budget can search all the arms for. It moves towards the effects that are
    found, and falls once no open arm could hold it. A promising arm is thus finished at once.

    Under skewed noise, z − b(z² − 1) tells of a shift sooner than z does, where b is the skewness
    over the kurtosis less 1.
    """

    arms: Records
    noise: Records
    terms: Records
    tuning: Tuning
    budget: float
    epsilon: float
    clips: bool  # not where the bounds say most: rare clicks are signal, not outliers

    @classmethod
    def of(cls, view: View) -> "Likeliest":
        promised, budget = view.assumptions.for_means, view.budget or math.inf
        state = np.zeros(view.n_arms, _ARM), np.zeros(1, NOISE), np.zeros(1, _TERMS)
        return cls(*state, TUNED, float(budget), promised.epsilon, not leans_on_bounds(promised))

    def clear(self, ledger: Ledger) -> None:
        for arm in self.arms:
            arm.count = arm.total = arm.squares = 0.0
        clear_noise(self.noise[0])
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        z = ledger.standardise(value)
        if not (self.clips and self.epsilon > 0 and abs(z) > self.tuning.gross):
            self.add(arm, z)
        if ledger.tally[0].pulls < self.terms[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def add(self, arm: int, z: float) -> None:
        own, noise, terms, tuning = self.arms[arm], self.noise[0], self.terms[0], self.tuning
        add_to_noise(noise, own, z, _WINSOR if self.clips else 1e9, tuning.noise_pulls)
        if self.clips:
            clip = noise.width * (tuning.robust_clip if self.epsilon > 0 else tuning.clip)
            hoped = max(own.total / max(own.count, 1.0), terms.effect * terms.width)
            z = min(max(z, -clip), hoped + clip)
        own.count += 1
        own.total += z
        own.squares += z * z

    def refresh(self, ledger: Ledger) -> None:
        noise, terms, tuning = self.noise[0], self.terms[0], self.tuning
        pulls, n_arms = ledger.tally[0].pulls, self.arms.size
        budget = self.budget if pulls < self.budget else 2.0 * pulls  # a user may carry on past it
        mean, skew, kurtosis = noise_shape(noise)
        trusted = skew * self.clips * tuning.skew * noise.count / (noise.count + tuning.skew_pulls)
        terms.width = noise.width
        terms.centre = min(max(tuning.lift * mean / noise.width, 0.0), 4 * self.epsilon)
        terms.bend = trusted / max(kurtosis - 1, skew**2 + 1)
        terms.sharpness = 1 / max(1 - trusted * terms.bend, 0.2)
        terms.effect = self.sought(ledger, min(budget, tuning.foresight * (pulls + n_arms)))
        lateness = tuning.late_evidence * (pulls / budget) ** 3
        terms.evidence_weight = tuning.evidence + lateness + tuning.outlier_evidence * self.epsilon
        terms.next_refresh = refresh_time(pulls, budget, n_arms)

    def sought(self, ledger: Ledger, horizon: float) -> float:
        """θ, in observed sigmas."""
        terms, tuning = self.terms[0], self.tuning
        weight = tuning.found_prior
        logs = weight * math.log(tuning.search * self.arms.size / horizon) / 2
        for arm in ledger.order[: ledger.tally[0].n_rejected]:
            own = self.arms[arm]
            if own.total > 0:
                logs += math.log(tuning.found_share * own.total / own.count / terms.width)
                weight += 1
        expected, possible = math.exp(logs / weight), 1e-3
        for arm, own in enumerate(self.arms):
            if possible < expected and not ledger.arms[arm].rejected:
                total = own.total / terms.width - own.count * terms.centre
                survives = largest_effect(total, own.count + 1e-9, tuning.patience)
                possible = max(possible, tuning.survivor_share * survives)
        return min(expected, possible)

    def lead(self, ledger: Ledger, arm: int) -> float:
        return lead(ledger, arm, self.terms[0].width if self.clips else math.inf)

    def score(self, ledger: Ledger, arm: int) -> float:
        first = self.lead(ledger, arm)
        if first > 0:
            return first
        entry, own, terms, tuning = ledger.arms[arm], self.arms[arm], self.terms[0], self.tuning
        count, total, effect = own.count, own.total / terms.width, terms.effect
        middle = terms.centre + effect / 2
        squares = own.squares / terms.width**2 - 2 * middle * total + count * middle**2
        total -= count * terms.centre + terms.bend * (squares - count)
        score = log_odds(terms.sharpness * total, terms.sharpness * count, effect, tuning.spread)
        score += terms.evidence_weight * entry.log_e
        if entry.pending:
            excess = overbooking(ledger, arm, effect * terms.width, tuning.reach)
            score -= tuning.pending * entry.pending * effect**2 / 2 + excess * (1 + max(score, 0.0))
        return min(score, 1e3) - 1e-6 * (entry.pulls + entry.pending)
