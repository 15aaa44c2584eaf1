"""Per-arm sums that outliers barely move, measured against the noise that all arms share."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.evidence.design import leans_on_bounds
from bmt_gym.jit import Records, records, struct

from .shared_noise import NOISE, add_to_noise, clear_noise, noise_shape
from .tuning import Caution

# Their tuner is scripts/tune_policies.py.
_GROSS = 6.0  # in promised sigmas; further out, a value is taken for an outlier
_WINSOR = 4.0  # in observed sigmas, for learning the noise
_SKEW_PULLS = 41.0  # which earn the noise's skewness half its trust

_GROSS_WORTH = 2.0  # in observed sigmas, once gross values are believed
_MOST_LIFT = 4.0  # in observed sigmas, as a multiple of ε

_ARM = records(
    count=np.float64, total=np.float64, squares=np.float64, lowest=np.float32, gross=np.int32
)
_TERMS = records(  # they change only on a refresh, so that scores stay comparable
    width=np.float64,  # of the noise, as a share of the promised scale
    centre=np.float64,  # of the nulls; this and `effect` are in observed sigmas
    effect=np.float64,  # the size that is sought, if an index sets one
    bend=np.float64,
    sharpness=np.float64,
)


@struct
class RobustSums(NamedTuple):
    """Learns across arms the noise's width and skew, and how far corruption lifts the nulls.

    Under skewed noise, z − b(z² − 1) tells of a shift sooner than z does, where the bend b is the
    skewness over the kurtosis less 1.
    """

    arms: Records
    noise: Records
    terms: Records
    caution: Caution
    epsilon: float
    clips: bool  # not where the bounds say most: rare clicks are signal, not outliers
    span: float  # of the bounds

    @classmethod
    def of(cls, view: View, caution: Caution) -> "RobustSums":
        promised = view.assumptions.for_means
        low, high = promised.bounds or (0.0, math.inf)
        clips, span = not leans_on_bounds(promised), (high - low) / promised.scale
        state = np.zeros(view.n_arms, _ARM), np.zeros(1, NOISE), np.zeros(1, _TERMS)
        return cls(*state, caution, promised.epsilon, clips, span)

    def clear(self) -> None:
        for arm in self.arms:
            arm.count = arm.total = arm.squares = 0.0
            arm.lowest = arm.gross = 0
        clear_noise(self.noise[0])

    def add(self, arm: int, z: float, favoured: bool) -> None:
        """Take in a sample, in promised sigmas above the threshold. See `add_to_noise`."""
        own, noise, terms, caution = self.arms[arm], self.noise[0], self.terms[0], self.caution
        if self.clips and self.epsilon > 0 and abs(z) > _GROSS:
            own.gross += 1 if z > 0 else -1
            return
        add_to_noise(noise, own, z, _WINSOR * noise.width if self.clips else self.span, favoured)
        clip = self.span
        if self.clips:
            clip = caution.robust_clip if self.epsilon > 0 else caution.clip
            clip += caution.clip_growth * math.sqrt(min(own.count, 1 / self.epsilon))
            clip *= noise.width
        hoped = max(own.total / max(own.count, 1.0), terms.effect * terms.width)
        z = min(max(z, -clip), hoped + clip)
        own.count += 1
        own.total += z
        own.squares += z * z
        own.lowest = min(own.lowest, z)

    def refresh(self) -> None:
        """Bring the terms up to date. This changes every arm's `standardised`."""
        noise, terms, caution = self.noise[0], self.terms[0], self.caution
        mean, skew, kurtosis = noise_shape(noise)
        trusted = skew * self.clips * caution.skew * noise.count / (noise.count + _SKEW_PULLS)
        lift = caution.lift * mean / noise.width - caution.lift_doubt / math.sqrt(noise.count + 1)
        terms.width = noise.width
        terms.centre = min(max(lift, 0.0), _MOST_LIFT * self.epsilon)
        terms.bend = trusted / max(kurtosis - 1, skew**2 + 1)
        terms.sharpness = 1 / max(1 - trusted * terms.bend, 0.2)

    def standardised(self, arm: int) -> tuple[float, float]:
        """An arm's sum, in observed sigmas above the nulls' centre, and the samples it is worth."""
        own, terms = self.arms[arm], self.terms[0]
        count, total, middle = own.count, own.total / terms.width, terms.centre + terms.effect / 2
        squares = own.squares / terms.width**2 - 2 * middle * total + count * middle**2
        total = terms.sharpness * (total - count * terms.centre - terms.bend * (squares - count))
        count *= terms.sharpness
        if own.gross:  # more gross values than corruption explains are real
            expected = self.epsilon * (own.count + abs(own.gross))
            real = max(abs(own.gross) - 1 - expected - 2 * math.sqrt(expected), 0.0)
            total += math.copysign(real * _GROSS_WORTH, own.gross)
            count += real
        return total, count

    def forgiven(self, arm: int) -> float:
        """What an index adds to an arm's sum, to make up for its worst sample."""
        depth = -self.arms[arm].lowest / self.terms[0].width
        return self.caution.forgiveness * max(depth - 1, 0.0) if self.epsilon > 0 else 0.0

    def spread(self) -> float:
        """The share of sigma against which a reading is judged far out."""
        return self.terms[0].width if self.clips else math.inf
