"""Runs MABWiser's policies."""

from typing import Any

import numpy as np

from bmt_gym import View
from bmt_gym.extras import needs_extra
from bmt_gym.settings import unknown

from .contexts import SharedModel
from .rewards import RewardPolicy

_CONTEXT_FREE = ("EpsilonGreedy", "Popularity", "Random", "Softmax", "ThompsonSampling", "UCB1")
_LINEAR = ("LinGreedy", "LinTS", "LinUCB")


class MABWiserPolicy(RewardPolicy):
    """One of MABWiser's learning policies. Rejected arms are removed from it.

    A contextual one, which is linear or has a `neighborhood`, needs arms with features or groups.
    It starts with a few random arms, and not with all of them. See `SharedModel`.

    Args:
        algorithm: A `LearningPolicy`, such as `LearningPolicy.UCB1(alpha=1)`, or the name of one.
        reward_range: The samples that count as rewards of 0 and 1; by default, the assumptions'
            bounds. `ThompsonSampling` with no binarizer gets a Bernoulli draw with that mean.
        neighborhood: A `NeighborhoodPolicy`, such as `NeighborhoodPolicy.KNearest(10)`.
        **options: The arguments of a named algorithm.
    """

    def __init__(
        self,
        algorithm: Any,
        reward_range: tuple[float, float] | None = None,
        *,
        neighborhood: Any = None,
        **options: Any,
    ) -> None:
        with needs_extra("suites"):
            from mabwiser.mab import LearningPolicy

        super().__init__(reward_range)
        name = algorithm if isinstance(algorithm, str) else type(algorithm).__name__
        if name not in _CONTEXT_FREE + _LINEAR:
            raise unknown("MABWiser policy", name, _CONTEXT_FREE + _LINEAR)
        if isinstance(algorithm, str):
            algorithm = getattr(LearningPolicy, name)(**options)
        elif options:
            raise ValueError(f"give {', '.join(options)} to {name} itself")
        self.algorithm, self.neighborhood = algorithm, neighborhood
        self._is_contextual = name in _LINEAR or neighborhood is not None
        self._needs_coins = name == "ThompsonSampling" and algorithm.binarizer is None

    def reset(self, view: View, rng: np.random.Generator) -> None:
        super().reset(view, rng)
        if self._is_contextual:
            self._shared = SharedModel(view, self.algorithm, self.neighborhood, rng)

    def choose(self, view: View) -> int:
        if self._is_contextual and (left := np.flatnonzero(~view.rejected)).size > 1:
            return self._shared.pick(left)
        return super().choose(view)

    def start(self, n_arms: int, rng: np.random.Generator) -> None:
        from mabwiser.mab import MAB

        if not self._is_contextual:
            self._bandit = MAB(list(range(n_arms)), self.algorithm, seed=int(rng.integers(2**31)))
        self._rng = rng
        self._unfitted: list[tuple[int, float]] = []  # a fit costs O(K), however few it is given

    def learn(self, arm: int, reward: float) -> None:
        reward = float(self._rng.random() < reward) if self._needs_coins else reward
        if self._is_contextual:
            self._shared.learn(arm, reward)
        else:
            self._unfitted.append((arm, reward))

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
