"""Confidence bounds on means and quantiles: `auto` evidence, with its threshold moved.

At a threshold θ, each bet keeps its shape, its stake and its weight, all fixed by the assumptions:

    a capped bet     is on (x − θ) / scale
    a linear bet     is 1 − s + s·(x − low) / (t − low), t being the most that corruption makes of θ
    for a quantile   it is on whether x is above θ

Validity: for each θ that is a mixture as in `Auto`, and so an e-process for "at most θ", with units
and under the assumed corruption. It is `Auto`'s own at the assumptions' threshold. Every factor
falls as θ rises, so if a bound is above the truth, the e-value at the truth has reached the
critical value.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from ..assumptions import Assumptions, NoiseAssumptions
from ..io.grouping import sorting_order
from ..jit import Floats, Ints
from . import auto
from .bets import TINY, bounds_leave_room, corruption_line
from .design import share_of_bounds
from .inversion import invert
from .scaling import FINITE

_BLOCK = 2**17  # entries that are searched together, which keeps the working arrays small
LINEAR = Assumptions(threshold=1, bounds=(0, 1e9), epsilon=0)  # its factors are 1 − s + s·x


class Entries(NamedTuple):
    """Measurements as `auto.log_e_values` takes them: sorted by arm, and then by any unit."""

    arms: Ints
    values: Floats
    counts: Floats
    units: Ints | None = None

    def of_arms(self, chosen: Ints) -> Self:
        """Those of some arms, which are numbered anew from 0."""
        starts = np.searchsorted(self.arms, chosen)
        sizes = np.searchsorted(self.arms, chosen, side="right") - starts
        taken = np.arange(sizes.sum()) + np.repeat(starts + sizes - np.cumsum(sizes), sizes)
        units = None if self.units is None else self.units[taken]
        arms = np.repeat(np.arange(chosen.size), sizes)
        return type(self)(arms, self.values[taken], self.counts[taken], units)

    def sizes(self, n_arms: int) -> Floats:
        """Each arm's number of independent measurements, and at least 1."""
        if self.units is None:
            return np.maximum(np.bincount(self.arms, self.counts, n_arms), 1.0)
        is_new = np.diff([self.arms, self.units], prepend=-1).any(axis=0)
        return np.maximum(np.bincount(self.arms[is_new], minlength=n_arms), 1.0)

    def log_e(self, assumptions: Assumptions, n_arms: int, values: Floats) -> Floats:
        """With other values in the place of its own."""
        return auto.log_e_values(assumptions, n_arms, self.arms, values, self.counts, self.units)


def lower_bounds(
    assumptions: Assumptions,
    entries: Entries,
    arms: Ints,
    estimates: Floats,
    critical: Floats,
    mirrored: bool = False,
) -> Floats:
    """For each of `arms`, a value below which every threshold reaches its `critical` log e-value.

    If there is none, that is −∞, or the lower of any assumed bounds. `mirrored` says that the
    values and the estimates are the negatives of those that the assumptions speak of.
    """
    noise = _mirrored(assumptions) if mirrored else assumptions
    origin, share = assumptions.threshold * (-1 if mirrored else 1), share_of_bounds(assumptions)
    estimates, bounds = np.where(np.isfinite(estimates), estimates, origin), np.empty(arms.size)
    for block in _blocks(entries, arms):
        terms = entries.of_arms(arms[block]), estimates[block], critical[block], noise
        if noise.quantile is None:
            bounds[block] = _of_means(*terms, share)
        else:
            bounds[block] = _of_quantiles(*terms)
    return bounds


def _mirrored(noise: NoiseAssumptions) -> NoiseAssumptions:
    ends, quantile = noise.bounds, noise.quantile
    changes = {"bounds": ends and (-ends[1], -ends[0]), "quantile": quantile and 1 - quantile}
    return noise.at(-ends[1] if ends else 0.0, **changes)


def _blocks(entries: Entries, arms: Ints) -> Iterator[Ints]:
    sizes = np.searchsorted(entries.arms, arms, side="right") - np.searchsorted(entries.arms, arms)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK)) + 1
    yield from np.split(np.arange(arms.size), cuts) if arms.size else ()


def _of_means(
    entries: Entries, estimates: Floats, critical: Floats, noise: NoiseAssumptions, share: float
) -> Floats:
    """`share` is the weight of the linear bets."""
    low, high = noise.bounds or (-math.inf, math.inf)
    capped = noise.at(0.0, bounds=None, sigma=noise.scale)
    lift, slope = corruption_line(noise) if share else (0.0, 1.0)

    def log_e(own: Entries, means: Floats) -> Floats:
        forms = []
        if share < 1:
            shifted = own.values - means[own.arms]
            forms.append(math.log1p(-share) + own.log_e(capped, means.size, shifted))
        if share > 0:
            most = np.maximum(lift + slope * (means - low) / (high - low), TINY)
            ratios = (np.clip(own.values, low, high) - low) / (high - low) / most[own.arms]
            forms.append(math.log(share) + own.log_e(LINEAR, means.size, ratios))
        return np.logaddexp.reduce(forms)

    estimates = np.clip(estimates, max(low, -FINITE * noise.scale), high)
    return np.maximum(search(log_e, entries, estimates, noise.scale, critical), low)


def _of_quantiles(
    entries: Entries, estimates: Floats, critical: Floats, noise: NoiseAssumptions
) -> Floats:
    """The search is on how many of an arm's distinct values count as not above the threshold.

    Between whole numbers one of them counts in part, which is less evidence than counting in full.
    So the bound is one of the arm's values, and depends on nothing but their order.
    """
    on_indicator, n_arms = noise.at(0.0).for_means, critical.size
    if not (bounds_leave_room(on_indicator) and entries.arms.size):
        return np.full(n_arms, -np.inf)
    order = sorting_order(entries.arms, entries.values)
    ordered, is_new = entries.values[order], np.diff(entries.arms, prepend=-1) > 0
    is_new[1:] |= ordered[1:] != ordered[:-1]
    distinct, owners = ordered[is_new], entries.arms[is_new]
    firsts, ranks = np.searchsorted(owners, np.arange(n_arms + 1)), np.empty(order.size)
    ranks[order] = np.cumsum(is_new) - firsts[entries.arms]

    def log_e(own: Entries, lost: Floats) -> Floats:
        return own.log_e(on_indicator, lost.size, np.clip(own.values - lost[own.arms], 0, 1))

    starts = np.bincount(owners, distinct <= estimates[owners], n_arms).astype(float)
    spreads = np.diff(firsts) * math.sqrt(on_indicator.threshold * (1 - on_indicator.threshold))
    lost = search(log_e, entries._replace(values=ranks), starts, spreads, critical)
    places = firsts[:-1] + np.clip(lost, 0, np.diff(firsts) - 1).astype(np.int64)
    return np.where(lost > -np.inf, distinct[places], -np.inf)


def search(
    log_e: Callable[[Entries, Floats], Floats],
    entries: Entries,
    estimates: Floats,
    spread: float | Floats,
    critical: Floats,
) -> Floats:
    """`invert`, for a `log_e` that takes some arms' entries, and a threshold for each of them."""

    def at(places: Ints, thresholds: Floats) -> Floats:
        return log_e(
            entries if places.size == critical.size else entries.of_arms(places), thresholds
        )

    return invert(at, estimates, spread / np.sqrt(entries.sizes(critical.size)), critical)
