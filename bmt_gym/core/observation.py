"""The flat observation that environments give and learned policies read.

It holds four numbers for each arm, arm after arm, and then four about the whole run, in the order
of `Observation`'s fields. It is a function of the view, so it reveals nothing of the truth.

Any side information lies between the two: a row for each arm, of its standardised features, its
cost and its groups; then the number of groupings; and minus the length of a row. That last place
otherwise holds a rejected flag, which is never negative, so an observation tells its own layout.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..evidence.scaling import FAR
from ..jit import Bools, Ints, bind, kernel
from .covariates import Covariates, standardise
from .ledger import Ledger
from .policy import View

Flat = NDArray[np.float32]

PER_ARM = 4
PER_RUN = 4
REMAINING = -2  # its place, which changes at every pull


class Observation(NamedTuple):
    """An observation's parts. Any leading axes of the flat observation are kept.

    Attributes:
        log_e_values: Each arm's evidence, clipped to ±10⁶, as estimates are.
        counts: Each arm's pulls.
        estimates: Robust, in `scale`s above the threshold, both of `assumptions.for_means`;
            or below it, for an arm whose evidence is for that direction.
        rejected: Each arm's decision.
        distance: How far the best unrejected arm's log e-value is below `bar`.
        bar: The critical value: the log e-value at which one more arm is rejected.
        remaining: What is left of the budget.
        epsilon: The assumed ε.
    """

    log_e_values: Flat
    counts: Flat
    estimates: Flat
    rejected: Bools
    distance: Flat
    bar: Flat
    remaining: Flat
    epsilon: Flat


class ObservationWithSide(Observation):
    """Has two more attributes, by arm and column, and still unpacks into the usual parts."""

    features: Flat  # each with mean 0 and variance 1, unless it is constant; then any costs
    groups: Ints


def split_observation(observation: ArrayLike) -> Any:
    """A flat observation, or a batch of them, as an `Observation` or an `ObservationWithSide`."""
    flat = np.asarray(observation)
    n_arms, n_features, width = _side_layout(flat)
    if not width:
        return _split_plain(flat)
    end = PER_ARM * n_arms
    parts = ObservationWithSide(*_split_plain(np.append(flat[..., :end], flat[..., -PER_RUN:], -1)))
    rows = flat[..., end : -PER_RUN - 2].reshape(*flat.shape[:-1], n_arms, width)
    parts.features, parts.groups = rows[..., :n_features], rows[..., n_features:].astype(np.int64)
    return parts


def _side_layout(flat: Flat) -> tuple[int, int, int]:
    """The numbers of arms, of features, and of columns in all; or zeros if it has no side."""
    if not (flat.ndim and flat.size and flat.shape[-1] > PER_ARM + PER_RUN):
        return 0, 0, 0
    groupings, width = flat[(0,) * (flat.ndim - 1)][-PER_RUN - 2 : -PER_RUN] * [1, -1]
    if not (1 <= width < FAR and 0 <= groupings <= width and width % 1 == groupings % 1 == 0):
        return 0, 0, 0
    n_arms, extra = divmod(flat.shape[-1] - PER_RUN - 2, PER_ARM + int(width))
    return (0, 0, 0) if extra else (n_arms, int(width - groupings), int(width))


def _split_plain(flat: Flat) -> Observation:
    n_arms, extra = divmod(flat.shape[-1] - PER_RUN, PER_ARM) if flat.ndim else (0, 0)
    if n_arms < 1 or extra:
        raise ValueError(f"an observation has 4K + 4 entries, so shape {flat.shape} is not one")
    log_e, counts, estimates, rejected = (flat[..., i:-PER_RUN:PER_ARM] for i in range(PER_ARM))
    run = np.moveaxis(flat[..., -PER_RUN:], -1, 0)
    return Observation(log_e, counts, estimates, rejected > 0, *run)


def observation_size(n_arms: int, width: int = 0) -> int:
    """`width` is the number of features, costs and groupings."""
    return (PER_ARM + width) * n_arms + 2 * bool(width) + PER_RUN


def observation_bounds(n_arms: int, budget: int, width: int = 0) -> tuple[Flat, Flat]:
    side = np.full(observation_size(n_arms, width) - observation_size(n_arms), 100 * FAR)
    low = np.concatenate([np.tile([-FAR, 0, -FAR, 0], n_arms), -side, [0, -1, 0, 0]])
    high = np.concatenate([np.tile([FAR, budget, FAR, 1], n_arms), side, [FAR, FAR, budget, 0.5]])
    return low.astype(np.float32), high.astype(np.float32)


def observe(view: View) -> Flat:
    """The observation that an environment would give in this state."""
    if view.remaining is None:
        raise ValueError("an observation includes the remaining budget, so give a budget")
    flat = np.empty(observation_size(view.n_arms, view.side.width), np.float32)
    bind(write_all, view.ledger, flat)(view.remaining, view.assumptions.epsilon)
    if view.side.width:
        flat[PER_ARM * view.n_arms : -PER_RUN] = side_entries(view.side)
    return flat


def side_entries(side: Covariates) -> Flat:
    """All that lies between the arms and the run, for one trial or for each of several."""
    parts = [standardise(side.features), side.costs, side.groups]
    rows = np.concatenate(parts, axis=-1, dtype=np.float32)
    leading = rows.shape[:-2]
    layout = np.broadcast_to([side.widths[1], -rows.shape[-1]], (*leading, 2))
    return np.concatenate([rows.reshape(*leading, -1), layout], axis=-1, dtype=np.float32)


@kernel
def write_all(ledger: Ledger, flat: Any, remaining: float, epsilon: float) -> float:
    """Write all of an observation but its side. Returns `best_unrejected`."""
    for arm in range(ledger.arms.size):
        write_arm(ledger, flat, arm)
    best = best_unrejected(ledger)
    write_standing(ledger, flat, best)
    flat[REMAINING], flat[-1] = remaining, epsilon
    return best


@kernel
def write_arm(ledger: Ledger, flat: Any, arm: int) -> None:
    entry, start = ledger.arms[arm], PER_ARM * arm
    flat[start] = min(max(entry.log_e, -FAR), FAR)
    flat[start + 1] = entry.pulls
    flat[start + 2] = -entry.location if entry.below else entry.location
    flat[start + 3] = entry.rejected


@kernel
def write_standing(ledger: Ledger, flat: Any, best: float) -> None:
    critical = ledger.next_critical()
    open_arms = ledger.tally[0].n_rejected < ledger.arms.size
    flat[-4] = min(max(critical - best, 0.0), FAR) if open_arms else 0.0
    flat[-3] = critical


@kernel
def best_unrejected(ledger: Ledger) -> float:
    """The largest log e-value among the arms not yet rejected."""
    best = -math.inf
    for entry in ledger.arms:
        best = max(best, -math.inf if entry.rejected else entry.log_e)
    return best
