"""Exact p-values for a last round, whose sizes were fixed before any of its values was seen.

Let Wᵢ be an arm's e-value before that round, times any prior weight, and qᵢ its p-value from that
round alone. The discoveries are those of Benjamini-Hochberg on qᵢ/Wᵢ, which is e-BH on Wᵢ/qᵢ
(ep-BH: Ignatiadis, Wang and Ramdas 2024). It names all that e-BH names on W, since q ≤ 1.

Validity: given the earlier rounds, W is a constant. Let Rᵢ be the number of discoveries if qᵢ were
0, which it equals whenever arm i is one. A null arm adds E[1{qᵢ ≤ c·Rᵢ}/Rᵢ] to the FDR, where
c = α·Wᵢ/K. If that is at most c, the FDR is at most α, because E[Wᵢ] ≤ 1. It is so in three cases.

1. The arms are independent in that round. Then Rᵢ is a constant to qᵢ. That also covers both
   directions as 2K hypotheses, since Rᵢ depends on neither of the arm's own sides.
2. Rᵢ tends to rise as qᵢ falls (PRDS: Benjamini and Yekutieli 2001). The tests below show this for
   a shared control and one direction.
3. qᵢ is multiplied by 1 + ½ + … + 1/K, which allows any dependence (from the same paper); or by k,
   if it depends on only k − 1 other arms. Given all the rest, Rᵢ then has at most k values.

In the third case the product may pass 1, and must not be cut back to it. An arm that e-BH names on
W is the exception: all of those stay found, so 1/Rᵢ ≤ c whatever its qᵢ is.
"""

import math
from typing import Any

import numpy as np
import scipy

from ..assumptions import Assumptions, NoiseAssumptions
from ..jit import Bools, Floats, Ints, bind, kernel
from .bets import null_lift

_SMALLEST = 1e-300
_MANY_FACTORS = 30  # of like size, whose product then has one narrow peak on a circle
_MOST_MULTIPLIED = 80  # factors of one block; rounding errors reach 1e-8 here, and 0.1 at 150
_PERIOD, _NODES = 20, 33  # in standard deviations; and enough to span that peak
_ROUNDING = 1e-9


def why_no_exact_test(assumed: NoiseAssumptions, margin: float | None) -> str:
    """For successes and quantiles; "" if there is one. `margin` is that over any control."""
    if assumed.bounds is None and assumed.quantile is None:
        return "a mean has no exact test without a model of its noise, though a quantile has"
    if margin is not None and (margin or assumed.epsilon):
        return "Fisher's exact test allows neither a margin nor corruption"
    return ""


def lie_between(values: Floats, bounds: tuple[float, float]) -> bool:
    """Whether any is neither a success nor a failure."""
    return bool(((values > bounds[0]) & (values < bounds[1])).any())


def are_successes(values: Floats, facing: Assumptions, is_control: Bools | bool = False) -> Bools:
    """For a test of "above". A value between the bounds, or NaN, counts against a discovery."""
    if facing.bounds is None:
        return values > facing.threshold
    return np.where(is_control, ~(values <= facing.bounds[0]), values >= facing.bounds[1])


def of_successes(
    trials: Floats, successes: Floats, facing: Assumptions, controls: Ints | None
) -> Floats:
    """Against the threshold, the binomial tail. Against `controls`, it is Fisher's exact test.

    Validity: a null arm's trial succeeds with probability at most t, the threshold's share of the
    range plus what corruption can add, whatever came before. So its count is stochastically at
    most a Binomial(n, t).

    With a control, take the sum of the two counts as given. A null arm's count is then at most
    hypergeometric. As it rises the control's falls, which lowers every other variant's p-value.
    """
    if controls is None:
        means = facing.for_means
        assert means.bounds is not None
        low, high = means.bounds
        rate = min((means.threshold + null_lift(means) - low) / (high - low), 1)
        tails = scipy.special.betainc(successes.clip(1), trials - successes + 1, rate)
        return np.where(successes > 0, tails.clip(_SMALLEST), 1.0)
    n, x = trials[: controls.size], successes[: controls.size]
    return fisher_tail(x, n, successes[controls], trials[controls])


def fisher_tail(x: Floats, n: Floats, y: Floats, m: Floats) -> Floats:
    """For x successes of n, against y of m. SciPy's would take as long as a whole analysis."""
    bind(_sum_tails, np.array([x, n - x, y, m - y], float))(tails := np.zeros(x.size))
    return tails.clip(_SMALLEST, 1)


