"""Families of simulated screens, for tuning the rank bets and the rule for dropping arms."""

from typing import NamedTuple

import numpy as np

FDR = 0.05


class Family(NamedTuple):
    """A design, and what its hits are like. The noise has a scale of 1."""

    controls: int  # in each block
    blocks: int
    repeats: int  # an arm's values in each block
    hit_share: float
    effect: float  # the median, over hits
    variety: float  # the standard deviation of their logs
    active: float  # the chance that one of a hit's values shows its effect
    unevenness: float  # how much that effect varies between values, as a share of it
    tails: float  # the noise's degrees of freedom

    def noise(self, rng, *shape):
        return rng.standard_t(self.tails, shape)

    def effects(self, rng, n_hits):
        """What is added to each value of each hit, by hit, block and repeat."""
        shape = n_hits, self.blocks, self.repeats
        sizes = self.effect * rng.lognormal(0, self.variety, (n_hits, 1, 1))
        uneven = rng.gamma(self.unevenness**-2, self.unevenness**2, shape)
        return sizes * uneven * (rng.random(shape) < self.active)


def draw_family(rng, kind):
    """Replicate plates, a pooled library with several reagents an arm, or a long experiment."""
    if kind == "plates":
        design = rng.choice([4, 8, 12, 16, 24, 32, 64]), rng.integers(3, 9), rng.choice([1, 1, 2])
        active = rng.choice([1, 1, 0.9, 0.8])
    elif kind == "pooled":
        design = rng.choice([50, 100, 300, 1000, 3000]), 1, rng.choice([3, 4, 5, 6, 10])
        active = rng.choice([1, 0.9, 0.75, 0.6])
    else:
        design = rng.choice([1, 3, 10, 30]), rng.choice([15, 40]), rng.choice([1, 1, 3])
        active = rng.choice([1, 1, 0.7])
    controls, blocks, repeats = map(int, design)
    # A screen is sized so that its typical hit is neither hopeless nor certain.
    standard_error = np.sqrt((1 / repeats + 1 / controls) / blocks) / active
    return Family(
        controls,
        blocks,
        repeats,
        hit_share=np.exp(rng.uniform(np.log(0.01), np.log(0.25))),
        effect=standard_error * rng.uniform(3, 10),
        variety=rng.uniform(0.2, 0.8),
        active=active,
        unevenness=rng.uniform(0.05, 0.5),
        tails=rng.choice([4, 8, 100]),
    )


def entries(values, controls):
    """What `RankEvidence.add` takes, from arrays by arm, block and repeat, and by block."""
    n_arms = len(values)
    arms, blocks, _ = np.indices(values.shape).reshape(3, -1)
    return (
        np.append(blocks, np.indices(controls.shape)[0]),
        np.append(arms, np.full(controls.size, n_arms)),
        np.append(values, controls),
    )
