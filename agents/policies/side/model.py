"""Weighs several accounts of where the effects lie, and forecasts each arm from the others."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym.core.side import Side
from bmt_gym.jit import Floats
from bmt_gym.jit.state import Stateful

from .coordinates import condensed, tamed
from .regions import Regions
from .slope import Slope
from .trees import Forest
from .tuning import TUNED, Tuning

_TREES = 6
_SURE = 16.0  # nats; a larger log likelihood ratio says no more
_USUAL_LOG_ODDS, _USUAL_VARIANCE = -3.0, 3.0
_NEGLIGIBLE, _REVIVAL = 0.01, 4


class Forecast(NamedTuple):
    """What the side information and the other arms' samples say of each arm."""

    log_odds: Floats  # of an effect, less the usual: all near 0 if the side information is useless
    doubt: Floats  # the standard deviation of those
    usual: float  # the log odds of an effect in an arm picked at random

    def chances(self, log_ratios: Floats) -> Floats:
        """Each arm's chance of holding an effect, given its own samples too."""
        odds = np.exp((self.usual + self.log_odds + log_ratios).clip(-30, 30))
        return odds / (1 + odds)


class FeatureModel(Stateful):
    """One trial's model. An arm's forecast leaves out its own samples, so it serves as a prior.

    The accounts are: that all arms are alike; a `Slope` in the features; `Regions` of their space;
    and `Regions` for each grouping. Each is trusted by how well it foretells each arm's samples
    from the others'. An update takes time in proportion to the number of arms.

        model, effect = FeatureModel(view.side, rng), EffectSize()
        log_ratios = effect.log_ratios(totals, counts)  # and this, whenever there is news
        forecast = model.update(log_ratios)
        effect.learn(totals, counts, forecast.chances(log_ratios))

    Args:
        side: The arms' features and groups, such as `view.side`. It is read once, here.
    """

    def __init__(self, side: Side, rng: np.random.Generator, tuning: Tuning = TUNED) -> None:
        self.tuning, self._flat, self._updates = tuning, _USUAL_LOG_ODDS, 0
        groupings = (groups for groups in side.groups.T if groups.any())
        self.accounts: list[Any] = [Regions(Forest.of_groups(each), tuning) for each in groupings]
        if (columns := tamed(side.features)).size:
            points = condensed(columns, rng)
            forest = Forest.of_points(points, _TREES, rng)
            self.accounts += [Slope(points, tuning), Regions(forest, tuning)]
        self.trust = np.ones(1 + len(self.accounts))  # first in the flat account, then in the rest

    def update(self, log_ratios: Floats, steps: int = 1) -> Forecast:
        """Refit, starting from the last fit. After much new data, take about ten `steps`.

        Args:
            log_ratios: For each arm, the log likelihood of all its samples if it holds an effect,
                less that if it does not; 0 if it has none. `EffectSize` makes them from sums.
        """
        ratios = np.exp(log_ratios.clip(-_SURE, _SURE))
        excess = ratios[seen := log_ratios.nonzero()[0]] - 1
        self._updates += 1
        revive = steps > 1 or self._updates % _REVIVAL == 0
        live = (self.trust > _NEGLIGIBLE) | revive
        accounts = [each for each, alive in zip(self.accounts, live[1:], strict=True) if alive]
        for _ in range(steps):
            flat = self._fit_flat(excess)
            for account in accounts:
                if isinstance(account, Regions):
                    account.update(ratios, self._flat)
                else:
                    account.update(ratios)
        scores = [np.log1p(excess * flat).sum() - 1]  # the 1 pays for a rate fitted to all
        scores += [np.log1p(excess * each.chances[seen]).sum() for each in accounts]
        trust = np.exp(self.tuning.temper * (np.array(scores) - max(scores)))
        trust[0] *= self.tuning.flat_odds
        trust /= trust.sum()
        live[0] = True
        self.trust[:], self.trust[live] = 0.0, trust
        chances, doubts = np.full(ratios.size, trust[0] * flat), np.zeros(ratios.size)
        for weight, account in zip(trust[1:], accounts, strict=True):
            chances += weight * account.chances
            doubts += weight * account.doubts
        share = chances.sum() / chances.size
        usual = math.log(share / (1 - share))
        return Forecast(np.log(chances / (1 - chances)) - usual, np.sqrt(np.abs(doubts)), usual)

    def _fit_flat(self, excess: Floats) -> float:
        """A step of Fisher scoring for the share of arms that hold an effect, which it returns."""
        share = 1 / (1 + math.exp(-self._flat))
        scores = share * (1 - share) * excess / (1 + share * excess)
        slope = scores.sum() + (_USUAL_LOG_ODDS - self._flat) / _USUAL_VARIANCE
        step = slope / (scores @ scores + 1 / _USUAL_VARIANCE + abs(slope) / 2)
        self._flat += step
        return 1 / (1 + math.exp(-self._flat))
