"""Refuses assumptions that the data plainly contradict, by one test pooled within arms.

Give each measurement the loss min(|x − μ|ᵖ / (cσ)ᵖ, 1), where μ is its arm's clean mean. Under the
assumptions the loss lies in [0, 1] with conditional mean at most q = c⁻ᵖ + ε. So if S is the total
loss of N measurements, then for any r > q

    (r / q)^S · ((1 − r) / (1 − q))^(N − S)

is a supermartingale, and rises with S. The means are unknown, but an arm's loss has two lower
bounds that hold wherever μ is, and the larger is used:

- Two values a gap d apart lose at least min(2·(d / 2cσ)ᵖ, 1) between them. The lowest value is
  matched with the highest, and so on inwards.
- All but the values in some window of width 2cσ lose 1 each.

With `bounds`, being outside them is one more loss, with q = ε. The test takes the mean over a grid
of c and r. Against a control, one corrupted control shows in every arm of its pair, so the arms'
tests cannot be multiplied, and their mean is taken too.

By Ville's inequality, valid data are refused with chance at most `FALSE_ALARMS`, over all the runs
on a growing file together. That holds even though arms that showed an outlier get measured again,
which would mislead a binomial test on the share of pairs that disagree.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, Ints
from ..measurements import Measurements
from .statistics import Ranks, standardised, within_bounds

FALSE_ALARMS = 0.005
_CAPS = 4.0 ** np.arange(1, 14)  # cᵖ
_EXCESSES = 0.45 ** np.arange(1, 21)  # (r − q) / (1 − q)
_EXCESS_WEIGHTS = 1 / np.arange(1, 21) / (1 / np.arange(1, 21)).sum()


class ImplausibleAssumptionsError(ValueError):
    """The data contradict the assumptions, so no discovery could be trusted."""


class _Gaps(NamedTuple):
    """Each measurement's distance, in `scale`s, from the one at the mirrored rank of its arm."""

    sizes: Floats
    counts: Ints
    entries: Ints
    partners: Ints


def check_plausible(table: Measurements, assumptions: Assumptions, sign: int, paired: bool) -> None:
    """`sign` turns the values back into the user's. `paired` values are less a shared control."""
    noun = "differences" if paired else "measurements"
    total = float(table.counts.sum())
    if total == 0:
        return
    gaps, outside = _mirrored_gaps(table, assumptions), ~within_bounds(table, assumptions)
    losses = list(_spread_losses(table, gaps, assumptions))
    if assumptions.bounds is not None:
        strays = np.bincount(table.arms, table.counts * outside, len(table.names))
        losses.append((strays.astype(np.float64), assumptions.epsilon))
    pool = np.asarray if paired else functools.partial(np.sum, keepdims=True)
    totals = pool(table.totals())
    log_e = np.array([_log_evidence(pool(loss), totals, allowed) for loss, allowed in losses])
    if np.logaddexp.reduce(log_e) - math.log(log_e.size) < -math.log(FALSE_ALARMS):
        return
    if assumptions.bounds is not None and log_e.argmax() == log_e.size - 1:
        first = outside.argmax()
        seen = (
            f"{losses[-1][0].sum():,.0f} of {total:,.0f} {noun} lie outside the bounds, such as "
            f"{sign * table.values[first]:g} for {table.names[table.arms[first]]!r}"
        )
    else:
        seen = _describe_spread(table, gaps, assumptions, sign, noun)
    stated = f"sigma = {assumptions.sigma:g} and " if assumptions.sigma else ""
    raise ImplausibleAssumptionsError(
        f"the data contradict the assumptions: {seen}. That is too much for {noun} with {stated}"
        f"epsilon = {assumptions.epsilon:g}. Check the units and the columns, and take the "
        "assumptions from a pilot study or from what is known of the assay"
    )


def _mirrored_gaps(table: Measurements, assumptions: Assumptions) -> _Gaps:
    """Ranks are taken in runs over which neither a value nor its partner changes."""
    ranks, z = Ranks(table), standardised(table, assumptions)
    mirrors = (2 * ranks.starts + ranks.totals)[table.arms]
    cuts = np.sort(np.concatenate([ranks.ends, mirrors - ranks.ends]))
    counts = np.diff(cuts)
    firsts, counts = cuts[:-1][counts > 0], counts[counts > 0]
    entries = ranks.entry(firsts)
    partners = ranks.entry(mirrors[entries] - 1 - firsts)
    return _Gaps(np.abs(z[entries] - z[partners]), counts, entries, partners)


def _spread_losses(
    table: Measurements, gaps: _Gaps, assumptions: Assumptions
) -> Iterator[tuple[Floats, float]]:
    """For each c, each arm's least loss, and the mean loss allowed."""
    if assumptions.sigma is None:
        return
    powers, halves = 2 * (gaps.sizes / 2) ** assumptions.moment, gaps.counts / 2
    arms = table.arms[gaps.entries]
    keys = table.arms + 1j * standardised(table, assumptions)  # sorted by arm, then value
    for cap in _CAPS:
        losses = np.bincount(arms, np.minimum(powers, cap) * halves, len(table.names)) / cap
        if (width := 2 * cap ** (1 / assumptions.moment)) < gaps.sizes.max():
            losses = np.maximum(losses, _fewest_outside(table, keys, width))
        yield losses.astype(np.float64), 1 / cap + assumptions.epsilon
        if cap * assumptions.epsilon > 10:  # larger caps would only repeat this test
            return


def _fewest_outside(table: Measurements, keys: np.ndarray, width: float) -> Floats:
    """For each arm, how many measurements the best window of this width leaves out."""
    running = np.append(0, np.cumsum(table.counts))
    inside = running[np.searchsorted(keys, keys + 1j * width, side="right")] - running[:-1]
    most = np.zeros(len(table.names))
    np.maximum.at(most, table.arms, inside)
    return table.totals() - most


def _log_evidence(losses: Floats, totals: Floats, allowed: float) -> float:
    """The mean of the tests, over the grid of r and the entries of `losses`."""
    if allowed == 0:
        return math.inf if losses.any() else 0.0
    rates = allowed + (1 - allowed) * _EXCESSES
    log_ratios = np.outer(losses, np.log(rates) - math.log(allowed))
    log_ratios += np.outer(totals - losses, np.log1p(-_EXCESSES))
    return float(np.logaddexp.reduce(log_ratios + np.log(_EXCESS_WEIGHTS / losses.size), axis=None))


def _describe_spread(
    table: Measurements, gaps: _Gaps, assumptions: Assumptions, sign: int, noun: str
) -> str:
    widest = gaps.sizes.argmax()
    ends = np.sort(sign * table.values[[gaps.entries[widest], gaps.partners[widest]]])
    wide = min(6.0, 0.99 * gaps.sizes[widest])
    return (
        f"{gaps.counts[gaps.sizes > wide].sum() // 2:,} separate pairs among the "
        f"{gaps.counts.sum():,} {noun} are of one arm yet over {wide * assumptions.scale:.3g} "
        f"apart, such as {ends[0]:g} and {ends[1]:g} for "
        f"{table.names[table.arms[gaps.entries[widest]]]!r}"
    )
