"""Notices units whose mean is not what the user means to test."""

from collections.abc import Iterator

import numpy as np

from ...io.grouping import by_group, count_distinct, crossed, dense, determines, means, mid_ranks
from ...jit import Floats
from .audit import Audit, Choice, Finding

_PLAIN = 4.5  # standard errors
_FEWEST_UNITS = 10  # with fewer, a plan that followed an arm's luck would look like this fault
_MOST_ENTRIES = 100_000
_LEAST_GAP = 0.5  # between two columns' mean ranks in a row, in standard deviations


def check_sizes(audit: Audit) -> Iterator[Finding]:
    """A unit's mean is biased if its outcomes decide how many measurements it gets."""
    sample, options = audit.design.tested, audit.options
    names = options.unit or tuple(filter(None, [options.row_units and options.trials]))
    if set(names) <= set(options.ignore):
        return
    n_units = np.bincount(by_group(sample.units, sample.arms))
    sample = sample.select(n_units[sample.arms] >= _FEWEST_UNITS)
    units, blind = sample.units, f"no arm has {_FEWEST_UNITS} units" * (not sample.arms.size)
    audit.looked_for("A unit's number of measurements depends on its outcomes", *names, blind=blind)
    if count_distinct(sizes := np.bincount(units, sample.counts).astype(float)) < 2:
        return
    weights, ranks = sample.weights, sample.ranks
    size_ranks = mid_ranks(by_group(units, sample.arms), sizes)
    by_size = np.bincount(units, weights * ranks) * size_ranks
    by_place = by_group(units, ranks) - by_group(units[::-1], ranks[::-1])  # last less first
    is_sorted = by_place.min() * by_place.max() >= 0 or len(options.value) > 1
    if _is_plain(by_size) or (not is_sorted and _is_plain(by_place)):
        yield Finding(
            f"A unit's number of measurements, by {names[0]!r}, or their order, predicts its "
            "values, as when users come back until they buy. A unit's mean is then biased.",
            [Choice({"ignore": names}, "only if no outcome can change that number")],
            "Otherwise give each unit one value: its outcome over a window of fixed length.",
        )


def _is_plain(terms: Floats) -> bool:
    return bool(abs(terms.sum()) > _PLAIN * np.sqrt(terms @ terms) + 1e-9)


def check_sharing(audit: Audit) -> Iterator[Finding]:
    """Ranks take one label in two arms for two units, which must then be like all the others.

    A regular user is more often in a small arm than a casual one is. But among an arm's n units,
    well under √n such users cannot matter. Nor can a design whose labels have equally many rows.
    """
    options, rows, sample = audit.options, audit.rows, audit.sample
    table, wells = rows.table, rows.wells.positions if rows.wells else ()
    owners, is_control = sample.roster.experiments[sample.arms], sample.is_control
    for column in () if options.nested_units else options.unit:
        if table.position(column) in (*map(table.position, options.block), *wells):
            continue
        labels = crossed(owners, table.labels(column)[1][sample.rows])
        is_shared = means(labels, is_control.astype(float)) % 1 > 0
        units = crossed(sample.arms, labels)
        arms, shared = by_group(units, sample.arms), by_group(units, is_shared[labels])
        are_many = (3 * np.bincount(arms, shared) > np.bincount(arms) ** 0.5).any()
        if not determines(labels[is_control], rows.codes[sample.rows[is_control]]):
            problem = "is in several controls, and would count once for each"
            advice = "If it is one animal, keep one control, or average them."
        elif are_many and np.ptp(np.bincount(labels, sample.counts)):
            problem = "is in both the control and another arm, and some have more rows than others"
            advice = "If they are users, compare means. If they are plates or donors, give --block."
        else:
            continue
        choice = Choice({"nested_units": True}, "if the labels only number each arm's own units")
        yield Finding(f"A label in {column!r} {problem}.", [choice], advice)


def check_columns(audit: Audit) -> Iterator[Finding]:
    """Several columns of values are repeats of one measurement, and not several metrics."""
    options, sample = audit.options, audit.sample
    if len(options.value) < 2 or options.row_units or options.independent:
        return
    audit.looked_for("The columns of values are different metrics", *options.value)
    sample = sample.select(sample.rows % (sample.rows.size // _MOST_ENTRIES + 1) == 0)
    ranks = mid_ranks(dense(sample.rows), sample.low)
    centres, fewest = means(sample.columns, ranks), max(np.bincount(sample.columns).min(), 1)
    if np.ptp(centres) > ranks.std() * max(_LEAST_GAP, 1.5 * _PLAIN / fewest**0.5):
        low, high = options.value[centres.argmin()], options.value[centres.argmax()]
        yield Finding(
            f"{high!r} reads plainly higher than {low!r}, but a row's values would be averaged.",
            [Choice({"row_units": True}, "if they are repeats of one measurement")],
            "If they are different metrics, choose one beforehand, and give only that as --value.",
        )
