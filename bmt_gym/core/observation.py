"""The flat observation that environments give and learned policies read.

It holds four numbers for each arm, arm after arm, and then four about the whole run, in the order
of `Observation`'s fields. It is a function of the view, so it reveals nothing of the truth.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..evidence.scaling import FAR
from ..jit import Bools, bind, kernel
from .ledger import Ledger
from .policy import View

Flat = NDArray[np.float32]

PER_ARM = 4
PER_RUN = 4
REMAINING = -2  # its place, which changes at every pull


class Observation(NamedTuple):
    """An observation's parts. Any leading axes of the flat observation are kept."""

    log_e_values: Flat  # clipped to ±10⁶, as estimates are
    counts: Flat
    estimates: Flat  # robust, in units of `assumptions.scale` above the threshold
    rejected: Bools
    distance: Flat  # how far the best unrejected arm's log e-value is below `bar`
    bar: Flat  # the log e-value at which one more arm is rejected
    remaining: Flat  # pulls left in the budget
    epsilon: Flat


def split_observation(observation: ArrayLike) -> Observation:
    """A flat observation, or a batch of them, as named arrays."""
    flat = np.asarray(observation)
    n_arms, extra = divmod(flat.shape[-1] - PER_RUN, PER_ARM) if flat.ndim else (0, 0)
    if n_arms < 1 or extra:
        raise ValueError(f"an observation has 4K + 4 entries, so shape {flat.shape} is not one")
    log_e, counts, estimates, rejected = (flat[..., i:-PER_RUN:PER_ARM] for i in range(PER_ARM))
    run = np.moveaxis(flat[..., -PER_RUN:], -1, 0)
    return Observation(log_e, counts, estimates, rejected > 0, *run)


def observation_bounds(n_arms: int, budget: int) -> tuple[Flat, Flat]:
    low = np.append(np.tile([-FAR, 0, -FAR, 0], n_arms), [0, -1, 0, 0])
    high = np.append(np.tile([FAR, budget, FAR, 1], n_arms), [FAR, FAR, budget, 0.5])
    return low.astype(np.float32), high.astype(np.float32)


def observe(view: View) -> Flat:
    """The observation that an environment would give in this state."""
    if view.remaining is None:
        raise ValueError("an observation includes the remaining budget, so give a budget")
    flat = np.empty(PER_ARM * view.n_arms + PER_RUN, np.float32)
    bind(write_all, view.ledger, flat)(view.remaining, view.assumptions.epsilon)
    return flat


@kernel
def write_all(ledger: Ledger, flat: Any, remaining: int, epsilon: float) -> float:
    """Write a whole observation. Returns `best_unrejected`."""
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
    flat[start + 2] = entry.location
    flat[start + 3] = entry.rejected


@kernel
def write_standing(ledger: Ledger, flat: Any, best: float) -> None:
    bar = ledger.next_bar()
    open_arms = ledger.tally[0].n_rejected < ledger.arms.size
    flat[-4] = min(max(bar - best, 0.0), FAR) if open_arms else 0.0
    flat[-3] = bar


@kernel
def best_unrejected(ledger: Ledger) -> float:
    """The largest log e-value among the arms not yet rejected."""
    best = -math.inf
    for entry in ledger.arms:
        best = max(best, -math.inf if entry.rejected else entry.log_e)
    return best
