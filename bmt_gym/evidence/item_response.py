"""Predicts each arm's score on each item, and how far its mean may lie past its level.

Power depends on this file; validity does not.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..jit import Floats, Records, apart, struct, vectorised
from ..jit.intrinsics import clamp

_FACTORS = 3
_INTERCEPT, _HINT, _LOADINGS = range(3)  # the places of an arm's parameters
_PARAMETERS = _LOADINGS + _FACTORS
_PROBIT = math.pi / 8
_HINT_STEPS = 40  # for each unit of log odds, so that a hint fits in one byte
_PRIME = 2_654_435_761  # a stride that visits each of fewer results once, in a mixed order


class Tuning(NamedTuple):
    """The constants of the model and of the bets on it. Their tuner is scripts/tune_items.py."""

    intercept_spread: float = 0.43  # the least, of the arms' log odds
    effect_spread: float = 0.927  # of their distances from the threshold's, before any is measured
    effect_arms: float = 4.21  # the weight of that guess
    optimism: float = 1.53  # the weight, in a stake, of the effect's size-biased mean
    loading: float = 1.05  # the prior mean of the loadings on the first factor
    loading_spread: float = 0.278  # between arms, as a share of that mean
    other_spread: float = 1.05  # of the loadings on the other factors
    hint_weight: float = 0.5  # the prior mean of a hint's coefficient, and its spread between arms
    step: float = 0.924  # the share of a Newton step that a refit takes
    least_variance: float = 0.002  # of a score, however sure its prediction is
    variance_calls: float = 19.7  # the weight of the model's variance, beside an arm's residuals
    least_offset: float = 0.107  # as a share of the null's mean; it limits the stake
    stake: float = 1.06  # as a share of Kelly's


TUNING = Tuning()


@struct
class ItemResponse(NamedTuple):
    """A multidimensional item-response model (Reckase 2009), fitted as the results come.

    Item j has normal factors vⱼ, and arm i has an intercept aᵢ, loadings uᵢ, and a coefficient wᵢ
    on the log odds xᵢⱼ of any prediction that the user gave as a hint. A score has the mean

        σ((aᵢ + wᵢ·xᵢⱼ)·S + uᵢ·vⱼ),    S = √(1 + π/8·|uᵢ|²).

    Given a posterior N(m, V) for vⱼ, MacKay's (1992) approximation makes the prediction

        g = σ(z),    z = ((aᵢ + wᵢ·xᵢⱼ)·S + uᵢ·m) / s,    s = √(1 + π/8·uᵢᵀVuᵢ),

    and the score's variance is κ·g·(1 − g), where κ is 1 for scores of 0 and 1. Each result updates
    its item's posterior, as in a Kalman filter. A refit filters all the results again, and takes a
    step of Fisher scoring for each arm, under a normal prior that is itself learned from the arms.
    """

    parameters: Floats  # by arm
    gradients: Floats
    information: Floats  # Fisher's, by arm and by two parameters
    prior: Floats  # its means, and its standard deviations
    means: Floats  # m, by item
    covariances: Floats  # V
    hints: NDArray[np.int8]  # x, by arm and item; or empty
    dispersion: Floats  # κ
    work: Floats  # Vu, and the derivatives of z
    first: Floats  # the parameters at the start of a trial
    tuning: Tuning

    @classmethod
    def of(cls, n_arms: int, n_items: int, usual: float, hints: Any, rng: Any) -> "ItemResponse":
        """`usual` is a first guess at the scores, and `hints` comes from `as_hints`."""
        usual = min(max(usual, 0.01), 0.99)
        first = rng.normal(0, TUNING.other_spread / 2, (n_arms, _PARAMETERS))  # zero is a saddle
        first[:, : _LOADINGS + 1] = (
            math.log(usual / (1 - usual)),
            TUNING.hint_weight,
            TUNING.loading,
        )
        return cls(
            first.copy(),
            np.zeros_like(first),
            np.zeros((*first.shape, _PARAMETERS)),
            np.zeros((2, _PARAMETERS)),
            np.zeros((n_items, _FACTORS)),
            np.zeros((n_items, _FACTORS, _FACTORS)),
            np.zeros((0, 0), np.int8) if hints is None else hints,
            np.ones(1),
            np.zeros((2, _PARAMETERS)),
            first,
            TUNING,
        )

    def clear(self) -> None:
        for place in range(_PARAMETERS):
            self.prior[0, place] = self.first[0, place] * (place <= _LOADINGS)
            self.prior[1, place] = self.tuning.other_spread
            for arm in range(len(self.first)):
                self.parameters[arm, place] = self.first[arm, place]
        self.prior[1, _INTERCEPT] = self.tuning.intercept_spread
        self.prior[1, _HINT] = self.tuning.hint_weight
        self.prior[1, _LOADINGS] = self.tuning.loading_spread * self.tuning.loading
        self.dispersion[0] = 1.0
        self.forget()

    def forget(self) -> None:
        """Take all the results out of the filter, and keep the arms' parameters."""
        for item in range(len(self.means)):
            for row in range(_FACTORS):
                self.means[item, row] = 0.0
                for column in range(_FACTORS):
                    self.covariances[item, row, column] = row == column
        for arm in range(len(self.gradients)):
            for row in range(_PARAMETERS):
                self.gradients[arm, row] = 0.0
                for column in range(_PARAMETERS):
                    self.information[arm, row, column] = 0.0

    def hint(self, arm: int, item: int) -> float:
        return self.hints[arm, item] / _HINT_STEPS if self.hints.size else 0.0

    @vectorised
    def predict(self, arm: int, item: int) -> tuple[float, float, float, float]:
        """g, z, s and S. It leaves Vu in `work`."""
        own, shift, variance, squares = self.parameters[arm], 0.0, 0.0, 0.0
        for row in range(_FACTORS):
            loading, product = own[_LOADINGS + row], 0.0
            for column in range(_FACTORS):
                product += self.covariances[item, row, column] * own[_LOADINGS + column]
            self.work[0, row] = product
            shift += loading * self.means[item, row]
            variance += loading * product
            squares += loading * loading
        left, whole = math.sqrt(1 + _PROBIT * max(variance, 0.0)), math.sqrt(1 + _PROBIT * squares)
        z = ((own[_INTERCEPT] + own[_HINT] * self.hint(arm, item)) * whole + shift) / left
        return 1 / (1 + math.exp(-clamp(z, -12.0, 12.0))), z, left, whole

    @apart
    def filter(self, arm: int, item: int, score: float) -> float:
        """Take a result into its item's posterior and its arm's sums. Returns its prediction."""
        (g, z, left, whole), own = self.predict(arm, item), self.parameters[arm]
        product, slopes, dispersion = self.work[0], self.work[1], self.dispersion[0]
        slopes[_INTERCEPT], slopes[_HINT] = whole / left, whole / left * self.hint(arm, item)
        base, variance = own[_INTERCEPT] + own[_HINT] * self.hint(arm, item), g * (1 - g)
        for row in range(_FACTORS):
            widening = base * own[_LOADINGS + row] / whole - z * product[row] / left
            slopes[_LOADINGS + row] = (self.means[item, row] + _PROBIT * widening) / left
        for row in range(_PARAMETERS):
            self.gradients[arm, row] += (score - g) * slopes[row] / dispersion
            for column in range(_PARAMETERS):
                term = variance * slopes[row] * slopes[column] / dispersion
                self.information[arm, row, column] += term
        # No result may explain over four fifths of its item's variance, so V stays positive.
        dispersion = max(dispersion, variance * (1 - 1 / left**2) / _PROBIT / 0.8)
        for row in range(_FACTORS):
            gain = product[row] / left / dispersion
            self.means[item, row] += gain * (score - g)
            for column in range(_FACTORS):
                self.covariances[item, row, column] -= gain * variance * product[column] / left
        return g

    def precision(self, arm: int, place: int) -> float:
        return self.information[arm, place, place] + self.prior[1, place] ** -2

    def shrinkage(self, arm: int) -> tuple[float, float, float]:
        """An intercept's precision from its results, its prior's, and its gap from the prior."""
        gap = self.parameters[arm, _INTERCEPT] - self.prior[0, _INTERCEPT]
        return self.information[arm, _INTERCEPT, _INTERCEPT], self.prior[1, _INTERCEPT] ** -2, gap

    def add(self, arm: int, item: int, score: float) -> None:
        """Between refits, a result moves only its arm's intercept."""
        residual = (score - self.filter(arm, item, score)) / self.dispersion[0]
        step = residual * self.work[1, _INTERCEPT] / self.precision(arm, _INTERCEPT)
        self.parameters[arm, _INTERCEPT] += clamp(step, -1.0, 1.0)

    @apart
    def refit(self, results: Records) -> None:
        """In two opposite orders, so that each result of an item is predicted from every other."""
        for backwards in range(2):
            self.forget()
            within, total = 0.0, 1.0
            for turn in range(results.size):
                result = results[
                    (results.size - 1 - turn if backwards else turn) * _PRIME % results.size
                ]
                g = self.filter(result.arm, result.item, result.score)
                within, total = within + result.score * (1 - result.score), total + g * (1 - g)
            self.dispersion[0] = max(1 - within / total, 0.05)
            for arm in range(len(self.parameters)):
                self.score(arm)
            for place in range(_LOADINGS + 1):
                self.pool(place)

    def score(self, arm: int) -> None:
        """One step of Fisher scoring, whose equations are solved by Gauss and Seidel's method."""
        own, steps = self.parameters[arm], self.work[0]
        for row in range(_PARAMETERS):
            steps[row] = 0.0
        for _ in range(3):
            for row in range(_PARAMETERS):
                gap = own[row] + steps[row] - self.prior[0, row]
                slope = self.gradients[arm, row] - gap / self.prior[1, row] ** 2
                for column in range(_PARAMETERS):
                    slope -= self.information[arm, row, column] * steps[column]
                steps[row] += slope / self.precision(arm, row)
        for row in range(_PARAMETERS):
            own[row] += clamp(steps[row] * (self.tuning.step if row else 1.0), -1.0, 1.0)

    def pool(self, place: int) -> None:
        """Move one parameter's prior towards the arms, by empirical Bayes."""
        mean, spread = self.prior[0, place], self.prior[1, place]
        total = squares = known = 0.0
        for arm in range(len(self.parameters)):
            gap = self.parameters[arm, place] - mean
            total, squares = total + gap, squares + gap * gap
            known += 1 - spread**-2 / self.precision(arm, place)
        shift = (total + (self.first[0, place] - mean) / 4) / (known + 1 / 4) / 2
        self.prior[0, place] = mean + shift
        for arm in range(len(self.parameters)):
            self.parameters[arm, place] += shift * spread**-2 / self.precision(arm, place)
        if place == _INTERCEPT:
            least = self.tuning.intercept_spread**2
            self.prior[1, place] = math.sqrt(max((squares + least) / (known + 1), least))
        elif place == _LOADINGS:
            largest = max(mean + shift, self.tuning.loading / 2)
            self.prior[1, place] = self.tuning.loading_spread * largest


