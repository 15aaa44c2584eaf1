"""What the adapters for other suites' policies share."""

import math

import numpy as np

from bmt_gym import Policy, View


class RewardPolicy(Policy):
    """A policy that maximises rewards in [0, 1], steered away from the arms already rejected.

    A sample is clipped to `reward_range` and scaled to [0, 1]. That affects only which arms are
    pulled: the evidence sees the sample as it was. Every arm is pulled once first. For a quantile,
    the reward is by default 1 above the threshold, and otherwise 0.
    """

    def __init__(self, reward_range: tuple[float, float] | None) -> None:
        if reward_range is not None and not (
            np.shape(reward_range) == (2,) and 0 < reward_range[1] - reward_range[0] < math.inf
        ):
            raise ValueError(f"reward_range must be a finite (low, high), not {reward_range}")
        self.reward_range = reward_range

    def start(self, n_arms: int, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def learn(self, arm: int, reward: float) -> None:
        """Hear the reward of one of the arms that are left."""
        raise NotImplementedError

    def keep_only(self, arms: list[int]) -> None:
        """Stop considering any other arm. At least two are left."""
        raise NotImplementedError

    def pick(self) -> int:
        raise NotImplementedError

    def reset(self, view: View, rng: np.random.Generator) -> None:
        reward_range = self.reward_range or view.assumptions.for_means.bounds
        if reward_range is None:
            raise ValueError(
                f"{type(self).__name__} needs reward_range=(low, high), the samples that count as "
                "rewards of 0 and 1, since the assumptions have no bounds"
            )
        self._low, self._high = reward_range
        if view.mirrored and self.reward_range is not None:
            self._low, self._high = -self._high, -self._low
        by_side = self.reward_range is None and view.assumptions.quantile is not None
        self._cut = view.assumptions.threshold if by_side else None
        self._considered = np.ones(view.n_arms, np.bool_)
        if view.n_arms > 1:
            self.start(view.n_arms, rng)
        else:
            self._considered[:] = False

    def choose(self, view: View) -> int:
        left = np.flatnonzero(~view.rejected)
        if left.size < 2:
            return int(left[0]) if left.size else 0
        if not view.counts[left].all():
            return int(left[(view.counts + view.pending)[left].argmin()])
        if left.size < np.count_nonzero(self._considered):
            self._considered = ~view.rejected
            self.keep_only(left.tolist())
        return self.pick()

    def observe(self, arm: int, value: float) -> None:
        if self._considered[arm]:
            value = value if self._cut is None else float(value > self._cut)
            self.learn(arm, min(max((value - self._low) / (self._high - self._low), 0.0), 1.0))
