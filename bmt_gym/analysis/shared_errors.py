"""Refuses a table in which an arm's rows that share a label plainly move together.

Let x be a value's rank within its arm. Over the pairs of an arm's rows that share a label, sum
(x − μ)(x′ − μ). If the rows are independent and μ is the arm's true centre, each term has mean 0
given all earlier rows, however adaptively the rows were collected. The centre is unknown, so each
arm's sum is taken at the μ that makes it least. Comparing labels with the arm's own mean instead
would refuse valid files, since an arm is measured again when its first rows were lucky.

A label with n rows adds about (n − 1)σ²(χ²₁ − 1), so the total is held against the bound of
Laurent and Massart (2000) for sums of χ². That is approximate; the tests measure its false alarms.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..assumptions import ImplausibleAssumptionsError
from ..io.sources import EMPTY, Columns
from ..io.tables import Table, encode
from ..jit import Bools, Floats, Ints
from .blocks import Blocks, find_blocks
from .grouping import combined, dense, distinct, means, mid_ranks
from .records import Reading, Records

FALSE_ALARMS = 1e-4  # for each column and each run
LEAST_INFLATION = 0.1  # of the variance of an arm's mean; less is not worth a refusal
_MOST_ENTRIES = 500_000  # a larger table is judged by a share of its arms
_MOST_SETTINGS = 24  # a column of more numbers than this may be a second measurement


class Pull(NamedTuple):
    """How strongly rows with the same label move together."""

    is_plain: bool
    correlation: float


def check_shared_errors(
    table: Table, reading: Reading, columns: Columns, others: Sequence[int], suspects: Sequence[int]
) -> None:
    """`suspects` are the columns to check, and `others` all those that could name blocks."""
    records = reading.records
    by_row = len(columns.value_columns) > 1 and records.units is None
    if not records.arms.size or not (suspects or by_row):
        return
    records = records.select(sample_of(records.arms, len(records.names)))
    ranks, found = mid_ranks(records.arms, records.values, records.weights()), {}
    as_read = reading.rows.cells.low[: len(columns.value_columns), records.rows]
    for column in suspects:
        texts, labels = encode(table.text(column, records.rows))
        pull = pull_of(records, ranks, labels)
        if pull.is_plain and not (
            (columns.count and _splits_counts(records, labels))
            or is_derived(texts, labels, as_read, records, ranks, pull)
            or _is_explained(table, records, ranks, labels, [c for c in others if c != column])
        ):
            found[table.title(column)] = pull.correlation
    if found:
        raise shared_error(found)
    pull = pull_of(records, ranks, records.rows.astype(int)) if by_row else Pull(False, 0.0)
    if pull.is_plain and not _is_explained(table, records, ranks, records.rows.astype(int), others):
        raise ImplausibleAssumptionsError(
            f"the values in one row move together, with a correlation near {pull.correlation:.2f}, "
            "and counting them as independent would forge evidence. Number the rows in a new "
            "column, and name it with --unit"
        )


def shared_error(found: dict[str, float]) -> ImplausibleAssumptionsError:
    """For the column, of those found, with the highest correlation."""
    name = max(found, key=lambda name: found[name])
    return ImplausibleAssumptionsError(
        f"rows of one arm that have the same {name!r} move together, with a correlation near "
        f"{found[name]:.2f}, and counting them as independent would forge evidence. Give "
        f"--unit {name}, so that they count once. (Only if that column was worked out from the "
        f"values, or is another measurement, give --ignore {name} instead.)"
    )


def sample_of(arms: Ints, n_arms: int) -> Bools:
    """The entries to judge by."""
    return arms % max(min(arms.size // _MOST_ENTRIES, n_arms // 20), 1) == 0


def is_derived(
    texts: Any, labels: Ints, as_read: Any, records: Records, ranks: Floats, pull: Pull
) -> bool:
    """Whether a column moves with the values because it is made from them, or measures them too."""
    restates = any(_restates(values, labels, records) for values in as_read)
    return restates or (
        _is_measurement(texts, labels, ranks, pull) and not _are_batches(labels, records)
    )


def pull_of(records: Records, x: Floats, labels: Any) -> Pull:
    named = labels != EMPTY
    arms, x, counts, labels = (part[named] for part in (records.arms, x, records.counts, labels))
    spread = 1.0
    if records.units is not None and x.size:  # within a label, each unit is one observation
        units = records.groups[1][named]
        _, firsts, parts = np.unique(
            combined(units, labels), return_index=True, return_inverse=True
        )
        x = np.bincount(parts, counts * x) / np.bincount(parts, counts)
        arms, labels, counts = arms[firsts], labels[firsts], np.ones(x.size)
        spread = x.size / np.unique(units).size  # a unit under several labels ties them together
    keys, groups = distinct(combined(arms, labels))
    n, total, squares = (np.bincount(groups, counts * x**power) for power in range(3))
    if not (n > 1).any():
        return Pull(False, 0.0)
    owners = keys // (labels.max() + 1)
    products, sums, pairs, sizes, scatter = (
        np.bincount(owners, part)
        for part in (total**2 - squares, (n - 1) * total, n * (n - 1), n, squares)
    )
    least = (products - sums**2 / np.maximum(pairs, 1)).sum()
    variances = scatter / np.maximum(sizes - 1, 1)
    scales, surprise = np.sqrt(n * (n - 1)) * variances[owners], -math.log(FALSE_ALARMS)
    largest = max(scales.max(), (x**2).max())  # rare successes have long tails
    chance = 2 * spread * (math.sqrt(surprise * (scales @ scales)) + surprise * largest)
    is_plain = bool(least > max(chance, LEAST_INFLATION * scatter[pairs > 0].sum()))
    return Pull(is_plain, min((least + scales.sum() / 2) / max(pairs @ variances, 1e-300), 1.0))


def _splits_counts(records: Records, labels: Ints) -> bool:
    """A row of a value and its count has one value by construction, whatever labels it."""
    sizes = np.unique(combined(records.arms, labels + 1), return_counts=True)[1]
    return bool((sizes == 1).mean() > 0.1)


def _restates(values: Floats, labels: Ints, records: Records) -> bool:
    """Whether the labels were worked out from the values: a copy, a rounding, a bin or a flag."""
    order = np.lexsort((labels, values))
    values, labels, arms = np.clip(values[order], -1e300, 1e300), labels[order], records.arms[order]
    ends = np.flatnonzero(np.diff(labels))
    sizes = np.unique(labels, return_counts=True)[1]
    gaps = values[ends + 1] - values[ends]
    if ends.size > 2 * sizes.size or np.isin(values, values[ends[gaps == 0]]).mean() > 0.2:
        return False
    widths = values[np.append(ends, -1)] - values[np.append(0, ends + 1)]
    spans_arms = np.unique(combined(labels + 1, arms)).size > 1.2 * sizes.size
    adjoin = not widths.any() or np.quantile(gaps, 0.25) < 0.1 * np.quantile(widths, 0.75)
    is_flag = sizes.size <= 3 and sizes.max() > 0.75 * labels.size
    return bool(is_flag or (adjoin and (spans_arms or len(records.names) == 1 or widths.any())))


def _is_measurement(texts: Any, labels: Ints, ranks: Floats, pull: Pull) -> bool:
    """Whether the labels are numbers that rise or fall with the value, and tie only by chance."""
    with contextlib.suppress(pa.ArrowInvalid):
        numbers = np.asarray(pc.cast(pc.replace_substring(texts, ",", "."), pa.float64()))
        if (np.nan_to_num(numbers) % 1).any() and numbers.size > _MOST_SETTINGS:
            return True
        places, named = np.argsort(np.argsort(numbers)), labels != EMPTY
        if numbers.size > _MOST_SETTINGS:
            return (
                np.corrcoef(places[labels[named]], ranks[named])[0, 1] ** 2 > pull.correlation / 4
            )
    return False


def _are_batches(labels: Ints, records: Records) -> bool:
    """Whether the labels cover so even a number of rows that they cannot have tied by chance.

    Numbered days rise with the value too, if it drifts.
    """
    labels = labels[np.unique(records.rows, return_index=True)[1]]
    sizes = np.unique(labels[labels != EMPTY], return_counts=True)[1]
    usual = np.median(sizes)
    return bool(usual >= 2 and np.mean(np.abs(sizes - usual) <= math.sqrt(usual) / 2) >= 0.75)


def _is_explained(
    table: Table, records: Records, ranks: Floats, labels: Any, columns: Sequence[int]
) -> bool:
    """Whether it is only that some blocks, which all arms share, happen to resemble each other."""
    for blocks in find_blocks(table, records, columns):
        residuals, shifts = ranks, np.zeros(blocks.size)
        for _ in range(10):
            step = means(blocks.codes, residuals)
            residuals, shifts = residuals - step[blocks.codes], shifts + step
            residuals = residuals - means(records.arms, residuals)[records.arms]
        remains = pull_of(records, residuals, labels).is_plain
        if not (remains or _blocks_agree(blocks, shifts, labels, residuals.var())):
            return True
    return False


def _blocks_agree(blocks: Blocks, shifts: Floats, labels: Ints, noise: float) -> bool:
    """Whether the blocks that fall under one label have the same shift, or too nearly so."""
    from scipy.special import chdtrc, fdtrc

    label_of = np.empty(blocks.size, np.int64)
    label_of[blocks.codes] = labels
    if (label_of[blocks.codes] == labels).mean() < 0.6:
        return False
    groups = dense(label_of)
    between, within = groups.max(), blocks.size - groups.max() - 1
    if not (between and within):
        return not within
    sizes = np.bincount(blocks.codes)
    centres = np.bincount(groups, sizes * shifts) / np.bincount(groups, sizes)
    misfit = sizes @ (shifts - centres[groups]) ** 2 / max(noise, 1e-12)
    if blocks.column is None and chdtrc(within, misfit / 1.5) > 1e-3:
        return True  # nothing shows them to be separate plates, rather than repeats on one
    places = np.argsort(np.argsort(shifts)).astype(np.float64)  # so a failed plate cannot decide
    fitted = means(groups, places)[groups]
    ratio = fitted.var() / between / max((places - fitted).var() / within, 1e-12)
    return bool(blocks.size >= 12 and fdtrc(between, within, ratio) < FALSE_ALARMS)
