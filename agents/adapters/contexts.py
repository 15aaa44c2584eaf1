"""Lets a contextual policy of MABWiser's choose among arms that have features."""

from typing import Any

import numpy as np

from bmt_gym import View
from bmt_gym.checks import MAX_FEATURES
from bmt_gym.core.side import standardise

_RANDOM_PULLS = 20  # at first, since a model of neighbours needs some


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
        rewards = [each[0] for each in self.model.predict_expectations(self.contexts[arms])]
        return int(arms[np.argmax(rewards)])  # NaN, for an arm with no neighbours, comes first
