"""Chooses the bets of `auto` evidence. Power depends on this file; validity does not.

Each design case is a law that a non-null arm's samples might follow. The best bet for every case
is found by search, and the few that serve all the cases best are kept.
"""

import functools
import itertools
import math

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats
from .bets import Bets, Model, bounded_bets, bounds_leave_room, capped_bets
from .shares import TYPICAL_BAR, form_shares

_N_DESIGNED = 12
_OUTLIER = 1e9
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
_LAST_RESORT_GAPS = (0.1, 0.008)
_LEAST_WEIGHT = 0.005

_STAKES = np.array([0.95, 0.7, 0.45, 0.27, 0.15, 0.07, 0.03, 0.01, 3e-3, 6e-4, 1e-4, 1e-5])
_STAKE_WEIGHTS = np.array([3, 4, 5, 5, 4, 3, 2, 1, 0.5, 0.25, 0.15, 0.1])

_HIGHEST_CAP = 1e4
_MOVES = np.array(list(itertools.product((0, -1, 1), repeat=3))) * [1, 3, 0.7]
_GRID = np.concatenate([[-_OUTLIER], 2 * np.sinh(np.linspace(-1.6, 3.9, 110)), [_OUTLIER]])


def design(assumptions: Assumptions) -> tuple[Bets, Floats]:
    """The bets, and their weights. With both `sigma` and `bounds`, see `form_shares`."""
    forms = _forms(assumptions)
    shares = form_shares(forms, assumptions)
    weights = [share * weights for share, (_, weights) in zip(shares, forms, strict=True)]
    return Bets(*np.hstack([bets for bets, _ in forms])), np.concatenate(weights)


def leans_on_bounds(assumptions: Assumptions) -> bool:
    """Whether the bounds say more about the noise than `sigma` does."""
    if assumptions.sigma is None or not bounds_leave_room(assumptions):
        return assumptions.sigma is None
    return bool(form_shares(_forms(assumptions), assumptions)[0] > 0.5)


def _forms(assumptions: Assumptions) -> list[tuple[Bets, Floats]]:
    forms = []
    if bounds_leave_room(assumptions):
        forms.append((bounded_bets(_STAKES, assumptions), _STAKE_WEIGHTS / _STAKE_WEIGHTS.sum()))
    if assumptions.sigma is not None:
        forms.append(_design_capped(Model.of(assumptions)))
    if not forms:
        raise ValueError(
            f"nothing can be found: with epsilon = {assumptions.epsilon}, corruption can lift an "
            f"arm at the threshold to the top of the bounds {assumptions.bounds}"
        )
    return forms


@functools.lru_cache(maxsize=256)
def _design_capped(model: Model) -> tuple[Bets, Floats]:
    points, masses, importance = _cases(model)
    shapes = _best_shapes(points, masses, model)
    log_factors = np.log(capped_bets(shapes, model).factors(points, model.moment))
    growth = np.einsum("cp,cpb->cb", masses, log_factors)
    efficiency = np.maximum(growth, 0) / np.maximum(growth.max(axis=1, keepdims=True), 1e-300)
    chosen = _cover(efficiency, importance)
    shapes, weights = _refine(shapes[chosen], _on_grid(points, masses), importance, model)
    if math.isfinite(smallest_detectable(model)):
        shapes = np.vstack([shapes, *(_last_resort(model, gap) for gap in _LAST_RESORT_GAPS)])
        weights = np.append(weights, [_LEAST_WEIGHT] * len(_LAST_RESORT_GAPS))
    return capped_bets(shapes, model), weights / weights.sum()


def _cases(model: Model) -> tuple[Floats, Floats, Floats]:
    """Each design case's points and their probabilities, and its importance."""
    points, masses, importance = [], [], []
    for clean, attack, family_weight in _FAMILIES:
        corrupted = 0.0 if attack == "nothing" else model.epsilon
        peeks = attack == "lower the best" and model.peeking
        kept = _without_top(_MASSES, corrupted) if peeks else (1 - corrupted) * _MASSES
        noise = np.append(clean, _OUTLIER if attack == "raise" else -_OUTLIER)
        mass = np.append(kept, corrupted)
        edge = _edge(noise, mass, model)
        for gap, gap_weight in _GAPS if math.isfinite(edge) else ():
            points.append(noise + edge + gap)
            masses.append(mass)
            importance.append(family_weight * gap_weight)
    return np.array(points), np.array(masses), np.array(importance)


def _edge(noise: Floats, mass: Floats, model: Model) -> float:
    """The smallest shift of `noise` on which some bet gains.

    A small enough stake gains if E min(c, h) − εc is large enough. The best cap c makes that the
    mean of h with its top share ε left out, which leaves only the knee to search.
    """
    order = np.argsort(noise)
    kept = _without_top(mass[order], model.epsilon)
    h = _uncapped(np.geomspace(0.1, 1e4, 80), model.moment)
    needed = 1 if model.peeking else 1 - model.epsilon
    low, high = 0.0, 32.0
    for _ in range(16):
        middle = (low + high) / 2
        gains = (kept @ h.factors(noise[order] + middle, model.moment)).max() > needed
        low, high = (low, middle) if gains else (middle, high)
    return high if high < 32 else math.inf


