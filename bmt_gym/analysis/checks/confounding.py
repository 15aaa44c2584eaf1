"""Notices an arm that leads because it was measured at other times than the control's.

Let D be its difference from the control, and S the same within each label of a column, averaged by
precision. If nothing depends on the label, D − S has mean 0 and the variance of S less that of D
(Hausman 1978). A split that only wavers by chance is never refused. Where it plainly changes, a
drift too small to show can still forge a win, so a win must then stand within the labels too.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pyarrow.compute as pc
import scipy

from ...io.grouping import by_group, count_distinct, crossed, dense, one_of_each
from ...io.sources import EMPTY
from ...jit import Ints
from ..designs import AgainstControl
from ..options import as_typed
from ..sample import Sample
from .audit import FALSE_ALARMS, NAME_PERIODS, Audit, Choice, Column, Finding
from .plates import occurrences

FAULT = "The values drift while the split between an arm and the control changes"
_MOST_PERIODS = 400
_STRETCHES = 30  # into which the rows' own order is cut
_FEWEST_RANKED = 20  # units of an arm
_MOST_LOOKED_AT = 200_000
_WIN, _SUPPORT = 3.0, 2.0  # in standard errors: a D that could be a discovery, and an S to back it
_HARMLESS = 0.5  # a bias of fewer standard errors is not worth a refusal
_LEAST_OVERLAP = 0.1  # of D's precision; with less, S says nothing


def check_column(audit: Audit, column: Column) -> Iterator[Finding]:
    audit.looked_for(FAULT, column.title)
    sample, options, title = audit.sample, audit.options, column.title
    if column.is_unique:
        return
    labels = column.labels[sample.rows]
    could_pair = not (options.block or options.ranks or options.columns.has_counts)
    are_pairs = could_pair and matches_rows(sample, labels)
    if variant := _confounded(audit.design, labels):
        margin = {} if options.given.keys() & {"threshold", "margin"} else {"margin": 0}
        pair = Choice({"pair": title, **margin}, "if it matches each row with a control")
        block = column.choice("block", "if it names periods or segments")
        yield _finding(variant, title, [*[pair] * are_pairs, block, column.ignoring()])
    elif are_pairs:
        pair_option = as_typed({"pair": title})
        audit.notes.append(f"This was an A/B/n test. If rows are matched, give {pair_option}.")


def as_periods(audit: Audit, column: Column) -> Iterator[Column]:
    """A column of many labels, cut to periods in which the control has very different shares.

    Its labels are cut to their beginnings, and to their ends. However times are spelt, one of those
    holds the day.
    """
    sample, texts = audit.sample, column.texts
    most, some = min(sample.rows.size // 8, _MOST_PERIODS), texts[:: len(texts) // 5000 + 1]
    first, last = texts[0].as_py(), texts[-1].as_py()
    is_count = (first + last).isdecimal() and int(last) - int(first) == column.labels.size - 1
    if not audit.options.control or len(texts) <= 2 * most or (is_count and _is_sorted(sample)):
        return
    sides = replace(sample, arms=sample.is_control.astype(np.int64), labels=None)
    if sample.rows.size > _MOST_LOOKED_AT:
        sides = sides.select(
            np.random.default_rng(0).random(sample.rows.size) < _MOST_LOOKED_AT / sample.rows.size
        )
    seen = texts.take(column.labels[sides.rows].clip(0))
    for cuts in [(0, n) for n in range(1, 30)], [(-n, None) for n in range(1, 30)]:
        sizes = {cut: len(pc.utf8_slice_codeunits(some, *cut).unique()) for cut in cuts}
        # Fine periods show a quick ramp, and coarse ones a slow drift.
        finest = ([cut for cut in cuts if sizes[cut] <= limit][-1:] for limit in (most, most / 10))
        for cut in dict.fromkeys(itertools.chain(*finest)):
            periods = pc.utf8_slice_codeunits(seen, *cut).dictionary_encode().indices.to_numpy()
            if unevenness(sides, periods) >= FALSE_ALARMS:
                break
            coded = pc.utf8_slice_codeunits(texts, *cut).dictionary_encode()
            labels = np.append(coded.indices, EMPTY)[column.labels]
            yield column._replace(texts=coded.dictionary, labels=labels)


def check_order(audit: Audit) -> Iterator[Finding]:
    """Running totals, shared units or the order of the rows may show periods too."""
    options, sample, rows, choices = audit.options, audit.sample, audit.rows, []
    for unit in set(options.unit) - set(options.ignore) if options.is_ab_test else ():
        yield from check_column(audit, audit.column(rows.table.position(unit)))
    are_totals = options.columns.has_counts and sample.labels is None
    if options.running and options.running not in options.block:
        labels = rows.table.labels(options.running)[1][sample.rows]
        in_time = "to compare each step's new trials, if no success is counted after its trial"
        choices = [Choice({"block": (options.running,)}, in_time)]
    elif are_totals and options.independent and not options.block:
        labels = occurrences(crossed(rows.arms, dense(rows.cells.low[0])))[sample.rows]
    elif are_totals or options.independent or options.fixed_layout or _is_sorted(sample):
        return
    else:
        labels = sample.rows.astype(np.int64) * _STRETCHES // rows.arms.size
        choices = [Choice({"independent": True}, "only if the rows are sorted by an outcome")]
    if variant := _confounded(audit.design, labels):
        yield _finding(variant, "", choices, NAME_PERIODS * (not options.running))


def _finding(variant: str, title: str, choices: list[Choice], advice: str = "") -> Finding:
    when = f"with {title!r}" if title else "from the first rows to the last"
    problem = (
        f"The split between {variant!r} and the control changes {when}, and that may be "
        "why it leads: any drift in the values would pass for an effect."
    )
    return Finding(problem, choices, advice, title)


def _is_sorted(sample: Sample) -> bool:
    """Whether the rows go by arm or by value, even within days, and so not by time."""
    for x in (part[sample.columns == 0][:_MOST_LOOKED_AT] for part in (sample.arms, sample.low)):
        shares = np.unique(x, return_counts=True)[1] / x.size
        expected = x.size * (1 - shares @ shares) / 2  # of both rises and falls, in a random order
        if min((x[1:] > x[:-1]).sum(), (x[1:] < x[:-1]).sum()) <= expected / 10:
            return True
    runs = np.count_nonzero(np.diff(sample.arms[sample.columns == 0]))
    return bool(runs < 2 * count_distinct(crossed(sample.blocks, sample.arms)))


def matches_rows(sample: Sample, labels: Ints) -> bool:
    """Whether the labels look like pairs: each has one control, and at most one row an arm."""
    cells = crossed(sample.blocks, labels, sample.columns)
    has_control = np.bincount(cells, sample.is_control) > 0
    is_single = count_distinct(crossed(cells, sample.arms)) == labels.size
    return bool(is_single and has_control[cells].mean() > 0.8 and count_distinct(labels) > 1)


def unevenness(sample: Sample, labels: Ints) -> float:
    """The p-value of Pearson's χ² test that the arms' shares are the same in every label."""
    weights = sample.weights
    groupings = [crossed(sample.blocks, each) for each in (sample.arms, labels)]
    cells = crossed(*groupings)
    some, sizes = one_of_each(cells), np.bincount(cells, weights)
    blocks, groupings = sample.blocks[some], [g[some] for g in groupings]  # now by cell
    rows, columns, whole = (np.bincount(g, sizes)[g] for g in (*groupings, blocks))
    statistic = (sizes**2 * whole / rows / columns).sum()
    n_rows, n_columns = (np.bincount(by_group(g, blocks)) for g in groupings)
    freedom = np.maximum(n_rows - 1, 0) @ (n_columns - 1)
    return scipy.special.chdtrc(freedom, max(statistic - weights.sum(), 0)) if freedom else 0.5


def _confounded(design: AgainstControl, labels: Ints) -> str | None:
    """The name of a variant whose lead may be owed to the labels."""
    sample = design.sample
    # Among thousands of arms with a few units each, some would lose their lead by chance alone.
    sizes = sample.totals(sample.weights)[: design.n_arms]
    if not (is_large := sizes >= _FEWEST_RANKED * design.options.ranks).any():
        return None
    d, d_error = np.where(is_large, design.contrast, np.nan)
    s, s_error = design.difference(sample.by_block(crossed(sample.blocks, labels)))
    z = -NormalDist().inv_cdf(FALSE_ALARMS / design.n_arms)  # SciPy is slow to load
    overlaps = d_error**2 > _LEAST_OVERLAP * s_error**2
    overlaps &= count_distinct(labels) < 2 * _MOST_PERIODS  # finer labels leave S too little
    allowed = np.fmax(z * np.sqrt(np.maximum(s_error**2 - d_error**2, 0)), _HARMLESS * d_error)
    for sign, margin in design.question.margins.items():
        is_unbacked = (sign * d - margin > _WIN * d_error) & (
            sign * s - margin < _SUPPORT * s_error
        )
        is_suspect = (sign * (d - s) > allowed) | (is_unbacked & overlaps)
        is_plain = (sign * (d - s) > z * s_error) & (s_error > 0)  # whatever the split
        if is_plain.any() or (is_suspect.any() and unevenness(sample, labels) < FALSE_ALARMS):
            return sample.names[np.argmax(2 * is_plain + is_suspect)]
    return None
