"""Notices a variant that leads because its traffic came at other times than the control's.

Let D be its difference from the control, and S the same within each label of a column, averaged by
precision. If nothing depends on the label, D − S has mean 0 and the variance of S less that of D
(Hausman 1978). A split that only wavers by chance is never refused. Where it plainly changes, a
drift too small to show can still forge a win, so a win must then stand within the labels too.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from scipy.special import chdtri, ndtri

from ...io.sources import EMPTY
from ...jit import Floats, Ints
from ..designs.two_samples import TwoSamples
from ..grouping import by_group, count_distinct, crossed, dense
from ..options import as_typed
from ..sample import Sample, Strata
from .audit import FALSE_ALARMS, Audit, Choice, Column, Finding
from .blocks import occurrences

FAULT = "The values drift while the split of traffic changes"
_MOST_PERIODS = 400  # a column with more labels may hold times, and is cut to their beginnings
_STRETCHES = 30  # into which the rows' own order is cut
_NAME_PERIODS = "If that is time, name each row's period in a new column, and give it as --block."
_REACH = 6  # values further than so many sigmas from their arm's estimate count as that far
_WIN, _SUPPORT = 3.0, 2.0  # in standard errors: a D that could be a discovery, and an S to back it
_HARMLESS = 0.5  # a bias of fewer standard errors is not worth a refusal
_LEAST_OVERLAP = 0.1  # of D's precision; with less, S says nothing


def check_column(audit: Audit, column: Column) -> Iterator[Finding]:
    audit.looked_for(FAULT, column.title)
    sample, options, title = audit.sample, audit.options, column.title
    labels = column.labels[sample.rows]
    if len(column.texts) < audit.rows.arms.size:
        are_pairs = not (options.block or options.columns.has_counts) and matches_rows(
            sample, labels
        )
        if variant := _confounded(audit.design, labels):
            margin = {} if options.given.keys() & {"threshold", "margin"} else {"margin": 0}
            pair = Choice({"pair": title, **margin}, "if it matches each row with a control")
            block = column.choice("block", "if it names periods or segments")
            yield _finding(variant, title, [*[pair] * are_pairs, block, column.ignoring()])
        elif are_pairs:
            pair_option = as_typed({"pair": title})
            audit.notes.append(f"This was an A/B/n test. If rows are matched, give {pair_option}.")
    if len(column.texts) > _MOST_PERIODS and (
        variant := _confounded(audit.design, _beginnings(column)[sample.rows])
    ):
        yield _finding(variant, title, [column.ignoring()], _NAME_PERIODS)


def check_order(audit: Audit) -> Iterator[Finding]:
    """With no periods declared, the running totals or the order of the rows may show them."""
    options, sample, rows, choices = audit.options, audit.sample, audit.rows, []
    for unit in set(options.unit) - set(options.ignore):  # so may units that the arms share
        yield from check_column(audit, audit.column(rows.table.position(unit)))
    are_totals = options.columns.has_counts and sample.labels is None
    if options.running and options.running not in options.block:
        labels = rows.table.labels(options.running)[1][sample.rows]
        choices = [Choice({"block": (options.running,)}, "to compare the new trials of each step")]
    elif options.block or options.independent != are_totals:
        return
    elif are_totals:
        labels = occurrences(crossed(rows.arms, dense(rows.cells.low[0])))[sample.rows]
    elif is_sorted_by_value(sample):
        return
    else:
        labels = sample.rows.astype(np.int64) * _STRETCHES // rows.arms.size
        choices = [Choice({"independent": True}, "only if the rows are sorted by an outcome")]
    if variant := _confounded(audit.design, labels):
        advice = _NAME_PERIODS * (not options.running)
        yield _finding(variant, "", choices, advice)


def _finding(variant: str, title: str, choices: list[Choice], advice: str = "") -> Finding:
    when = f"with {title!r}" if title else "from the first rows to the last"
    problem = (
        f"The split of traffic between {variant!r} and the control changes {when}, and that may be "
        "why it leads: any drift in the values would pass for an effect."
    )
    return Finding(problem, choices, advice, title)


def is_sorted_by_value(sample: Sample) -> bool:
    """If so, the order of the rows says nothing of time. The largest arm shows it."""
    is_shown = (sample.arms == np.bincount(sample.arms).argmax()) & (sample.columns == 0)
    steps = np.diff(sample.low[is_shown & np.isfinite(sample.low)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def matches_rows(sample: Sample, labels: Ints) -> bool:
    """Whether the labels look like pairs: each has one control, and at most one row an arm."""
    cells = crossed(sample.blocks, labels, sample.columns)
    has_control = np.bincount(cells, sample.is_control) > 0
    is_single = count_distinct(crossed(cells, sample.arms)) == labels.size
    return bool(is_single and has_control[cells].mean() > 0.8 and count_distinct(labels) > 1)


def is_uneven(sample: Sample, labels: Ints) -> bool:
    """Whether the arms' shares differ by label, within blocks, by Pearson's χ² test."""
    weights = sample.weights()
    groupings = [crossed(sample.blocks, *more) for more in ((sample.arms,), (labels,))]
    cells = crossed(*groupings)
    rows, columns, whole = (np.bincount(g, weights)[g] for g in (*groupings, sample.blocks))
    statistic = (weights * np.bincount(cells, weights)[cells] * whole / rows / columns).sum()
    n_rows, n_columns = (np.bincount(by_group(g, sample.blocks)) for g in groupings)
    freedom = np.maximum(n_rows - 1, 0) @ (n_columns - 1)
    return bool(freedom and statistic - weights.sum() > chdtri(freedom, FALSE_ALARMS))


def _beginnings(column: Column) -> Ints:
    """Times that begin alike are near each other, however they are spelt."""
    some = column.texts[:: len(column.texts) // 5000 + 1]
    sizes = [len(pc.unique(pc.utf8_slice_codeunits(some, 0, length))) for length in range(1, 30)]
    cut = pc.utf8_slice_codeunits(column.texts, 0, max(np.searchsorted(sizes, _MOST_PERIODS), 1))
    return np.append(pc.dictionary_encode(cut).indices, EMPTY)[column.labels]


def _confounded(design: TwoSamples, labels: Ints) -> str | None:
    """The name of a variant whose lead may be owed to the labels."""
    sample, controls = design.sample, design.sample.roster.controls
    centres, weights = np.zeros(len(sample.names)), sample.weights()
    centres[: controls.size], centres[controls] = map(np.nan_to_num, design.means)
    centres, reach = centres[sample.arms], _REACH * design.question.scale
    offsets = np.clip(np.where(sample.exact, sample.low, centres) - centres, -reach, reach)
    sizes = np.maximum(np.bincount(sample.arms, weights, len(sample.names)), 1)
    variances = np.bincount(sample.arms, weights * offsets**2, sizes.size) / sizes
    noise = np.sqrt(np.maximum(variances[: controls.size], variances[controls]))

    def difference(strata: Strata) -> tuple[Floats, Floats]:
        means = np.bincount(strata.cells, weights * (centres + offsets)) / strata.sizes
        error = noise / np.sqrt(np.maximum(strata.total(strata.precisions), 1e-100))
        return strata.average(means - means[strata.partners]), error

    d, d_error = difference(design.strata)
    s, s_error = difference(sample.by_block(crossed(sample.blocks, labels)))
    z, overlaps = -ndtri(FALSE_ALARMS / controls.size), d_error**2 > _LEAST_OVERLAP * s_error**2
    overlaps &= count_distinct(labels) < 2 * _MOST_PERIODS  # finer labels leave S too little
    allowed = np.fmax(z * np.sqrt(np.maximum(s_error**2 - d_error**2, 0)), _HARMLESS * d_error)
    for sign, margin in design.question.margins.items():
        is_unbacked = (sign * d - margin > _WIN * d_error) & (
            sign * s - margin < _SUPPORT * s_error
        )
        is_suspect = (sign * (d - s) > allowed) | (is_unbacked & overlaps)
        is_plain = (sign * (d - s) > z * s_error) & (s_error > 0)  # whatever the split
        if is_plain.any() or (is_suspect.any() and is_uneven(sample, labels)):
            return sample.names[np.argmax(2 * is_plain + is_suspect)]
    return None
