"""Keeps an index's prior for each arm up to date, between single pulls."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Callback, Floats, bind, struct
from bmt_gym.jit.state import Stateful

from ..likeliest import FAVOURED, Likeliest
from ..robust_sums import RobustSums
from .effect_size import EffectSize
from .model import FeatureModel
from .refits import Refits
from .tuning import Tuning


@struct
class Guided(NamedTuple):
    """An index that reads its priors from an array, which `refit(anew)` writes now and then."""

    index: Any  # it also has `priors`, `refresh(ledger)` and `looks_real(ledger, arm)`
    refits: Refits
    refit: Callback

    @classmethod
    def of(cls, view: View, index: Any, refit: Callable[[bool], None]) -> "Guided":
        return cls(index, Refits.of(view.n_arms), Callback.to(refit))

    def clear(self, ledger: Ledger) -> None:
        self.index.clear(ledger)
        self.refits.clear()
        self.refit.call((True,))
        self.index.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        refreshed = self.index.learn(ledger, arm, value)
        looks_real, favoured = self.index.looks_real(ledger, arm), self.index.priors[arm] > FAVOURED
        if not self.refits.is_due(ledger, arm, looks_real, favoured):
            return refreshed
        self.refit.call((False,))
        self.index.refresh(ledger)
        return True

    def lead(self, ledger: Ledger, arm: int) -> float:
        return self.index.lead(ledger, arm)

    def score(self, ledger: Ledger, arm: int) -> float:
        return self.index.score(ledger, arm)


class Refit(Stateful):
    """Fits the model to the sums of a `Likeliest`, and writes its priors."""

    def __init__(self, view: View, index: Likeliest, tuning: Tuning) -> None:
        self.view, self.priors, self.guess, self.tuning = view, index.priors, index.guess, tuning
        self.sums = np.zeros((2, view.n_arms))
        self._read = bind(_read, index.sums, self.sums)

    def __call__(self, anew: bool) -> None:
        tuning, (totals, counts) = self.tuning, self.sums
        if anew:
            self.model = FeatureModel(self.view.side, np.random.default_rng(0), tuning)
            self.size = EffectSize(tuning)
        self._read()
        log_ratios = self.size.log_ratios(totals, counts)
        forecast = self.model.update(log_ratios)
        self.size.learn(totals, counts, forecast.chances(log_ratios))
        mild = forecast.log_odds.clip(-tuning.hunch, tuning.hunch)
        firm = tuning.trust * (forecast.log_odds - mild)
        self.priors[:] = mild + firm + tuning.optimism * forecast.doubt
        self.guess[0] = self.size.usual


def _read(sums: RobustSums, rows: Floats) -> None:
    sums.refresh()
    for arm in range(sums.arms.size):
        rows[0, arm], rows[1, arm] = sums.standardised(arm)