def _sum_tails(tables: Floats, tails: Floats) -> None:
    """From each 2 × 2 table outwards, by the ratios of its hypergeometric probabilities."""
    for place in range(tails.size):
        a, b, c, d = tables[0, place], tables[1, place], tables[2, place], tables[3, place]
        is_low = a * d < b * c
        if is_low:  # take the other tail, which is the shorter
            a, b, c, d = b, a, d, c
        log = _log_ways(a, b) + _log_ways(c, d) - _log_ways(a + c, b + d)
        term, total = 1.0, 1.0 - is_low
        while term > 1e-17 * total:
            term *= b * c / ((a + 1) * (d + 1))
            total, a, b, c, d = total + term, a + 1, b - 1, c - 1, d + 1
        tails[place] = 1 - total * math.exp(log) if is_low else total * math.exp(log)


@kernel
def _log_ways(some: float, others: float) -> float:
    return math.lgamma(some + others + 1) - math.lgamma(some + 1) - math.lgamma(others + 1)


def rank_sum_tail(losses: Ints, n: Ints, m: Ints) -> Floats:
    """P(L ≤ each of `losses`), where L counts the pairs in which a control is not below the arm.

    Block b has n[b] values of the arm and m[b] of the controls. L is then a sum of independent
    Mann-Whitney statistics, each with the generating function ∏ᵢ (1 − zᵐ⁺ⁱ)/(1 − zⁱ), i = 1…n.

    Validity: breaking ties at random, and raising a null arm's values until they are exchangeable
    with the controls', can only lower L and changes no other arm's. L then has that distribution.

    With one value of the arm in each block, take each block's set of values as given. The arm's
    ranks are then independent and uniform, so they rise stochastically with their sum (Efron 1965).
    As one rises the controls' values fall, which lowers every other arm's p-value.
    """
    fewer = np.minimum(n, m)
    bottoms = np.arange(1, fewer.sum() + 1) - np.repeat(np.cumsum(fewer) - fewer, fewer)
    tops = bottoms + np.repeat(np.maximum(n, m), fewer)
    if ((tops / tops.max()) ** 2).sum() >= _MANY_FACTORS or fewer.max() > _MOST_MULTIPLIED:
        return _by_contour(losses, tops, bottoms).clip(_SMALLEST, 1)
    tail = np.ones(size := losses.max() + 1)
    for top, bottom in zip(tops.tolist(), bottoms.tolist(), strict=True):
        tail = np.resize(tail, (size // bottom + 1, bottom)).cumsum(0).ravel()[:size] * bottom / top
        tail[top:] -= tail[:-top].copy()
    return tail[losses].clip(_SMALLEST, 1)


def _by_contour(losses: Ints, tops: Ints, bottoms: Ints) -> Floats:
    """Cauchy's integral for that coefficient of G(z)/(1 − z), where multiplying out is unstable.

    With z = eˢ, it is the mean over a circle of E[exp(s·(L − losses))]/(1 − z). The circle passes
    near the saddle point. Taking only so many points of it adds terms that are positive,
    and an allowance is added for those beyond the peak.
    """
    powers = np.bincount(np.append(tops, bottoms), np.repeat([1, -1], tops.size))
    powers = powers[degrees := np.flatnonzero(powers)]
    gaps, spread = degrees @ powers / 2 - losses, math.sqrt(degrees**2.0 @ powers / 12)
    period, tilts = math.ceil(_PERIOD * spread) | 1, np.round(gaps / spread).clip(2, 7)
    angles = 2 * np.pi * np.arange(min(_NODES, period // 2 + 1)) / period
    tails = np.ones(losses.size)
    for tilt in np.unique(tilts):
        s, own = 1j * angles - tilt / spread, (tilts == tilt) & (gaps > -5 * spread)
        terms = np.exp(_log_sinh_ratios(s / 2, degrees, powers) + np.outer(gaps[own], s))
        terms /= -np.expm1(s) * period
        error = _ROUNDING * abs(terms[:, 0]) + _NODES * abs(terms[:, -1]) * (angles.size == _NODES)
        tails[own] = 2 * terms.real.sum(1) - terms[:, 0].real + error
    return tails


def _log_sinh_ratios(halves: Any, degrees: Ints, powers: Any) -> Any:
    """For each h, Σ power · log(sinh x / x) at x = h · degree. A series is faster for small x."""
    if np.abs(largest := halves * degrees.max()).max() > 0.5:
        return [np.log(np.sinh(half * degrees) / (half * degrees)) @ powers for half in halves]
    orders, squares = np.arange(1, 13), -((degrees / degrees.max()) ** 2)
    sums = [(powers := powers * squares).sum() for _ in orders]
    return -((largest[:, None] / np.pi) ** (2 * orders)) @ (
        sums * scipy.special.zeta(2 * orders) / orders
    )


def corrected(tails: Floats, factors: Any, is_found: Bools) -> Floats:
    """Each q times its `dependence_factor`, but at most 1 for an arm that e-BH had found."""
    return np.minimum(tails * factors, np.where(is_found, 1, np.inf))


def dependence_factor(n_arms: int, k: Ints | int) -> Any:
    """By which a p-value is multiplied in the third case above."""
    return np.minimum(k, (1 / np.arange(1, n_arms + 1)).sum())
