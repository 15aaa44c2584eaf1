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

With `bounds`, being outside them is one more loss, with q = ε. With `sub_gaussian`, so is lying
over cσ from μ, with q = 2·exp(−c²/2) + ε. The test takes the mean over a grid of c and r.

Against a control, one corrupted control shows in every arm of its pair, so the arms' tests cannot
be multiplied, and their mean is taken too. A unit's loss is the mean of its rows', and a censored
reading has none.

By Ville's inequality, independent measurements are refused with probability at most `FALSE_ALARMS`,
over all the runs on a growing file together. That holds even though arms that showed an outlier get
measured again, which would mislead a binomial test on the share of pairs that disagree. Rows that
fail or shift together, as on one plate, are the business of `plates.py`.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from ...assumptions import Assumptions
from ...io.measurements import Measurements
from ...jit import Floats, Ints, bind
from ..sample import Sample
from .audit import Audit, Finding
from .plates import without_plate_effects

FALSE_ALARMS = 0.003
_LEVEL_AFTER_PLATES = 0.2  # plates explain nothing if what is left is merely too little to refuse
_CAPS = 4.0 ** np.arange(1, 14)  # cᵖ
_TAILS = (3.0, 3.5, 4.0, 5.0, 7.0)  # c
_EXCESSES = 0.45 ** np.arange(1, 21)  # (r − q) / (1 − q)
_EXCESS_WEIGHTS = 1 / np.arange(1, 21) / (1 / np.arange(1, 21)).sum()


def check_scatter(audit: Audit) -> Iterator[Finding]:
    design, question = audit.design, audit.design.question
    fault = "An arm's values differ by more than the assumptions allow"
    sample = design.by_cell
    if question.quantile is not None or not sample.exact.any():
        audit.looked_for(fault, blind="no assumption about the noise could be tested")
        return
    audit.looked_for(fault)
    terms = design.assumptions, design.sign, bool(audit.options.pair)
    if not (seen := _contradiction(sample, *terms, FALSE_ALARMS)):
        return
    adjusted = without_plate_effects(
        audit.rows.table, sample, design.assumptions, audit.rows.unused
    )
    if not all(_contradiction(each, *terms, _LEVEL_AFTER_PLATES) for each in adjusted):
        audit.notes.append(
            "Some plates, or other batches of rows, failed or shifted as a whole. That is within "
            "the assumptions, and their rows count."
        )
        return
    yield Finding(
        f"The data contradict the assumptions: {seen}. That is too much for {question.summary()}.",
        [],
        "Keep every row. Check the units and the columns, and take the assumptions from a pilot "
        "study or from what is known of the assay. If a whole plate failed, name the plates' "
        "column with --unit, and let epsilon allow for such failures.",
    )


def _contradiction(
    sample: Sample, assumptions: Assumptions, sign: int, paired: bool, level: float
) -> str:
    """What the data show against the assumptions, or nothing if it is not significant at `level`.

    `sign` turns the values back into the user's. `paired` values are less a shared control.
    """
    weights = sample.weights
    if sample.labels is None and sample.exact.all():
        table = sample.by_arm
    else:
        table = Measurements.of(sample.names, sample.arms, sample.low, weights * sample.exact)
    losses = list(_spread_losses(table, assumptions))
    if assumptions.bounds is not None:
        outside = (table.values < assumptions.bounds[0]) | (table.values > assumptions.bounds[1])
        n_outside = np.bincount(table.arms, table.counts * outside, len(table.names))
        losses.append((n_outside.astype(np.float64), assumptions.epsilon))
    pool = np.asarray if paired else functools.partial(np.sum, keepdims=True)
    totals = pool(sample.totals(weights))
    log_e = np.array([_log_evidence(pool(loss), totals, allowed) for loss, allowed in losses])
    if np.logaddexp.reduce(log_e) - math.log(log_e.size) < -math.log(level):
        return ""
    noun = "units" if sample.labels is not None else "differences" if paired else "measurements"
    if assumptions.bounds is not None and log_e.argmax() == log_e.size - 1:
        first = outside.argmax()
        return (
            f"{n_outside.sum():,.0f} of {totals.sum():,.0f} {noun} lie outside the bounds, such as "
            f"{sign * table.values[first]:g} for {table.names[table.arms[first]]!r}"
        )
    return _describe_spread(table, assumptions, sign, noun)


