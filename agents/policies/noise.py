"""`adaptive`'s model of the noise, which its index and its planner share."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions, View
from bmt_gym.core.tuning import Noise, packed
from bmt_gym.evidence.design import leans_on_bounds
from bmt_gym.jit import Floats, Ints, Records, records, struct

_INLIER, _LOW, _HIGH = _KINDS = 0, 1, 2  # of sample
_KEPT = 2**14  # of the latest values
_SAMPLE = records(z=np.float32, arm=np.uint32)
_ARM = records(
    count=np.float64,  # of the inliers
    total=np.float64,
    squares=np.float64,
    clipped_total=np.float64,
    clipped_squares=np.float64,
    low=np.int32,  # the outliers on each side
    high=np.int32,
)
_POOL = records(
    samples=np.int64,
    count=np.float64,  # these five are the sums of z⁰ to z⁴, over arms that look null
    first=np.float64,
    second=np.float64,
    third=np.float64,
    fourth=np.float64,
    scatter=np.float64,  # the sum of squares within arms, and its degrees of freedom
    freedom=np.float64,
    variance=np.float64,
    width=np.float64,
)
# These change only on a refresh, so that the arms' scores stay comparable. The index sets `effect`.
_FIT = records(**dict.fromkeys(("width", "centre", "depth", "bend", "gain", "effect"), np.float64))


def outlier_cutoff(assumptions: Assumptions) -> float:
    """How many `scale`s from the threshold a value may lie, and still be averaged with others.

    By Markov's inequality, at most a share ε of clean values lie beyond ε^(−1/moment). Where the
    bounds say more than sigma does, any value within them is an inlier: a rare click is signal.
    """
    assumptions, furthest = assumptions.for_means, Noise.furthest_cutoff
    if assumptions.bounds is not None:
        furthest = np.abs(np.array(assumptions.bounds) - assumptions.threshold).max()
        furthest *= 1.001 / assumptions.scale
    epsilon = 0.0 if leans_on_bounds(assumptions) else assumptions.epsilon
    rare = max(epsilon, 1e-9) ** (-1 / assumptions.moment)
    return float(min(max(rare, Noise.nearest_cutoff), furthest))


@struct
class NoiseModel(NamedTuple):
    """Each arm's sums, and the distribution of the noise that all the arms share.

    In `scale`s above the threshold, a value of arm i is an outlier if |z| > `cutoff`, and otherwise

        z = w·(c + θᵢ + e),    E e = 0,    E e² = 1,    E e³ = s,    E e⁴ = k.

    θᵢ is the arm's effect, which for a null is −|N(0, τ²)|. The width w ≤ 1 comes from the scatter
    within arms. The centre c is how far corruption lifts the nulls. It, their depth τ, the skewness
    s and the kurtosis k come from the arms that look null, and τ is 0 unless their mean is clearly
    below 0. All these moments are winsorised at `Noise.extreme` widths.

    To test θᵢ = θ against 0, let u = z/w − c − θ/2, with z clipped as in Huber's (1965) robust
    likelihood-ratio test. Of all the quadratics in u, the one that tells of a shift soonest is

        u − b·(u² − 1),    b = s / (k − 1),

    and it makes each sample worth g = 1 / (1 − b·s) normal ones (Godambe and Thompson, 1989).
    """

    arms: Records
    latest: Records  # a ring
    kinds: Floats  # how many of each came from arms that looked null, and from the others
    log_ratios: Floats  # of each kind, for an effect against none
    pool: Records
    fit: Records
    tuning: Records
    cutoff: float
    epsilon: float
    clips: bool  # not where the bounds say more than sigma does

    @classmethod
    def of(cls, view: View) -> "NoiseModel":
        assumed = view.assumptions.for_means
        samples = np.zeros(view.n_arms, _ARM), np.zeros(_KEPT, _SAMPLE)
        kinds = np.zeros((2, len(_KINDS))), np.zeros(len(_KINDS))
        shared = np.zeros(1, _POOL), np.zeros(1, _FIT), packed(Noise)
        clips = not leans_on_bounds(assumed)
        return cls(*samples, *kinds, *shared, outlier_cutoff(assumed), assumed.epsilon, clips)

    def clear(self) -> None:
        for arm in self.arms:
            arm.count = arm.total = arm.squares = arm.clipped_total = arm.clipped_squares = 0.0
            arm.low = arm.high = 0
        for kind in _KINDS:
            self.kinds[0, kind] = self.kinds[1, kind] = 0.0
        pool = self.pool[0]
        pool.count = pool.first = pool.second = pool.third = pool.fourth = 0.0
        pool.samples, pool.scatter, pool.freedom, pool.variance, pool.width = 0, 0.0, 0.0, 1.0, 1.0

    def add(self, arm: int, z: float, favoured: bool) -> None:
        """An arm that side information has `favoured` does not look null, whatever its values."""
        own, pool, fit = self.arms[arm], self.pool[0], self.fit[0]
        sample = self.latest[pool.samples & (_KEPT - 1)]
        sample.z, sample.arm = z, arm
        pool.samples += 1
        stands_out = own.clipped_total > self.tuning[0].null_z * pool.width * math.sqrt(own.count)
        kind = _HIGH if z > self.cutoff else _LOW if z < -self.cutoff else _INLIER
        self.kinds[int(stands_out), kind] += 1
        if kind != _INLIER:
            own.high += z > 0
            own.low += z < 0
            return
        self.add_to_pool(own, z, not (stands_out or favoured))
        own.total += z
        own.squares += z * z
        if self.clips:
            clip = self.tuning[0].clip * pool.width
            effect = max(own.clipped_total / max(own.count, 1.0), fit.effect * fit.width)
            z = min(max(z, -clip), effect + clip)
        own.count += 1
        own.clipped_total += z
        own.clipped_squares += z * z

    def add_to_pool(self, own: Records, z: float, looks_null: bool) -> None:
        pool, tuning = self.pool[0], self.tuning[0]
        furthest = tuning.extreme * pool.width if self.clips else math.inf
        if own.count:
            square = (z - own.total / own.count) ** 2 * own.count / (own.count + 1)
            pool.scatter += min(square, furthest**2)
            pool.freedom += 1
        if looks_null:
            near = min(max(z, -furthest), furthest)
            pool.count += 1
            pool.first += near
            pool.second += near**2
            pool.third += near**3
            pool.fourth += near**4
        prior = tuning.variance_pulls * (pool.second + 0.5) / (pool.count + 0.5)
        pool.variance = max((prior + pool.scatter) / (tuning.variance_pulls + pool.freedom), 1e-8)
        pool.width = math.sqrt(min(pool.variance, 1.0))

    def refresh(self) -> None:
        """Bring w, c, τ, b and g up to date. This changes every arm's `standardised`."""
        pool, fit, tuning = self.pool[0], self.fit[0], self.tuning[0]
        n = pool.count + 1e-9
        mean, third = pool.first / n, pool.third / n
        variance = max(pool.second / n - mean**2, 1e-12)
        fourth = pool.fourth / n - 4 * mean * third + 6 * mean**2 * variance + 3 * mean**4
        skew = (third - 3 * mean * variance - mean**3) / variance**1.5
        shrunk = skew * self.clips * n / (n + tuning.skew_pulls)
        centre = mean / pool.width - tuning.centre_errors / math.sqrt(n + 1)
        fit.width, fit.centre = pool.width, min(max(centre, 0.0), tuning.extreme * self.epsilon)
        below = -mean / pool.width - tuning.extreme / math.sqrt(n)  # so many looks need a margin
        fit.depth = max(below, 0.0) * math.sqrt(math.pi / 2)  # E|N(0, τ²)| = τ·√(2/π)
        fit.bend = shrunk / max(fourth / variance**2 - 1, skew**2 + 1)
        fit.gain = 1 / max(1 - shrunk * fit.bend, 0.2)
        self.fit_outliers()

    def fit_outliers(self) -> None:
        """An attack may treat nulls and effects differently, and then its outliers tell them apart.

        Each class's rates are shrunk towards the pooled ones. Their log ratios are scaled by
        Akaike's weight for rates that differ, which have two more parameters.
        """
        kinds, weight, gain = self.kinds, self.tuning[0].rate_pulls, 0.0
        others = kinds[1, _INLIER] + kinds[1, _LOW] + kinds[1, _HIGH]
        nulls = self.pool[0].samples - others
        for kind in _KINDS:
            self.log_ratios[kind], seen = 0.0, kinds[0, kind] + kinds[1, kind]
            if seen > 0:
                pooled = seen / (nulls + others)
                null = math.log((kinds[0, kind] / pooled + weight) / (nulls + weight))
                other = math.log((kinds[1, kind] / pooled + weight) / (others + weight))
                gain += kinds[0, kind] * null + kinds[1, kind] * other
                self.log_ratios[kind] = other - null
        for kind in _KINDS:
            self.log_ratios[kind] /= 1 + math.exp(2 - gain)

    def log_ratio_of_outliers(self, arm: int) -> float:
        """For an effect against none, from how many of an arm's samples are of each kind."""
        own, logs = self.arms[arm], self.log_ratios
        return own.count * logs[_INLIER] + own.low * logs[_LOW] + own.high * logs[_HIGH]

    def standardised(self, arm: int) -> tuple[float, float]:
        """An arm's S and N, as if it had N samples of unit normal noise whose sum was S."""
        own, fit = self.arms[arm], self.fit[0]
        count, total, middle = own.count, own.clipped_total / fit.width, fit.centre + fit.effect / 2
        squares = own.clipped_squares / fit.width**2 - 2 * middle * total + count * middle**2
        total = fit.gain * (total - count * fit.centre - fit.bend * (squares - count))
        count *= fit.gain
        outliers = own.high - own.low
        if outliers:  # any more than corruption explains are real
            expected = self.epsilon * (own.count + abs(outliers))
            real = max(abs(outliers) - 1 - expected - 2 * math.sqrt(expected), 0.0)
            total += math.copysign(real * self.tuning[0].clip, outliers)
            count += real
        return total, count

    def recent(self) -> tuple[Floats, Ints]:
        """The latest values, and their arms."""
        latest = self.latest[: self.pool["samples"][0]]
        return latest["z"].astype(np.float64), latest["arm"].astype(np.int64)
