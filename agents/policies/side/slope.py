"""The candidate model in which effects lie where a linear function of the features is high."""

import math

import numpy as np
import scipy

from bmt_gym.jit import Floats, bind

from ..tuning import Features
from .candidate import Candidate

_DAMPING = 0.8
_REACH, _FINENESS = 7.0, 64  # Φ is read from a table, which is several times faster than erfc
_PHI = scipy.special.ndtr(np.arange(-_REACH, _REACH + 1, 1 / _FINENESS)).clip(max=1 - 1e-9)


class Slope(Candidate):
    """Probit regression on labels that are known only by their likelihood ratios.

    Arm i holds an effect with probability Φ(c + w·xᵢ). The prior of w is normal, with a variance
    fitted by MacKay's (1992) update. Expectation propagation (Minka, 2001) stands a Gaussian site
    in for each arm's samples. Dividing it out again gives the arm's forecast from the others alone.
    """

    def __init__(self, columns: Floats) -> None:
        super().__init__(len(columns))
        self.variance = Features.first_slope
        self.design = np.ascontiguousarray(np.vstack([np.ones(len(columns)), columns.T]))
        self.sites = np.zeros((2, len(columns)))  # precisions, and precisions times means
        self.cavities = np.zeros((2, len(columns)))  # of the score: means and variances
        self._match = bind(_match_moments, self.sites, self.cavities, self.probabilities)
        self._divide = bind(
            _divide_out, self.sites, self.cavities, self.probabilities, self.variances
        )
        self._solve()

    def update(self, ratios: Floats, usual_log_odds: float) -> None:
        self._match(ratios)
        self._solve()

    def _solve(self) -> None:
        design, width = self.design, len(self.design) - 1
        precision, pull = (design * self.sites[0]) @ design.T, design @ self.sites[1]
        prior, spread = width / self.variance, 1 + self.variance
        precision.flat[width + 2 :: width + 2] += prior
        precision[0, 0] += 1 / (Features.intercept_variance * spread)
        pull[0] += Features.intercept / (Features.intercept_variance * math.sqrt(spread))
        covariance = np.linalg.inv(precision)
        weights = covariance @ pull
        np.dot(weights, design, out=self.cavities[0])
        np.einsum("ca,ca->a", covariance @ design, design, out=self.cavities[1])
        self._divide()
        settled = width - prior * (covariance.trace() - covariance[0, 0])
        squares = width * (weights[1:] @ weights[1:]) + Features.slope_weight * Features.first_slope
        self.variance = min(squares / (settled + Features.slope_weight), 100.0)


def _match_moments(sites: Floats, cavities: Floats, probabilities: Floats, ratios: Floats) -> None:
    for arm in range(ratios.size):
        if ratios[arm] == 1 and sites[1, arm] == 0:
            continue
        mean, variance, excess = cavities[0, arm], cavities[1, arm], ratios[arm] - 1
        spread = 1 + variance
        density = math.exp(-mean * mean / (2 * spread)) / math.sqrt(2 * math.pi * spread)
        slope = excess * density / (1 + excess * probabilities[arm])
        curvature = max(slope * (slope + mean / spread), 0.0)  # a negative one could diverge
        kept = 1 - curvature * variance
        sites[0, arm] += _DAMPING * (curvature / kept - sites[0, arm])
        sites[1, arm] += _DAMPING * ((slope + mean * curvature) / kept - sites[1, arm])


def _divide_out(sites: Floats, cavities: Floats, probabilities: Floats, variances: Floats) -> None:
    for arm in range(probabilities.size):
        mean, variance = cavities[0, arm], cavities[1, arm]
        widening = 1 / max(1 - variance * sites[0, arm], 1e-6)
        cavities[0, arm] = mean = (mean - variance * sites[1, arm]) * widening
        cavities[1, arm] = variance = variance * widening
        kept = 1 / (1 + variance)
        z = mean * math.sqrt(kept)
        place = (min(z, _REACH) + _REACH) * _FINENESS if z > -_REACH else 0.0
        below = int(place)
        probabilities[arm] = _PHI[below] + (place - below) * (_PHI[below + 1] - _PHI[below])
        variances[arm] = variance * kept * (2.5 + z * z)  # Φ's slope in log odds, squared
