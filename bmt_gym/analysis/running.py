"""Turns running totals, as on a dashboard, into each row's own new trials."""

import re

import numpy as np

from ..io.grouping import by_group, count_distinct, crossed, dense, runs
from ..io.sources import EMPTY
from ..jit import Floats, Ints
from .options import Options
from .rows import Rows, first_repeat, natural_ranks

MOST_RESTATED = 0.2  # both the share of the totals that may fall, and how far one may
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.+Z-]+( UTC)?)?")


def increments(rows: Rows, options: Options, blocks: Ints | None = None) -> Floats:
    """In the place of `rows.cells.counts`. An arm's add up to its last row.

    A total that was later restated downwards is lowered in the rows before it too. A check, which
    asks only whether these could be running totals, gives no `blocks` and is spared the doubts.
    """
    taken = np.flatnonzero(rows.measured)
    names, codes = rows.table.labels(options.running, needed=rows.measured)
    times, counts = natural_ranks(names)[codes[taken]], rows.cells.counts[:, taken]
    series = _series(rows, options, taken, times)
    keys = [times] if all(map(_ISO_DATE.fullmatch, names)) else [times, taken, -taken]
    order = _by_time(rows, options, taken, series, keys, blocks is not None)
    if blocks is not None and options.block + options.unit:
        _refuse_early_ends(rows, options, taken[order], series[order], times[order])
    if blocks is not None and options.block and options.control:
        _refuse_gaps(rows, options, taken[order], series[order], times[order], blocks)
        _refuse_late_successes(rows, taken[order], series[order], blocks)
    added = np.zeros(rows.cells.counts.shape)
    for own in runs(order, series):
        settled = np.minimum.accumulate(counts[:, own[::-1]], axis=1)[:, ::-1]
        added[:, taken[own]] = np.diff(settled, prepend=0)
    return added


def _arms(rows: Rows, taken: Ints) -> Ints:
    """In a tally, each value of an arm has totals of its own."""
    return crossed(rows.arms[taken], dense(rows.cells.low[0, taken]))


def _series(rows: Rows, options: Options, taken: Ints, times: Ints) -> Ints:
    """Rows that continue one total. A segment has totals of its own, and a period does not.

    A column of blocks or units names segments only if it tells apart the rows of one date.
    """
    arms = _arms(rows, taken)
    segments = [rows.table.labels(column)[1][taken] for column in options.block + options.unit]
    if repeat := first_repeat([arms, times, *segments]):
        raise rows.table.error(
            taken[repeat[1]],
            f"this arm has two running totals for one {options.running!r}. Remove one or, if they "
            "are of different segments or users, name their column with --block or --unit",
        )
    for column in sorted(segments, key=count_distinct, reverse=True):
        others = [other for other in segments if other is not column]
        if not first_repeat([arms, times, *others]):
            segments = others
    return crossed(arms, *segments)


def _by_time(
    rows: Rows, options: Options, taken: Ints, series: Ints, keys: list[Ints], must_be_sure: bool
) -> Ints:
    """By series, and then by whichever key has the totals fall least.

    The keys are the column's natural order and, unless it has ISO dates, the file's order and its
    reverse. If one of the first two is also possible, it must end on the same totals.
    """
    counts = rows.cells.counts[:, taken]
    totals = np.array([counts[-1], counts.sum(axis=0)])
    orders = [np.lexsort((key, series)) for key in keys]
    falls = [_falls(series[order], totals[:, order]) for order in orders]
    order, least = min(zip(orders, falls, strict=True), key=lambda pair: pair[1].sum())
    lasts = np.flatnonzero(np.diff(series[order], append=-1))
    if not _are_restatements(least, lasts.size if len(keys) == 1 else 1):
        raise rows.table.error(
            taken[order[least.argmax() + 1]],
            f"the totals fall here, from one {options.running!r} to the next, by more than a "
            "restatement would. If they are running totals, sort the rows by time and "
            "correct them. If each row has only its own trials, give --block",
        )
    for other, its_falls in zip(orders[:2], falls, strict=False):
        differ = (totals[:, other[lasts]] != totals[:, order[lasts]]).any(axis=0)
        if must_be_sure and differ.any() and _are_restatements(its_falls, lasts.size):
            raise rows.table.error(
                taken[other[lasts][differ][0]],
                "this could be its arm's last row, with totals that were restated, or an earlier "
                f"one. Write {options.running!r} as dates like 2026-03-31",
            )
    return order


def _falls(series: Ints, totals: Floats) -> Floats:
    """For each step, the share by which its successes or its trials fall, unless they are few."""
    shares = -np.diff(totals) / (totals[:, :-1] + 10)
    return shares.max(axis=0).clip(0) * (np.diff(series) == 0)


def _are_restatements(falls: Floats, n_free: int) -> bool:
    """Whether they are small, and few beyond the first `n_free`."""
    are_few = (falls > 0).sum() <= n_free + MOST_RESTATED * falls.size
    return bool(are_few and falls.max(initial=0) <= MOST_RESTATED)


def _refuse_early_ends(
    rows: Rows, options: Options, taken: Ints, series: Ints, times: Ints
) -> None:
    """Segments that follow each other may be periods, whose totals would then be added up."""
    lasts = np.flatnonzero(np.diff(series, append=-1))
    arms = _arms(rows, taken[lasts])
    for last in lasts[by_group(arms, times[lasts])[arms] != times[lasts]][:1]:
        raise rows.table.error(
            taken[last],
            f"this arm's segments do not all end on one {options.running!r}. If each has totals of "
            "its own, repeat their last ones on the last date. If the blocks are periods too, name "
            "those in a column of their own, with each date in only one",
        )


def _refuse_gaps(
    rows: Rows, options: Options, taken: Ints, series: Ints, times: Ints, blocks: Ints
) -> None:
    """All the arms of a period must enter it from one date, or one would bring older trials.

    An arm that joins later is taken to begin then, unless it has a row whose total is unknown.
    """
    steps = np.flatnonzero((np.diff(series) == 0) & (np.diff(blocks[taken]) != 0))
    entered, left = blocks[taken[steps + 1]], times[steps]
    is_unknown = ~rows.measured & (rows.table.counts(options.trials or options.count) != 0)
    is_unknown &= rows.table.labels(options.running)[1] != EMPTY
    firsts = taken[np.diff(series, prepend=-1) != 0]
    is_late = np.isin(blocks[firsts], entered) & np.isin(rows.arms[firsts], rows.arms[is_unknown])
    for row in [*taken[steps + 1][by_group(entered, left)[entered] != left], *firsts[is_late]][:1]:
        raise rows.table.error(
            row,
            f"another arm's previous total is of another {options.running!r} than this arm's, so "
            "their periods differ. Add the missing totals, which are 0 on every date before an arm "
            "began, or remove their dates for every arm. If only the times of day differ, give "
            "--running a column of dates",
        )


def _refuse_late_successes(rows: Rows, taken: Ints, series: Ints, blocks: Ints) -> None:
    """An arm whose traffic shrinks would lead in each period, with its earlier users' orders."""
    added = np.diff(rows.cells.counts[:, taken])
    enters = (np.diff(series) == 0) & (np.diff(blocks[taken]) != 0)
    for row in taken[1:][enters & (added[0] < 0) & (added.sum(axis=0) >= 0)][:1]:
        raise rows.table.error(
            row,
            "the successes grow by more than the trials here, so some belong to the trials of an "
            "earlier period. Count each success on the date of its own trial",
        )
