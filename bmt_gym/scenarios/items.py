"""Simulated tables of scores, in which every arm meets the same items."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ..jit import Floats, Records
from ..settings import NonNegative, Settings


class Items(Settings):
    """An arm passes the items that it finds easiest, as many of them as its mean allows.

    An item's ease for an arm is the sum of three parts: one that all the arms share, one that the
    arm's family shares, and standard logistic noise.

    Attributes:
        size: The number of items.
        difficulty: The standard deviation of the part that all the arms share.
        families: The number of families, to one of which each arm belongs.
        family_difficulty: The standard deviation of a family's part.
        marks: A score is the mean of so many passes and failures, each with noise of its own.
    """

    size: Annotated[int, Field(ge=1, le=10_000_000)]
    difficulty: NonNegative = 2.0
    families: Annotated[int, Field(ge=1, le=1000)] = 1
    family_difficulty: NonNegative = 0.0
    marks: Annotated[int, Field(ge=1, le=100)] = 1

    def draw(self, rng: np.random.Generator, arms: Records, threshold: float) -> Floats:
        """By arm and item. Each mean is rounded so that it stays on its side of the threshold."""
        most_null = np.floor(threshold * self.size + 1e-9)
        passes = np.round(arms["mean"] * self.size)
        passes = np.where(arms["non_null"], passes.clip(most_null + 1), passes.clip(0, most_null))
        shared = self.family_difficulty * rng.standard_normal((self.families, self.size))
        shared += self.difficulty * rng.standard_normal(self.size)
        ease, scores = shared[rng.integers(self.families, size=arms.size)], np.zeros(())
        for _ in range(self.marks):
            noisy = ease + rng.logistic(size=ease.shape)
            cuts = np.pad(np.sort(noisy), ((0, 0), (0, 1)), constant_values=np.inf)
            cuts = cuts[np.arange(arms.size), self.size - passes.astype(np.int64)]
            scores = scores + (noisy >= cuts[:, None])
        return scores / self.marks
