"""Single bets: factors whose mean is at most 1 under every null and every corruption."""

from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, Records, kernel
from ..jit.intrinsics import clamp


class Bets(NamedTuple):
    """Factors of z = (x − μ₀) / scale, one for each entry of these arrays.

    Each is `constant + linear·z + curved·|z|ᵖ` kept within [floor, cap], and `floor` below `start`.
    """

    start: Floats
    constant: Floats
    linear: Floats
    curved: Floats
    floor: Floats
    cap: Floats

    def factors(self, z: Any, moment: float) -> Floats:
        """Every bet's factor at every z, with the axes of `z` first."""
        z = np.asarray(z, dtype=np.float64)[..., None]
        return factor(self, z, np.abs(z) ** moment)

    def table(self, *more: str) -> Records:
        """A record for each bet, for kernels, with any `more` fields at 0."""
        columns = np.column_stack([*self, np.zeros((self.start.size, len(more)))])
        return columns.view([(name, np.float64) for name in (*self._fields, *more)]).ravel()


@kernel
def factor(bet: Any, z: Any, power: Any) -> Any:
    """`bet` is `Bets`, or one record of their table. `power` is |z|ᵖ."""
    rising = (bet.constant + bet.linear * z + bet.curved * power) * (z > bet.start)
    return clamp(rising, bet.floor, bet.cap)


class Model(NamedTuple):
    """The part of the assumptions that capped bets depend on."""

    moment: float
    epsilon: float
    peeking: bool

    @classmethod
    def of(cls, assumptions: Assumptions) -> "Model":
        return cls(assumptions.moment, assumptions.epsilon, assumptions.peeking)


def capped_bets(shapes: Floats, model: Model) -> Bets:
    """Bets for noise with E|z − Ez|ᵖ ≤ 1, from rows of a knee m > 0, floor a ≥ 0 and cap c ≥ 1.

        h(z) = (|y|ᵖ + p·m^(p−1)·y + d) / (1 + d),  y = max(z, −m),  d = (p − 1)mᵖ
        f(z) = (a + min(c, h(z))) / Z
        Z    = a + 1 + εc, less ε if the adversary cannot peek

    Validity: with z in place of y, h is convex with its minimum, 0, at −m. So h is non-negative,
    non-decreasing, and at most that expression, whose mean is at most 1 when z is centred. By
    monotonicity the same holds for any mean below the threshold. The numerator thus has clean mean
    at most a + 1, and lies in [a, a + c]. Replacing a share ε of the values adds at most εc;
    mixing in outliers blindly gives at most (1 − ε)(a + 1) + ε(a + c). Either way E f ≤ 1.
    """
    m, a, c = np.moveaxis(shapes, -1, 0)
    moment, epsilon, peeking = model
    d = (moment - 1) * m**moment
    total = a + 1 + epsilon * (c if peeking else c - 1)
    curved = 1 / ((1 + d) * total)
    linear = moment * m ** (moment - 1) * curved
    return Bets(-m, a / total + d * curved, linear, curved, a / total, (a + c) / total)


def bounded_bets(stakes: Floats, assumptions: Assumptions) -> Bets:
    """Bets 1 + λ(x − t) on x clipped to the bounds, with λ = stake / (t − low) and stakes below 1.

    Validity: clipping leaves clean values alone, so t = μ₀ + `null_lift` bounds the mean of
    what is bet on. The factor's mean is then at most 1, and it is at least 1 − stake > 0.
    """
    assert assumptions.bounds is not None
    low, high = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
    t = null_lift(assumptions) / assumptions.scale
    lam = stakes / max(t - low, 1e-9 * (high - low))
    start, curved = np.full_like(lam, low), np.zeros_like(lam)
    return Bets(start, 1 - lam * t, lam, curved, 1 + lam * (low - t), 1 + lam * (high - t))


def null_lift(assumptions: Assumptions) -> float:
    """How far above the threshold corruption can lift a null's mean, once clipped to the bounds."""
    assert assumptions.bounds is not None
    low, high = assumptions.bounds
    return assumptions.epsilon * (high - (low if assumptions.peeking else assumptions.threshold))


def bounds_leave_room(assumptions: Assumptions) -> bool:
    """Whether there are bounds, and a mean within them that no null can be lifted to."""
    bounds = assumptions.bounds
    return bounds is not None and null_lift(assumptions) < bounds[1] - assumptions.threshold
