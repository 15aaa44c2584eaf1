"""Notices units whose mean is not what the user means to test."""

from collections.abc import Iterator

import numpy as np

from ...jit import Floats
from ..grouping import by_group, count_distinct, crossed, dense, means, mid_ranks
from .audit import Audit, Choice, Finding
from .confounding import is_sorted_by_value

_PLAIN = 4.5  # standard errors
_FEWEST_UNITS = 30  # with fewer, a plan that followed an arm's luck would look like this fault
_MOST_ENTRIES = 100_000
_LEAST_GAP = 0.5  # between two columns' mean ranks in a row, in standard deviations


def check_sizes(audit: Audit) -> Iterator[Finding]:
    """A unit's mean is biased if its outcomes decide how many rows it gets."""
    sample, options, unit = audit.design.tested, audit.options, audit.options.unit
    if set(unit) <= set(options.ignore):
        return
    n_units = np.bincount(by_group(sample.units, sample.arms))
    sample = sample.select(n_units[sample.arms] >= _FEWEST_UNITS)
    units, blind = sample.units, f"no arm has {_FEWEST_UNITS} units" * (not sample.arms.size)
    audit.looked_for("A unit's number of rows depends on its outcomes", *unit, blind=blind)
    sizes = np.bincount(by_group(crossed(units, sample.rows), units)).astype(float)
    if count_distinct(sizes) < 2:
        return
    weights = sample.weights()
    ranks = mid_ranks(sample.arms, sample.low, weights)
    size_ranks = mid_ranks(by_group(units, sample.arms), sizes, np.ones(sizes.size))
    by_size = np.bincount(units, weights * ranks) * size_ranks
    by_place = by_group(units, ranks) - by_group(units[::-1], ranks[::-1])  # last less first
    is_sorted = options.columns.has_counts or len(options.value) > 1 or is_sorted_by_value(sample)
    if _is_plain(by_size) or (not is_sorted and _is_plain(by_place)):
        yield Finding(
            f"The number of rows with one {unit[0]!r}, or a row's place among them, predicts its "
            "value, as when users come back until they buy. A unit's mean is then biased.",
            [Choice({"ignore": unit}, "only if no outcome can change a unit's number of rows")],
            "Otherwise give each unit one row, with its outcome over a window of fixed length.",
        )


def _is_plain(terms: Floats) -> bool:
    return bool(abs(terms.sum()) > _PLAIN * np.sqrt(terms @ terms) + 1e-9)


def check_columns(audit: Audit) -> Iterator[Finding]:
    """Several columns of values are repeats of one measurement, and not several metrics."""
    options, sample = audit.options, audit.sample
    if len(options.value) < 2 or options.row_units or options.independent:
        return
    audit.looked_for("The columns of values are different metrics", *options.value)
    sample = sample.select(sample.rows % (sample.rows.size // _MOST_ENTRIES + 1) == 0)
    ranks = mid_ranks(dense(sample.rows), sample.low, np.ones(sample.rows.size))
    centres, fewest = means(sample.columns, ranks), max(np.bincount(sample.columns).min(), 1)
    if np.ptp(centres) > ranks.std() * max(_LEAST_GAP, 1.5 * _PLAIN / fewest**0.5):
        low, high = options.value[centres.argmin()], options.value[centres.argmax()]
        yield Finding(
            f"{high!r} reads plainly higher than {low!r}, but a row's values would be averaged.",
            [Choice({"row_units": True}, "if they are repeats of one measurement")],
            "If they are different metrics, choose one beforehand, and give only that as --value.",
        )