def as_hints(predictions: Any, bounds: tuple[float, float]) -> NDArray[np.int8]:
    """Their centred log odds. It goes a row at a time, since the table may fill the memory."""
    hints, total, known = np.zeros(predictions.shape, np.int8), 0.0, 1e-9

    def log_odds(row: Any) -> Floats:
        shares = ((row.astype(float) - bounds[0]) / (bounds[1] - bounds[0])).clip(0.05, 0.95)
        return np.log(shares / (1 - shares))

    for row in map(log_odds, predictions):
        total, known = total + np.nansum(row), known + np.isfinite(row).sum()
    for arm, row in enumerate(map(log_odds, predictions)):
        hints[arm] = (_HINT_STEPS * np.nan_to_num(row - total / known)).round().clip(-127, 127)
    return hints


_RATIO = 1.6
_STEPS = 0.08 * _RATIO ** np.arange(9)
_SHIFTS = np.concatenate([_STEPS[::-1], [-0.02], -_STEPS])  # in log odds, from the highest
_WIDTHS = -np.gradient(_SHIFTS)
_SPREADS = np.minimum(_WIDTHS, np.abs(_SHIFTS)) / 2  # the middle one is for nulls on the level
_COMPONENTS = _SHIFTS.size


@struct
class Effects(NamedTuple):
    """A normal mixture for the arms' effects on each side, fitted by empirical Bayes.

    One normal would take a few large effects among many nulls for noise. The components lie at
    growing distances from the level, and their weights are fitted by the EM algorithm.
    """

    priors: Floats  # by side: the components' means, variances and weights
    # By arm and side: the probability of each component and of an effect in it, that effect's mean,
    # and the probability of the component alone.
    posteriors: Floats
    base: Floats  # the weights before any data, in arms

    @classmethod
    def of(cls, n_arms: int, spread: float, weight: float) -> "Effects":
        base = _WIDTHS * np.exp(-np.abs(_SHIFTS) / spread)
        priors, posteriors = np.zeros((2, 3, _COMPONENTS)), np.zeros((n_arms, 2, 3, _COMPONENTS))
        return cls(priors, posteriors, weight * base / base.sum())

    def clear(self) -> None:
        for arm in range(len(self.posteriors)):
            for place in range(_COMPONENTS):
                self.posteriors[arm, 0, 2, place] = self.posteriors[arm, 1, 2, place] = 0.0

    def refit(self, side: int, level: float) -> None:
        """`level` is the highest mean of a null arm."""
        level = min(max(level, 0.01), 0.99)
        for place in range(_COMPONENTS):
            mean = 1 / (1 + (1 - level) / level * math.exp(-_SHIFTS[place]))
            self.priors[side, 0, place] = mean - level
            self.priors[side, 1, place] = (mean * (1 - mean) * _SPREADS[place]) ** 2
            self.priors[side, 2, place] = self.base[place]
        for arm in range(len(self.posteriors)):
            for place in range(_COMPONENTS):
                self.priors[side, 2, place] += self.posteriors[arm, side, 2, place]

    @apart
    def update(self, arm: int, side: int, estimate: float, variance: float) -> None:
        """An arm's posterior, from an unshrunken `estimate` of its effect."""
        prior, own, best, total = self.priors[side], self.posteriors[arm, side], math.inf, 0.0
        for place in range(_COMPONENTS):
            own[2, place] = (estimate - prior[0, place]) ** 2 / (variance + prior[1, place]) / 2
            best = min(best, own[2, place])
        for place in range(_COMPONENTS):
            density = math.exp(best - own[2, place]) / math.sqrt(variance + prior[1, place])
            own[2, place] = prior[2, place] * density
            total += own[2, place]
        for place in range(_COMPONENTS):
            share = prior[1, place] / (variance + prior[1, place])
            error = math.sqrt(share * variance)
            z = max((prior[0, place] + share * (estimate - prior[0, place])) / error, -25.0)
            above = math.erfc(-z / math.sqrt(2)) / 2
            own[2, place] /= total
            own[0, place] = own[2, place] * above
            own[1, place] = error * (z + math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / above)

    def moments(self, arm: int, side: int) -> tuple[float, float, float]:
        """The probability of an effect and, if there is one, its mean and its mean square."""
        own, probability, first, second = self.posteriors[arm, side], 1e-300, 0.0, 0.0
        for place in range(_COMPONENTS):
            probability += own[0, place]
            first += own[0, place] * own[1, place]
            second += own[0, place] * own[1, place] ** 2
        return probability, first / probability, second / probability
