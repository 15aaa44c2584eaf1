"""Chooses the bets of `auto` evidence. Power depends on this file; validity does not.

The design cases are distributions that a non-null arm's samples might follow. The best bet for each
is found by search, and the few that serve all the cases best are kept. Two more are for huge
effects, and two for effects at the limit of what can be found.

When both `sigma` and `bounds` are assumed, `form_shares` divides the weight between their bets. An
even split would cost log 2 of evidence wherever one assumption says all that matters, so a further
true assumption would slow every discovery by 8%.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats
from .bets import (
    LOWEST_RATE,
    Bets,
    Model,
    bounded_bets,
    bounds_leave_room,
    capped_bets,
    quantile_bets,
    ramp_bets,
    uncapped_bets,
)


def smallest_detectable(model: Model) -> float:
    """The effect, in sigmas, up to which some noise and attack make an arm look exactly null."""
    return 2 * _hardest_noise(model)[0] if model.epsilon else 0.0


def last_resort(model: Model, gap: float) -> Bets:
    """A bet with a stake so small that it gains on any noise, `gap` past `smallest_detectable`.

    Its knee is the null's far point, and its cap is twice its height at the shared point, which
    makes it the best test between the two hardest distributions. Where corruption is too slight to
    matter, it is designed for the larger ε at which those two are about half of `gap` apart.
    """
    p = model.moment
    slight = gap / 40 if model.sub_gaussian else (gap / 4) ** min(p / (p - 1), 8) / 2
    near, far = _hardest_noise(model._replace(epsilon=max(model.epsilon, slight)))
    if not model.sub_gaussian:
        cap = 2 * uncapped_bets(np.array([far]), p).factors(near, p)[0]
        return capped_bets(np.array([[far, cap * 4 * near / gap, cap]]), model)
    span, cap = near + far, 2 * (near + far) / far
    rate = 2 * math.log(near / far) / span  # at which the hardest null is just sub-Gaussian
    rate = math.copysign(max(abs(rate), 1e-3), rate)
    shape = np.array([[far, 4 * cap / span / gap, cap]])
    return ramp_bets(shape, np.array([rate]), np.array([near]), model)


def _hardest_noise(model: Model) -> tuple[float, float]:
    """The noise that best hides an effect: two points, (near, far) from its mean.

    Corruption on both sides can make a null and a non-null arm look the same if their distributions
    differ on a share q of their mass. Their means are then furthest apart when each puts that share
    on one far point, and the rest on a near point that they have in common.
    """
    epsilon, p = model.epsilon, model.moment
    q = max(2 * epsilon if model.peeking else epsilon / (1 - epsilon), 1e-200)
    if q >= 1:
        return math.inf, 0.0
    far = (q + (1 - q) * (q / (1 - q)) ** p) ** (-1 / p)
    if model.sub_gaussian:
        far = (1 - q) / coin_scale(q)
    return far * q / (1 - q), far


def coin_scale(p: float) -> float:
    """The least sub-Gaussian scale of a coin that gives 1 or 0 (Kearns and Saul's constant)."""
    if abs(p - 0.5) < 1e-6:
        return 0.5
    return math.sqrt((1 - 2 * p) / (2 * math.log((1 - p) / p)))


OUTLIER = 1e9
_NORMAL = np.linspace(-4, 4, 33)
_MASSES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_SKEWED = np.exp(0.6 * _NORMAL) - _MASSES @ np.exp(0.6 * _NORMAL)
_SKEWED /= math.sqrt(_MASSES @ _SKEWED**2)

# (the noise at each of `_MASSES`, in sigmas; what the adversary does; importance)
_FAMILIES = (
    (_NORMAL, "nothing", 1.0),
    (_NORMAL, "raise", 0.7),
    (_NORMAL, "lower", 0.6),
    (_NORMAL, "lower the best", 0.3),
    (_SKEWED, "nothing", 0.3),
    (_SKEWED, "lower the best", 0.15),
    (0.5 * _NORMAL, "nothing", 0.3),
    (0.2 * _NORMAL, "nothing", 0.2),
    (0.2 * _NORMAL, "raise", 0.2),
    (0.2 * _NORMAL, "lower", 0.1),
)
# (effect in sigmas beyond the smallest that a family lets one detect, importance)
_GAPS = (
    (4.0, 0.15),
    (2.0, 0.3),
    (1.0, 0.7),
    (0.55, 1.0),
    (0.3, 0.6),
    (0.15, 0.2),
    (0.06, 0.08),
    (0.025, 0.04),
    (0.01, 0.02),
)

# For sub-Gaussian noise, by gap. Below these, a quadratic bet grows as fast as an exponential one.
_RATES = {1.0: LOWEST_RATE, 2.0: 2 * LOWEST_RATE, 4.0: 4 * LOWEST_RATE}


class Cases(NamedTuple):
    """A row for each case: its distribution, its importance, and the rate of its best bet."""

    points: Floats
    masses: Floats
    importance: Floats
    rates: Floats


def design_cases(model: Model) -> Cases:
    cases = []
    for clean, attack, family_weight in _FAMILIES:
        if model.sub_gaussian and clean is _SKEWED:
            continue
        corrupted = 0.0 if attack == "nothing" else model.epsilon
        peeks = attack == "lower the best" and model.peeking
        kept = _without_top(_MASSES, corrupted) if peeks else (1 - corrupted) * _MASSES
        noise = np.append(clean, OUTLIER if attack == "raise" else -OUTLIER)
        mass = np.append(kept, corrupted)
        edge = _edge(noise, mass, model)
        for gap, gap_weight in _GAPS if math.isfinite(edge) else ():
            rate = _RATES.get(gap, 0.0) * model.sub_gaussian
            cases.append((noise + edge + gap, mass, family_weight * gap_weight, rate))
    return Cases(*map(np.array, zip(*cases, strict=True)))


def _edge(noise: Floats, mass: Floats, model: Model) -> float:
    """The smallest shift of `noise` on which some bet gains.

    A small enough stake gains if E min(c, h) − εc is large enough. The best cap c makes that the
    mean of h with its top share ε left out, which leaves only the knee to search.
    """
    order = np.argsort(noise)
    kept = _without_top(mass[order], model.epsilon)
    h = uncapped_bets(np.geomspace(0.1, 1e4, 80), model.moment)
    needed = 1 if model.peeking else 1 - model.epsilon
    low, high = 0.0, 32.0
    for _ in range(16):
        middle = (low + high) / 2
        gains = (kept @ h.factors(noise[order] + middle, model.moment)).max() > needed
        low, high = (low, middle) if gains else (middle, high)
    return high if high < 32 else math.inf


def _without_top(masses: Floats, share: float) -> Floats:
    return np.diff(np.minimum(np.cumsum(masses), 1 - share), prepend=0)


_N_DESIGNED = 12
_LAST_RESORT_GAPS = (0.1, 0.008)
_LEAST_WEIGHT = 0.005

_STAKES = np.array([0.95, 0.7, 0.45, 0.27, 0.15, 0.07, 0.03, 0.01, 3e-3, 6e-4, 1e-4, 1e-5])
_STAKE_WEIGHTS = np.array([3, 4, 5, 5, 4, 3, 2, 1, 0.5, 0.25, 0.15, 0.1])

_HIGHEST_CAP = 1e15  # one row can then reach e-BH's critical value among any number of arms
_LOWEST_FLOOR = 0.003
_MOVES = np.array(list(itertools.product((0, -1, 1), repeat=3))) * [1, 3, 0.7]
_GRID = np.concatenate([[-OUTLIER], 2 * np.sinh(np.linspace(-1.6, 3.9, 110)), [OUTLIER]])


class HugeBets(NamedTuple):
    """The two bets for huge effects: their weights, and their caps times ε."""

    lower_weight: float
    upper_weight: float
    lower_reach: float
    upper_reach: float


# By whether the noise is sub-Gaussian. Chosen by scripts/tune_bets.py.
_HUGE = {False: HugeBets(0.1, 0.04, 0.4, 4.0), True: HugeBets(0.15, 0.2, 1.6, 8.0)}


@functools.lru_cache(maxsize=256)
def design(assumptions: Assumptions) -> tuple[Bets, Floats]:
    """The bets, and their weights. With both `sigma` and `bounds`, see `form_shares`."""
    forms = _forms(assumptions)
    shares = form_shares(forms, assumptions)
    weights = [share * weights for share, (_, weights) in zip(shares, forms, strict=True)]
    return Bets.join(*(bets for bets, _ in forms)), np.concatenate(weights)


def leans_on_bounds(assumptions: Assumptions) -> bool:
    """Whether the bounds say more about the noise than `sigma` does."""
    return share_of_bounds(assumptions) > 0.5


def share_of_bounds(assumptions: Assumptions) -> float:
    """The weight of the linear bets, which rest on the bounds."""
    if assumptions.sigma is None or not bounds_leave_room(assumptions):
        return float(assumptions.sigma is None)
    return float(form_shares(_forms(assumptions), assumptions)[0])


def _forms(assumptions: Assumptions) -> list[tuple[Bets, Floats]]:
    forms = []
    if bounds_leave_room(assumptions.for_means):
        linear_bets = bounded_bets if assumptions.quantile is None else quantile_bets
        forms.append((linear_bets(_STAKES, assumptions), _STAKE_WEIGHTS / _STAKE_WEIGHTS.sum()))
    if assumptions.sigma is not None:
        model = Model.of(assumptions)
        forms.append(_with_light_tails(model) if model.sub_gaussian else design_capped(model))
    if not forms:
        top = f"to the top of the bounds {assumptions.bounds}"
        if assumptions.quantile is not None:
            top = f"wholly above it. Test a quantile above epsilon, not {assumptions.quantile:g}"
        raise ValueError(
            f"nothing can be found: with epsilon = {assumptions.epsilon}, corruption can lift an "
            f"arm at the threshold {top}"
        )
    return forms


def _with_light_tails(model: Model) -> tuple[Bets, Floats]:
    """The bets for `sigma` alone keep at least half their weight, so the e-value at most halves."""
    plain, plain_weights = design_capped(model._replace(sub_gaussian=False))
    bets, weights = design_capped(model)
    light = (bets.rate > 0) | (bets.curved == 0)
    added = weights[light] / max(2 * weights[light].sum(), 1)
    bets = Bets.join(plain, Bets(*(field[light] for field in bets)))
    return bets, np.append((1 - added.sum()) * plain_weights, added)


@functools.lru_cache(maxsize=4096)
def design_capped(model: Model, huge: HugeBets | None = None) -> tuple[Bets, Floats]:
    """The bets that rest on `sigma`, and their weights."""
    bets, weights = _fitted(model)
    if model.epsilon:
        huge = huge or _HUGE[model.sub_gaussian]
        shares = [huge.lower_weight, huge.upper_weight]
        bets = Bets.join(bets, _for_huge_effects(model, huge))
        weights = np.append((1 - sum(shares)) * weights, shares)
    if math.isfinite(smallest_detectable(model)):
        bets = Bets.join(bets, *(last_resort(model, gap) for gap in _LAST_RESORT_GAPS))
        weights = np.append(weights, [_LEAST_WEIGHT] * len(_LAST_RESORT_GAPS))
    return bets, weights / weights.sum()


def _for_huge_effects(model: Model, huge: HugeBets) -> Bets:
    """Bets whose caps are near 1/ε, which is all that a row can ever be worth.

    The knee 1/z makes a quadratic bet highest at z. The floor is the best one if a share ε of the
    rows fall on it. With ε = 0, every bet has the highest cap already.
    """
    reaches = np.array([huge.lower_reach, huge.upper_reach])
    caps = np.minimum(reaches / max(model.epsilon, 1e-100), _HIGHEST_CAP)
    floors = np.maximum(model.epsilon * (1 + reaches), _LOWEST_FLOOR)
    shapes = np.column_stack([caps ** (-1 / model.moment), floors, caps])
    return capped_bets(shapes, model, 4 * LOWEST_RATE * model.sub_gaussian)


@functools.lru_cache(maxsize=256)
def _fitted(model: Model) -> tuple[Bets, Floats]:
    cases = design_cases(model)
    shapes = _best_shapes(cases, model)
    gridded = _on_grid(cases.points, cases.masses)
    factors = capped_bets(shapes, model, cases.rates).factors(cases.points, model.moment)
    growth = np.einsum("cp,cpb->cb", cases.masses, np.log(factors))
    efficiency = np.maximum(growth, 0) / np.maximum(growth.max(axis=1, keepdims=True), 1e-300)
    chosen = _cover(efficiency, cases.importance)
    return _refine(shapes[chosen], cases.rates[chosen], gridded, cases.importance, model)


def _best_shapes(cases: Cases, model: Model) -> Floats:
    """The (knee, floor, cap) with the best log growth in each case, by pattern search."""
    knees, floors, caps = np.geomspace(0.3, 300, 7), [0.01, 0.3, 10], np.geomspace(1.1, 30, 5)
    starts = np.array(list(itertools.product(knees, floors, caps)))
    terms = cases.rates, cases.points, cases.masses, model
    best = _best_of(np.broadcast_to(starts, (len(cases.rates), *starts.shape)), *terms)
    for step in np.geomspace(0.7, 0.07, 13):
        best = _best_of(_neighbours(best, step, model), *terms)
    return best


def _neighbours(shapes: Floats, step: float, model: Model) -> Floats:
    lowest_cap = 1.0 if model.epsilon else _HIGHEST_CAP  # with no corruption a cap buys nothing
    moved = shapes[:, None] * np.exp(step * _MOVES)
    return np.clip(moved, [0.05, _LOWEST_FLOOR, lowest_cap], [1e12, 1e12, _HIGHEST_CAP])


def _best_of(
    candidates: Floats, rates: Floats, points: Floats, masses: Floats, model: Model
) -> Floats:
    """From each row of candidate shapes, the one that grows fastest on that row's distribution."""
    bets = capped_bets(candidates[:, None], model, rates[:, None, None])
    factors = bets.factors(points, model.moment)
    growth = np.einsum("cp,cpb->cb", masses, np.log(factors))
    return candidates[np.arange(len(candidates)), growth.argmax(axis=1)]


def _on_grid(points: Floats, masses: Floats) -> Floats:
    """Each distribution on `_GRID`: a point's mass goes to its neighbours, keeping the mean."""
    place = np.interp(points, _GRID, np.arange(_GRID.size))
    below, gridded = place.astype(int), np.zeros((len(points), _GRID.size + 1))
    rows = np.arange(len(points))[:, None]
    np.add.at(gridded, (rows, below), masses * (1 + below - place))
    np.add.at(gridded, (rows, below + 1), masses * (place - below))
    return gridded[:, :-1]


def _refine(
    shapes: Floats, rates: Floats, gridded: Floats, importance: Floats, model: Model
) -> tuple[Bets, Floats]:
    """Improve the bets as a team, so that rejection takes the fewest pulls on a geometric mean.

    As in the EM algorithm: each case credits each bet with its share of the wealth at rejection.
    A bet's weight becomes its total credit, and its shape moves towards the cases that credit it.
    """
    weights = np.full(len(shapes), 1 / len(shapes))
    for step in np.geomspace(0.15, 0.01, 25):
        growth = gridded @ np.log(capped_bets(shapes, model, rates).factors(_GRID, model.moment))
        served = growth.max(axis=1) > 1e-9
        fastest = growth[served].max(axis=1, keepdims=True)
        credit = weights * np.exp(TYPICAL_CRITICAL * growth[served] / fastest)
        credit *= importance[served, None] / credit.sum(axis=1, keepdims=True)
        weights = np.maximum(credit.sum(axis=0) / importance.sum(), _LEAST_WEIGHT)
        blends = (credit / fastest).T @ gridded[served]
        shapes = _best_of(_neighbours(shapes, step, model), rates, _GRID, blends, model)
    return capped_bets(shapes, model, rates), weights / weights.sum()


def _cover(efficiency: Floats, importance: Floats) -> list[int]:
    """A few bets that leave no case badly served: chosen greedily, then each reconsidered."""
    chosen: list[int] = []
    for _ in range(3 * _N_DESIGNED):
        chosen = chosen[1 - _N_DESIGNED :]
        served = efficiency[:, chosen].max(axis=1, keepdims=True, initial=0)
        slowdown = importance @ (1 / (np.maximum(efficiency, served) + 0.05))
        slowdown[chosen] = np.inf
        chosen.append(int(slowdown.argmin()))
    return chosen


TYPICAL_CRITICAL = 8.0  # the log wealth that a winning bet must gain
_LEAST_SHARE = 0.25  # so a further assumption leaves at least this share of the e-value
_EFFECTS = np.geomspace(0.1, 3, 12)
_SPREADS = np.array([1.0, 0.7])


def form_shares(forms: list[tuple[Bets, Floats]], assumptions: Assumptions) -> Floats:
    """A share for each form of bet, by the EM algorithm on distributions that fit both."""
    if len(forms) == 1:
        return np.ones(1)
    points, masses = _two_point_cases(assumptions)
    growths = [
        np.einsum("cp,cpb->cb", masses, np.log(bets.factors(points, assumptions.moment)))
        for bets, _ in forms
    ]
    fastest = np.hstack(growths).max(axis=1, keepdims=True)
    served = fastest[:, 0] > 1e-9
    wealth = np.column_stack(
        [
            np.exp(TYPICAL_CRITICAL * growth[served] / fastest[served]) @ weights
            for growth, (_, weights) in zip(growths, forms, strict=True)
        ]
    )
    shares = np.full(len(forms), 1 / len(forms))
    for _ in range(50 if served.any() else 0):
        credit = shares * wealth
        shares = (credit / credit.sum(axis=1, keepdims=True)).mean(axis=0)
    return np.clip(shares, _LEAST_SHARE, 1 - _LEAST_SHARE)


def _two_point_cases(assumptions: Assumptions) -> tuple[Floats, Floats]:
    """For each effect and spread, the two points within the bounds that are nearest to even."""
    assert assumptions.bounds is not None
    low, high = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
    effects = _EFFECTS * min(0.95 * high / _EFFECTS[-1], 1)
    effect, spread = (axis.ravel() for axis in np.meshgrid(effects, _SPREADS))
    below = np.minimum(np.maximum(spread, spread**2 / (high - effect)), effect - low)
    above = np.minimum(spread**2 / below, high - effect)
    masses = np.column_stack([above, below]) / (above + below)[:, None]
    return np.column_stack([effect - below, effect + above]), masses
