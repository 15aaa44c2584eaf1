"""Per-arm sums that outliers barely move, measured against the noise that all arms share."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.design import leans_on_bounds
from bmt_gym.jit import Records, records, struct

_GROSS = 6.0  # in promised sigmas; further out, a value is taken for an outlier
_CLIP = 2.0  # in observed sigmas
_CLIP_GROWTH = 0.35  # with √n, so that clipping does not hide a small effect in skewed noise
_WINSOR = 3.0
_PRIOR_WEIGHT = 8.0
_CENTRE_DOUBT = 1.75  # standard errors

_ARM = records(total=np.float64, lowest=np.float32, gross=np.int32, kept=np.int64)
_POOL = records(
    first_squares=np.float64,  # of first samples about the threshold: a stand-in early on
    first_count=np.float64,
    squares=np.float64,  # of later samples about their arm's mean
    count=np.float64,
    live_noise=np.float64,
    noise=np.float64,  # this and `centre` change only on `refresh`, so scores stay comparable
    centre=np.float64,
)


@struct
class RobustSums(NamedTuple):
    """Learns across arms how wide the noise really is, and how far corruption lifts the nulls."""

    arms: Records
    pool: Records
    epsilon: float
    clips: bool  # not where the bounds say most: rare clicks are signal, not outliers
    span: float  # of the bounds

    @classmethod
    def of(cls, n_arms: int, assumptions: Assumptions) -> "RobustSums":
        assumptions = assumptions.for_means
        low, high = assumptions.bounds or (0.0, math.inf)
        clips, span = not leans_on_bounds(assumptions), (high - low) / assumptions.scale
        return cls(np.zeros(n_arms, _ARM), np.zeros(1, _POOL), assumptions.epsilon, clips, span)

    def clear(self) -> None:
        for arm in self.arms:
            arm.total = arm.lowest = 0.0
            arm.gross = arm.kept = 0
        pool = self.pool[0]
        pool.first_squares = pool.first_count = 0.5
        pool.squares = pool.count = pool.centre = 0.0
        pool.live_noise = pool.noise = 1.0

    def add(self, arm: int, z: float) -> None:
        """Take in a sample, in promised sigmas above the threshold."""
        own, pool = self.arms[arm], self.pool[0]
        if self.clips and self.epsilon > 0 and abs(z) > _GROSS:
            own.gross += 1 if z > 0 else -1
            return
        mean, clip, winsor = own.total / max(own.kept, 1), self.span, self.span
        if self.clips:
            clip = pool.live_noise * (
                _CLIP + _CLIP_GROWTH * math.sqrt(min(own.kept, 1 / self.epsilon))
            )
            winsor = pool.live_noise * _WINSOR
        if own.kept:
            pool.squares += min((z - mean) ** 2 * own.kept / (own.kept + 1), winsor**2)
            pool.count += 1
        else:
            pool.first_squares += min(z * z, winsor**2)
            pool.first_count += 1
        prior = _PRIOR_WEIGHT * pool.first_squares / pool.first_count
        pool.live_noise = math.sqrt(min((prior + pool.squares) / (_PRIOR_WEIGHT + pool.count), 1.0))
        z = min(max(z, -clip), clip + max(mean, 0.0))
        own.total += z
        own.kept += 1
        own.lowest = min(own.lowest, z)

    def refresh(self, ledger: Ledger) -> None:
        """Bring the noise and the centre up to date. This changes every arm's `standardised`."""
        pool, total, kept = self.pool[0], 0.0, 1e-9
        for arm in range(self.arms.size):
            if not ledger.arms[arm].rejected:
                total += self.arms[arm].total
                kept += self.arms[arm].kept
        pool.noise = pool.live_noise
        lift = total / kept - _CENTRE_DOUBT * pool.noise / math.sqrt(kept)
        pool.centre = min(max(lift, 0.0), 2 * _CLIP * self.epsilon * pool.noise)

    def standardised(self, arm: int, pulls: int) -> tuple[float, float]:
        """An arm's sum, in observed sigmas above the nulls' centre, and the samples behind it."""
        own, pool = self.arms[arm], self.pool[0]
        total, count = own.total - pool.centre * own.kept, float(own.kept)
        total = (total + self.forgiven(arm)) / pool.noise
        if own.gross:  # more gross values than corruption explains are real
            expected = self.epsilon * pulls
            real = max(abs(own.gross) - 1 - expected - 2 * math.sqrt(expected), 0.0)
            total += math.copysign(real * _CLIP, own.gross)
            count += real
        return total, count

    def forgiven(self, arm: int) -> float:
        """What is added to an arm's sum: its worst sample may be forged, and must not bury it."""
        return max(-self.arms[arm].lowest - self.pool[0].noise, 0.0) if self.epsilon > 0 else 0.0
