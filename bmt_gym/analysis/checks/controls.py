"""Checks that the controls of a test by ranks are alike, and like the arms.

Within a stratum they should be exchangeable, whichever arms were chosen and whatever is a hit. So
their ranks are held against each label by the test of Kruskal and Wallis, summed over strata.
"""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
import scipy

from ...io.grouping import (
    by_group,
    combined,
    count_distinct,
    crossed,
    dense,
    distinct,
    means,
    mid_ranks,
)
from ...io.sources import EMPTY
from ...jit import Ints
from ..designs.ranks import Ranks
from .audit import FALSE_ALARMS, LEAST_INFLATION, Audit, Column, Finding
from .confounding import matches_rows

AS_SHARES = "Put each row's share of successes in a column, and give that as --value."
_LEAST_SHARE = 0.03  # of the ranks' variance; less is not worth a word, if arms have few units
_LEAST_EXCESS = 0.25  # of the variance of an arm's ranks
_MOST_UNMATCHED, _MOST_PARTIAL = 0.2, 0.1
_MOST_UNITS = 50_000  # a larger screen's scatter is judged by a share of them


class Controls:
    """The control units, each with its rank among those of its stratum."""

    def __init__(self, design: Ranks) -> None:
        entries = np.flatnonzero(design.tested.is_control & ~np.isnan(design.shown))
        self.rows, self.units = design.tested.rows[entries], dense(design.units[entries])
        self.strata = dense(by_group(self.units, design.strata[design.units[entries]]))
        values = means(self.units, design.shown[entries])
        self.ranks = mid_ranks(self.strata, values)
        # An error that is shared by n units adds n times its share to the variance of their mean.
        sizes = np.bincount(design.unit_arms[design.is_compared], minlength=1)
        usual = sizes.sum() / max(np.count_nonzero(sizes), 1)
        self.least_share = min(_LEAST_SHARE, LEAST_INFLATION / max(usual, 1))

    def difference(self, labels: Ints, names: Sequence[object] | None = None) -> str:
        """In words, if it is plain, by these labels of the table's rows."""
        labels = labels[self.rows]
        own = by_group(self.units, labels)  # a unit with several labels is passed over
        kept = (own != EMPTY) & (np.bincount(self.units, labels != own[self.units]) == 0)
        if kept.sum() < 3:
            return ""
        (codes, labels), strata = distinct(own[kept]), dense(self.strata[kept])
        sizes = np.bincount(strata)
        x = self.ranks[kept] - means(strata, self.ranks[kept])[strata]
        variances = (np.bincount(strata, x**2) / np.maximum(sizes - 1, 1))[strata]
        cells = dense(combined(strata, labels))
        contrasts = variances * (1 - np.bincount(cells)[cells] / sizes[strata])
        sums, scales = np.bincount(labels, x), np.maximum(np.bincount(labels, variances), 1e-300)
        statistic = (sums**2 / scales).sum()
        freedom = (np.bincount(labels, contrasts) / scales).sum()
        excess = (statistic - freedom) / x.size
        if (
            excess < self.least_share
            or scipy.special.chdtrc(max(freedom, 1), statistic) > FALSE_ALARMS
        ):
            return ""
        scores, centres = sums / np.sqrt(scales), 0.5 + means(labels, x)
        low, high = (
            f"{centres[at]:.2f} for {str(codes[at] if names is None else names[codes[at]])!r}"
            for at in (scores.argmin(), scores.argmax())
        )
        return f"on a scale from 0 to 1, their mean rank runs from {low} to {high}"


def check_column(audit: Audit, column: Column) -> Iterator[Finding]:
    audit.looked_for("The controls differ by a column that names no block", column.title)
    sample, title = audit.design.tested, column.title
    if column.is_unique:
        return
    if not (seen := Controls(audit.design).difference(column.labels, column.texts)):
        return
    labels = column.labels[sample.rows]
    cells, visits = crossed(sample.blocks, labels), crossed(sample.blocks, sample.arms)
    n_labels, n_arms = (np.bincount(by_group(each, sample.blocks)) for each in (cells, visits))
    is_crossed = count_distinct(crossed(visits, labels)) > 0.95 * n_labels @ n_arms
    if is_crossed and matches_rows(sample, labels):
        audit.notes.append(
            f"The controls differ by {title!r}, but each arm has each of its labels once, so that "
            "costs only power. If it names sets of rows that were measured together, give --block."
        )
        return
    yield Finding(
        f"The controls differ by {title!r}: {seen}. An arm could be found for that alone.",
        [
            column.choice("block", "if it names plates, days or the like"),
            column.choice("unit", "if it names the replicates of one reagent or animal"),
            column.ignoring(),
        ],
    )


