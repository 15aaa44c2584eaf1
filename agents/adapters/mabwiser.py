"""Runs MABWiser's policies."""

from typing import Any

import numpy as np

from bmt_gym import View
from bmt_gym.checks import MAX_FEATURES
from bmt_gym.core.covariates import standardise
from bmt_gym.extras import needs_extra
from bmt_gym.settings import unknown

from .rewards import RewardPolicy

_CONTEXT_FREE = ("EpsilonGreedy", "Popularity", "Random", "Softmax", "ThompsonSampling", "UCB1")
_LINEAR = ("LinGreedy", "LinTS", "LinUCB")
_RANDOM_PULLS = 20  # at first, since a model of neighbours needs some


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


class SharedModel:
    """One MABWiser model for all the arms, which predicts a reward from an arm's context.

    MABWiser keeps a model for each of its arms and shares nothing, so ours are all one to it. A
    context has the arm's standardised features, flags for its groups, a constant, and its own
    record: its mean reward and how new it is. Without those, the best-looking null arm would be
    pulled for ever.
    """

    def __init__(self, view: View, algorithm: Any, neighborhood: Any, rng: np.random.Generator):
        from mabwiser.mab import MAB

        side, n_arms = view.side, view.n_arms
        if side.is_empty:
            raise ValueError("a contextual policy needs arms with features or groups")
        if (n_groups := int((side.groups.max(axis=0) + 1).sum())) > MAX_FEATURES:
            raise ValueError(f"a context holds up to {MAX_FEATURES:,} groups, not {n_groups:,}")
        flags = [groups[:, None] == np.unique(groups) for groups in side.groups.T]
        fresh = np.tile([1.0, 0.0, 1.0], (n_arms, 1))
        self.contexts = np.hstack([standardise(side.features), *flags, fresh])
        # MABWiser would explore for each context in turn, and so nearly always for some arm.
        self.epsilon = getattr(algorithm, "epsilon", 0.0)
        algorithm = algorithm._replace(epsilon=0.0) if self.epsilon else algorithm
        self.model = MAB([0], algorithm, neighborhood, seed=int(rng.integers(2**31)))
        self.rng, self.usual, self.pulls = rng, 0.0, 0
        self.random_pulls = max(
            _RANDOM_PULLS, *(getattr(neighborhood, n, 0) for n in ("k", "n_clusters"))
        )
        self.unfitted: list[tuple[float, np.ndarray]] = []

    def learn(self, arm: int, reward: float) -> None:
        self.unfitted.append((reward, self.contexts[arm].copy()))
        self.pulls += 1
        self.usual += (reward - self.usual) / self.pulls
        mean, novelty = self.contexts[arm, -2:]
        novelty /= 1 + novelty  # 1 / (1 + the arm's pulls)
        self.contexts[arm, -2:] = mean + novelty * (reward - self.usual - mean), novelty

    def pick(self, arms: np.ndarray) -> int:
        """The best of two arms or more."""
        if self.pulls < self.random_pulls or self.rng.random() < self.epsilon:
            return int(self.rng.choice(arms))
        if self.unfitted:
            rewards, contexts = map(np.array, zip(*self.unfitted, strict=True))
            self.model.partial_fit([0] * rewards.size, rewards, contexts)
            self.unfitted.clear()
        expected = [each[0] for each in self.model.predict_expectations(self.contexts[arms])]
        return int(arms[np.argmax(expected)])  # NaN, for an arm with no neighbours, comes first