def _spread_losses(table: Measurements, assumptions: Assumptions) -> Iterator[tuple[Floats, float]]:
    """For each c, each arm's least loss, and the mean loss allowed."""
    if assumptions.sigma is None:
        return
    for tail in _TAILS if assumptions.sub_gaussian else ():
        outside = _losses(table, tail * assumptions.scale, 2.0)[1]
        yield outside, 2 * math.exp(-(tail**2) / 2) + assumptions.epsilon
    for cap in _CAPS:
        reach = assumptions.scale * cap ** (1 / assumptions.moment)
        matched, outside, _ = _losses(table, reach, assumptions.moment)
        yield np.maximum(matched, outside), 1 / cap + assumptions.epsilon
        if cap * assumptions.epsilon > 10 or not outside.any():  # larger caps would add nothing
            return


def _losses(table: Measurements, reach: float, moment: float) -> Floats:
    """For each arm: the two lower bounds at cσ = `reach`, and its matched pairs over 2cσ apart."""
    found = np.zeros((3, len(table.names)))
    bind(_find_losses, table.starts, table.values, table.counts, found)(reach, moment)
    return found


def _find_losses(
    starts: Ints, values: Floats, counts: Floats, found: Floats, reach: float, moment: float
) -> None:
    for arm in range(starts.size - 1):
        first, end = starts[arm], starts[arm + 1]
        low, high, low_used, high_used = first, end - 1, 0.0, 0.0
        while low < high:
            low_left, high_left = counts[low] - low_used, counts[high] - high_used
            matched, half = min(low_left, high_left), (values[high] - values[low]) / (2 * reach)
            found[0, arm] += matched * min(2 * (half * half if moment == 2 else half**moment), 1.0)
            found[2, arm] += matched * (half > 1)
            low, low_used = (low + 1, 0.0) if low_left == matched else (low, low_used + matched)
            high, high_used = (
                (high - 1, 0.0) if high_left == matched else (high, high_used + matched)
            )
        if found[2, arm]:
            low, total, inside, most = first, 0.0, 0.0, 0.0
            for high in range(first, end):
                total, inside = total + counts[high], inside + counts[high]
                while values[high] - values[low] > 2 * reach:
                    low, inside = low + 1, inside - counts[low]
                most = max(most, inside)
            found[1, arm] = total - most


def _log_evidence(losses: Floats, totals: Floats, allowed: float) -> float:
    """The mean of the tests, over the grid of r and the entries of `losses`."""
    if allowed == 0:
        return math.inf if losses.any() else 0.0
    rates = allowed + (1 - allowed) * _EXCESSES
    log_ratios = np.outer(losses, np.log(rates) - math.log(allowed))
    log_ratios += np.outer(totals - losses, np.log1p(-_EXCESSES))
    return float(np.logaddexp.reduce(log_ratios + np.log(_EXCESS_WEIGHTS / losses.size), axis=None))


def _describe_spread(table: Measurements, assumptions: Assumptions, sign: int, noun: str) -> str:
    arms = np.flatnonzero(np.diff(table.starts))
    ends = np.clip(table.values[[table.starts[arms], table.starts[arms + 1] - 1]], -1e300, 1e300)
    widest = (ends[1] - ends[0]).argmax()
    low, high = sorted(sign * ends[:, widest])
    wide = min(6 * assumptions.scale, 0.99 * (high - low))
    return (
        f"{_losses(table, wide / 2, 2.0)[2].sum():,.0f} separate pairs among the "
        f"{table.counts.sum():,.0f} {noun} are of one arm yet over {wide:.3g} apart, such as "
        f"{low:g} and {high:g} for {table.names[arms[widest]]!r}"
    )
