"""Before any data: can an effect be found, and in about how many pulls?"""

import math
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..checks import MAX_ARMS, check_level, check_whole
from ..fdr.ebh import log_critical_value
from ..jit import Floats
from ..pages import view
from .bets import Model, bounds_leave_room, null_lift
from .design import design, smallest_detectable
from .worst_case import grid, maximise


class Plan(NamedTuple):
    """What to expect of one arm, with `auto` evidence. None means that no number is enough.

    `auto` is designed down to 0.01σ past `smallest_effect`; closer than that, `pulls` may be None.

    Attributes:
        detectable: Whether the effect can be found whatever the noise and the attack.
        smallest_effect: The effect above which that is so, in the data's units or as a share.
        pulls: About how many pulls reject it alone, under the worst noise and attack.
        typical_pulls: The same with no outliers, and normal noise of the assumed size (or, with
            `bounds`, two values as far apart as the assumptions allow).
    """

    detectable: bool
    smallest_effect: float
    pulls: int | None
    typical_pulls: int | None

    def _repr_html_(self) -> str:
        pulls = {"Worst noise and attack": self.pulls, "Ordinary noise": self.typical_pulls}
        verdict = "The effect is" if self.detectable else "The effect is not"
        smallest = self.smallest_effect
        limit = f"the limit is {smallest:.3g}" if math.isfinite(smallest) else "none is"
        rows = [{"case": case, "pulls of that arm": n or "never"} for case, n in pulls.items()]
        return view(f"{verdict} detectable in the worst case: {limit}", rows)


def plan(assumptions: Assumptions, effect: float, n_arms: int = 1, fdr: float = 0.05) -> Plan:
    """Plan for an arm whose mean is `effect` above the threshold, among `n_arms`.

    A quantile q has no scale, so its effect is how far the share of clean values above the
    threshold exceeds 1 − q. Normal noise with its median σ above the threshold gives 0.34.

    If the direction is "below", so is the arm, whatever the sign of `effect`. With "both", a
    negative effect lies below, and each side has half the level.
    """
    if assumptions.direction != "above":
        side = assumptions.hypotheses()[-1 if effect < 0 else 0]
        fdr = side.share * check_level(fdr)
        return plan(assumptions.facing(side.sign), abs(effect), n_arms, fdr)
    if assumptions.quantile is not None and not effect <= assumptions.quantile:
        raise ValueError(
            "for a quantile, the effect is how far the share of values above the threshold exceeds "
            f"{1 - assumptions.quantile:g}, so it is at most {assumptions.quantile:g}, not {effect}"
        )
    assumptions = assumptions.for_means
    room = assumptions.bounds[1] - assumptions.threshold if assumptions.bounds else math.inf
    if not (0 < effect <= room * (1 + 1e-12) and math.isfinite(effect)):
        raise ValueError(f"effect must be above 0, finite and within the bounds, not {effect}")
    critical = log_critical_value(check_whole("n_arms", n_arms, 1, MAX_ARMS), check_level(fdr))
    smallest = smallest_effect(assumptions)
    if assumptions.sigma is None and not bounds_leave_room(assumptions):
        return Plan(False, smallest, None, None)
    bets, weights = design(assumptions)
    z = min(effect, room) / assumptions.scale
    z = z if assumptions.bounds else min(z, 1e6)
    needed, pulls = critical - np.log(weights), None
    if effect > smallest:
        points = grid(assumptions, z, 600)
        losses = -np.log(bets.factors(points, assumptions.moment))
        worst = np.array([-maximise(loss, points, assumptions, z).mean for loss in losses.T])
        pulls = _pulls(needed, worst)
    points, masses = _typical_distribution(assumptions, z)
    typical = masses @ np.log(bets.factors(points, assumptions.moment))
    return Plan(effect > smallest, smallest, pulls, _pulls(needed, typical))


def smallest_effect(assumptions: Assumptions) -> float:
    """Up to this effect, some noise and attack make a non-null arm look exactly like a null one."""
    if assumptions.direction != "above":
        return max(smallest_effect(assumptions.facing(sign)) for sign in assumptions.signs)
    assumptions, smallest = assumptions.for_means, math.inf
    if assumptions.sigma is not None:
        smallest = assumptions.scale * smallest_detectable(Model.of(assumptions))
    if assumptions.bounds is not None:
        (low, high), epsilon = assumptions.bounds, assumptions.epsilon
        null = assumptions.threshold + null_lift(assumptions)
        lowered = null + epsilon * (high - low)
        mean = lowered if assumptions.peeking else (null - epsilon * low) / (1 - epsilon)
        smallest = min(smallest, mean - assumptions.threshold)
    return smallest


def _typical_distribution(assumptions: Assumptions, z: float) -> tuple[Floats, Floats]:
    if assumptions.bounds is not None:
        offsets = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale - z
        masses = np.abs(offsets[::-1]) / (offsets[1] - offsets[0])
        spread = (masses @ np.abs(offsets) ** assumptions.moment) ** (1 / assumptions.moment)
        return z + offsets / max(spread, 1), masses
    noise = np.linspace(-6, 6, 241)
    density = np.exp(-(noise**2) / 2)
    return z + noise, density / density.sum()


def _pulls(needed: Floats, growth: Floats) -> int | None:
    """The pulls in which the best bet's expected log growth covers what it needs."""
    gains = growth > 0
    return math.ceil((needed[gains] / growth[gains]).min()) if gains.any() else None
