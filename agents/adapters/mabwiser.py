"""Runs MABWiser's policies."""

from typing import Any

import numpy as np

from bmt_gym.extras import needs_extra
from bmt_gym.settings import unknown

from .rewards import RewardPolicy

_CONTEXT_FREE = ("EpsilonGreedy", "Popularity", "Random", "Softmax", "ThompsonSampling", "UCB1")


class MABWiserPolicy(RewardPolicy):
    """One of MABWiser's context-free learning policies. Rejected arms are removed from it.

    Args:
        algorithm: A `LearningPolicy`, such as `LearningPolicy.UCB1(alpha=1)`, or the name of one.
        reward_range: The samples that count as rewards of 0 and 1; by default, the assumptions'
            bounds. `ThompsonSampling` with no binarizer gets a coin with the reward as its chance.
        **options: The arguments of a named algorithm.
    """

    def __init__(
        self, algorithm: Any, reward_range: tuple[float, float] | None = None, **options: Any
    ) -> None:
        with needs_extra("suites"):
            from mabwiser.mab import LearningPolicy

        super().__init__(reward_range)
        name = algorithm if isinstance(algorithm, str) else type(algorithm).__name__
        if name not in _CONTEXT_FREE:
            raise unknown("context-free MABWiser policy", name, _CONTEXT_FREE)
        if isinstance(algorithm, str):
            algorithm = getattr(LearningPolicy, name)(**options)
        elif options:
            raise ValueError(f"give {', '.join(options)} to {name} itself")
        self.algorithm = algorithm
        self._needs_coins = name == "ThompsonSampling" and algorithm.binarizer is None

    def start(self, n_arms: int, rng: np.random.Generator) -> None:
        from mabwiser.mab import MAB

        self._bandit = MAB(list(range(n_arms)), self.algorithm, seed=int(rng.integers(2**31)))
        self._rng = rng
        self._unfitted: list[tuple[int, float]] = []  # a fit costs O(K), however few it is given

    def learn(self, arm: int, reward: float) -> None:
        coin = self._needs_coins
        self._unfitted.append((arm, float(self._rng.random() < reward) if coin else reward))

    def keep_only(self, arms: list[int]) -> None:
        self._fit()
        for arm in sorted(set(self._bandit.arms) - set(arms)):
            self._bandit.remove_arm(arm)

    def pick(self) -> int:
        self._fit()
        return self._bandit.predict()

    def _fit(self) -> None:
        if self._unfitted:
            self._bandit.partial_fit(*map(list, zip(*self._unfitted, strict=True)))
            self._unfitted.clear()