def check_pooling(audit: Audit) -> Iterator[Finding]:
    if len(audit.options.control) > 1:
        audit.looked_for("The pooled controls differ from each other")
        if seen := Controls(audit.design).difference(audit.rows.codes, audit.rows.listed):
            yield Finding(
                f"The controls differ from each other: {seen}. An arm that is just like one of "
                "them could be found for not being like the rest.",
                [],
                "Give --control only for what a null arm is like, and --exclude for the others.",
            )


def check_scatter(audit: Audit) -> Iterator[Finding]:
    """Arms that only scatter more than the controls are not exchangeable with them, and get found.

    Let x be a unit's rank among its m controls, scaled to have mean 0 and variance 1. Effects raise
    x² on their own side, but only scatter raises it on both sides and within arms too.
    """
    design, fault = audit.design, "The arms scatter more than the controls"
    step = design.sizes.size // _MOST_UNITS + 1
    thinning = np.bincount(design.strata[design.is_control], minlength=1).max() // 2000 + 1
    is_kept = design.unit_arms % step == 0
    is_kept[design.is_control] = np.arange(design.is_control.sum()) % thinning == 0
    values = means(design.units, design.shown)
    units = np.flatnonzero(is_kept & ~np.isnan(values))
    m = np.bincount(design.strata[units], design.is_control[units])
    units = units[m[design.strata[units]] > 1]
    strata, is_control = design.strata[units], design.is_control[units]
    arms = dense(design.unit_arms[units][~is_control])
    if (freedom := arms.size - arms.max(initial=-1) - 1) == 0:
        audit.looked_for(fault, blind="no arm has several units, each beside several controls")
        return
    audit.looked_for(fault)
    x = mid_ranks(strata, values[units], 1.0 * is_control) * np.sqrt(12 * m / (m + 2))[strata]
    x = x[~is_control]
    within = ((x - means(arms, x)[arms]) ** 2).sum() / freedom
    sides = min(2 * np.mean(x**2 * (sign * x > 0)) for sign in (1, -1))
    error = np.sqrt(0.8 / is_control.sum() + 1.4 / freedom)
    allowed = max(_LEAST_EXCESS, -NormalDist().inv_cdf(FALSE_ALARMS) * error)
    if min(within - 1, 2 * (sides - 1)) > allowed:
        yield Finding(
            "Most arms scatter plainly more than the controls do, on both sides of them, so an arm "
            "with no effect could be found for that alone.",
            [],
            "If the controls were averaged, or written as 1 or 100%, give their own readings. If "
            "the arms really are noisier, test against a threshold: see docs/which-test.md.",
        )


def check_units(audit: Audit) -> Iterator[Finding]:
    """A unit is ranked only among control units that are made like it."""
    design, sample, place = audit.design, audit.design.tested, audit.rows.table.place
    if design.spans_blocks:
        visits = crossed(design.units, sample.blocks)
        units, blocks = by_group(visits, design.units), by_group(visits, sample.blocks)
        spans, widest = np.bincount(units)[units], np.zeros(blocks.max() + 1, np.int64)
        np.maximum.at(widest, blocks, spans)
        is_partial = (np.bincount(units, spans < widest[blocks]) > 0) & ~design.is_control
        if is_partial.sum() > _MOST_PARTIAL * (~design.is_control).sum():
            yield Finding(
                f"The unit in {place(sample.rows[is_partial[design.units]].min())} is in fewer "
                "blocks than others beside it. A unit that spans blocks counts once, so its blocks "
                "must be fixed in advance, and the same as its controls'.",
                [],
                "If units of one name in different blocks share no error, give them different "
                "names. If some were measured again for their results, leave out the later blocks.",
            )
            return
    beside = sample.has_control & ~sample.is_control
    unmatched = beside & ~design.is_compared[design.units]
    if unmatched.sum() > _MOST_UNMATCHED * beside.sum():
        entry = unmatched.argmax()
        yield Finding(
            f"The unit in {place(sample.rows[entry])} has {design.sizes[design.units[entry]]:,} "
            "reading(s), and no control unit has as many from the same blocks and columns, as is "
            f"so for {unmatched.sum() / beside.sum():.0%} of the readings. Only like can be ranked "
            "against like.",
            [],
            AS_SHARES
            if audit.options.successes
            else "Name plates with --block, not --unit; give different control reagents different "
            "names, but never split one; or keep equally many rows of every unit, chosen without "
            "regard to their values.",
        )
