"""The bets on a value's rank among a block's controls.

Any stakes that never rise as the rank worsens are valid, so all that is here affects power alone.
A bet's stakes are the rank's likelihood ratio under one picture of a hit: a share `idle` of its
values are like the controls, and the rest are normal, `shift` of the controls' standard deviations
higher and `spread` times as wide. They stop at `cap`, since evidence beyond rejection is wasted.
"""

import math

import numpy as np

from ..jit import Floats, Ints, Records, kernel, records

BET = records(
    shift=np.float64, spread=np.float64, idle=np.float64, cap=np.float64, weight=np.float64
)
# Chosen on simulated screens alone, by `python -m scripts.tune_rank_bets`.
BETS = np.array(
    [
        (0.02, 1.0, 0.02, math.inf, 0.01),
        (0.06, 1.0, 0.02, math.inf, 0.01),
        (0.18, 1.0, 0.02, math.inf, 0.01),
        (0.45, 1.0, 0.02, math.inf, 0.01),
        (1.0, 1.0, 0.2, 2.5, 0.023),
        (1.4, 1.0, 0.08, 8.0, 0.045),
        (1.8, 1.0, 0.45, math.inf, 0.014),
        (2.3, 1.0, 0.01, 2.5, 0.099),
        (2.3, 1.0, 0.01, math.inf, 0.015),
        (2.3, 1.0, 0.2, 60.0, 0.668),
        (4.0, 1.0, 0.08, 4.0, 0.011),
        (4.0, 1.0, 0.45, math.inf, 0.085),
    ],
    BET,
)
MOST_BANDS = 160  # enough for 10¹⁰ controls


@kernel
def cut_bands(n_controls: int, edges: Ints) -> int:
    """Divide the ranks 0 to `n_controls` into bands of equal stakes, narrowest at the top.

    Band j runs from `edges[j]` up to `edges[j + 1]`. Returns the number of bands.
    """
    ranks, bands = n_controls + 1, 0
    edges[0] = 0
    while edges[bands] < ranks:
        width = max(1, min(edges[bands] // 4, ranks // 24))
        edges[bands + 1] = min(edges[bands] + width, ranks)
        bands += 1
    return bands


@kernel
def fill_ratios(bets: Records, edges: Ints, ratios: Floats) -> None:
    """Set `ratios[band, bet]`. The control at each edge is taken to be normal about its mean."""
    ranks, bands = edges[-1], edges.size - 1
    for band in range(bands - 1):  # first, P(an active value is in or above the band)
        share = edges[band + 1] / ranks
        z = _upper_quantile(share)
        variance = share * (1 - share) / ((ranks + 1) * _density(z) ** 2)
        centre = z * math.sqrt(1 + variance)
        for at, bet in enumerate(bets):
            ratios[band, at] = _tail((centre - bet.shift) / math.sqrt(bet.spread**2 + variance))
    for at, bet in enumerate(bets):
        ratios[bands - 1, at], above, ceiling = 1.0, 0.0, bet.cap
        for band in range(bands):
            mass, above = max(ratios[band, at] - above, 0.0), ratios[band, at]
            ratio = mass * ranks / (edges[band + 1] - edges[band])
            ratios[band, at] = ceiling = min(bet.idle + (1 - bet.idle) * ratio, ceiling)


@kernel
def stake(ratio: float, n_values: int, n_controls: int) -> float:
    """The stake on one of an arm's several values in a block.

    They share the controls' luck, so the number in one rank is about geometric, and this is the
    ratio of its terms. The plain likelihood ratio would stake all on every value's coming first.
    """
    return ratio / (1 + ratio * (n_values - 1) / (n_controls + 1))


@kernel
def _density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


@kernel
def _tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@kernel
def _upper_quantile(share: float) -> float:
    z = 4.91 * ((1 - share) ** 0.14 - share**0.14)  # Tukey's approximation, then Newton's steps
    for _ in range(3):
        z += math.log(_tail(z) / share) * _tail(z) / _density(z)
    return z
