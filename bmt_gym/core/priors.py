"""What features and groups say of each arm, kept where a network's inputs can read it."""

import numpy as np

from ..jit.state import Stateful
from .covariates import Covariates
from .features import EffectSize, FeatureModel
from .ledger import Ledger

_FRESH_STEPS = 6  # of the fit, after so many new pulls that the last one is a poor start


class Priors(Stateful):
    """Fits a model for each trial, with a fixed seed, so that priors depend only on the samples.

    Attributes:
        table: By trial and arm, the log odds of an effect less the usual, and their standard
            deviation. It has no arms if there is no side information.
    """

    def __init__(self, ledgers: Ledger, sides: Covariates, outlier_limit: float) -> None:
        """`ledgers` and `sides` have a trial axis, or neither has."""
        self.ledgers, self.sides, self.outlier_limit = ledgers, sides, outlier_limit
        n_arms = 0 if sides.is_empty else ledgers.arms.shape[-1]
        self.table = np.zeros((ledgers.tally.size, n_arms, 2), np.float32)
        self._models: dict[int, tuple[FeatureModel, EffectSize]] = {}

    def __call__(self, row: int, noise: float, new_pulls: int) -> None:
        """Refit one trial's. A negative number of `new_pulls` begins a new trial."""
        index = row if self.ledgers.arms.ndim > 1 else ...
        if new_pulls < 0:
            rng = np.random.default_rng(0)
            self._models[row] = FeatureModel(self.sides.take(index), rng), EffectSize()
        arms = self.ledgers.arms[index]
        counts = arms["pulls"] * (np.abs(arms["location"]) <= self.outlier_limit).astype(float)
        pulls = counts.sum()
        is_old = pulls and not 0 <= new_pulls < max(pulls / 3, counts.size / 8)
        totals = np.where(arms["below"], -1, 1) * arms["location"] * counts / noise
        model, effect = self._models[row]
        log_ratios = effect.log_ratios(totals, counts)
        forecast = model.update(log_ratios, _FRESH_STEPS if is_old else 1)
        effect.learn(totals, counts, forecast.chances(log_ratios))
        self.table[row].T[:] = forecast.log_odds, forecast.doubt