def _without_top(masses: Floats, share: float) -> Floats:
    return np.diff(np.minimum(np.cumsum(masses), 1 - share), prepend=0)


def _uncapped(knees: Floats, moment: float) -> Bets:
    """The bets whose factor is h itself."""
    return capped_bets(knees[:, None] * [1, 0, 0] + [0, 0, 1e30], Model(moment, 0.0, True))


def _best_shapes(points: Floats, masses: Floats, model: Model) -> Floats:
    """The (knee, floor, cap) with the best log growth in each case, by pattern search."""
    knees, floors, caps = np.geomspace(0.3, 300, 7), [0.01, 0.3, 10], np.geomspace(1.1, 30, 5)
    starts = np.array(list(itertools.product(knees, floors, caps)))
    best = _best_of(np.broadcast_to(starts, (len(points), *starts.shape)), points, masses, model)
    for step in np.geomspace(0.7, 0.02, 20):
        best = _best_of(_neighbours(best, step, model), points, masses, model)
    return best


def _neighbours(shapes: Floats, step: float, model: Model) -> Floats:
    lowest_cap = 1.0 if model.epsilon else _HIGHEST_CAP  # with no corruption a cap buys nothing
    moved = shapes[:, None] * np.exp(step * _MOVES)
    return np.clip(moved, [0.05, 0.003, lowest_cap], [1e12, 1e12, _HIGHEST_CAP])


def _best_of(candidates: Floats, points: Floats, masses: Floats, model: Model) -> Floats:
    """From each row of candidate shapes, the one that grows fastest under that row's law."""
    factors = capped_bets(candidates[:, None], model).factors(points, model.moment)
    growth = np.einsum("cp,cpb->cb", masses, np.log(factors))
    return candidates[np.arange(len(candidates)), growth.argmax(axis=1)]


def _on_grid(points: Floats, masses: Floats) -> Floats:
    """Each law on `_GRID`: a point's mass is split between its neighbours, keeping the mean."""
    place = np.interp(points, _GRID, np.arange(_GRID.size))
    below, laws = place.astype(int), np.zeros((len(points), _GRID.size + 1))
    rows = np.arange(len(points))[:, None]
    np.add.at(laws, (rows, below), masses * (1 + below - place))
    np.add.at(laws, (rows, below + 1), masses * (place - below))
    return laws[:, :-1]


def _refine(
    shapes: Floats, laws: Floats, importance: Floats, model: Model
) -> tuple[Floats, Floats]:
    """Improve the bets as a team, so that rejection takes the fewest pulls on a geometric mean.

    As in the EM algorithm: each case credits each bet with its share of the wealth at rejection.
    A bet's weight becomes its total credit, and its shape moves towards the cases that credit it.
    """
    weights = np.full(len(shapes), 1 / len(shapes))
    for step in np.geomspace(0.15, 0.01, 25):
        growth = laws @ np.log(capped_bets(shapes, model).factors(_GRID, model.moment))
        served = growth.max(axis=1) > 1e-9
        fastest = growth[served].max(axis=1, keepdims=True)
        credit = weights * np.exp(TYPICAL_BAR * growth[served] / fastest)
        credit *= importance[served, None] / credit.sum(axis=1, keepdims=True)
        weights = np.maximum(credit.sum(axis=0) / importance.sum(), _LEAST_WEIGHT)
        shapes = _best_of(
            _neighbours(shapes, step, model), _GRID, (credit / fastest).T @ laws[served], model
        )
    return shapes, weights / weights.sum()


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


def _hardest_noise(model: Model) -> tuple[float, float]:
    """The noise that best hides an effect: two points, (near, far) from its mean.

    Corruption on both sides can make a null and a non-null arm look the same if their laws differ
    on a share q of their mass. Their means are then furthest apart when each puts that share on
    one far point, and the rest on a near point that they have in common.
    """
    epsilon, p = model.epsilon, model.moment
    q = max(2 * epsilon if model.peeking else epsilon / (1 - epsilon), 1e-200)
    if q >= 1:
        return math.inf, 0.0
    far = (q + (1 - q) * (q / (1 - q)) ** p) ** (-1 / p)
    return far * q / (1 - q), far


def smallest_detectable(model: Model) -> float:
    """The effect, in sigmas, up to which some noise and attack make an arm look exactly null."""
    return 2 * _hardest_noise(model)[0] if model.epsilon else 0.0


def _last_resort(model: Model, gap: float) -> Floats:
    """A bet with a stake so small that it gains on any noise, `gap` past `smallest_detectable`.

    Its knee is the null's far point, and its cap is twice its height at the shared point, which
    makes it the best test between the two hardest laws. Where corruption is too slight to matter,
    it is designed for the larger ε whose hardest laws are half of `gap` apart.
    """
    p = model.moment
    slight = (gap / 4) ** min(p / (p - 1), 8) / 2
    near, far = _hardest_noise(model._replace(epsilon=max(model.epsilon, slight)))
    height = _uncapped(np.array([far]), p).factors(near, p)[0]
    cap = 2 * height
    return np.array([far, cap * 4 * near / gap, cap])
